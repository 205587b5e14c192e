"""Times any models on device data, in both precisions, and compares their outputs with the expected ones."""

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from bench.gpu.programs import build, generate
from tests.conformance.cases import Case
from tests.conformance.exchange import free_dimensions

PRECISIONS = ("fp32", "fp16")


def build_model(case: Case, folder: Path, precision: str) -> Path:
    options = ["--precision", precision, "--backend", "cuda", "--no-demapper"]
    generate(case.model_path, folder / "model.hxx", *options)
    return build("model.cu", folder / "model.so", "--shared", "-Xcompiler=-fPIC")


def measure(case: Case, library: Path) -> tuple[float, float]:
    """The median in microseconds, and the largest of the outputs' errors: relative, in norm."""
    data = case.data_sets[0]
    outputs = [np.full_like(output, 99, order="C") for output in data.outputs]
    ports = [np.ascontiguousarray(array) for array in data.inputs.values()] + outputs

    def words(values: list[int]) -> Any:
        return (ctypes.c_size_t * len(values))(*values)

    time_model = ctypes.CDLL(str(library)).time_model
    time_model.restype = ctypes.c_double
    time = time_model(
        words(free_dimensions(case.inputs, data)),
        words([port.ctypes.data for port in ports]),
        words([port.nbytes for port in ports]),
    )
    if time == 0:
        raise SystemExit(f"{case.name} failed")
    errors = [
        np.linalg.norm(actual.astype(np.float64) - expected) / (np.linalg.norm(expected) or 1)
        for actual, expected in zip(outputs, data.outputs)
    ]
    return time, float(np.max(errors))


def time_models(models: Path, folder: Path) -> None:
    cases = [Case(model.parent.name, model.parent) for model in sorted(models.glob("*/model.onnx"))]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        builds = {
            (case.name, precision): pool.submit(build_model, case, folder / case.name / precision, precision)
            for case in cases
            for precision in PRECISIONS
        }
    print("Models on device data", flush=True)
    for case in cases:
        for precision in PRECISIONS:
            time, error = measure(case, builds[case.name, precision].result())
            print(f"  {case.name:24} {precision} {time:9.1f} us  relative error {error:.1e}", flush=True)
