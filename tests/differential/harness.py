"""Turns the seeded generators of generators/ into cases, with ONNX Runtime's outputs as the expected ones."""

import functools
import importlib
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from tests.conformance.cases import Case, DataSet, Tolerance, write_data_sets
from tests.differential.sample import HALF_TOLERANCE, Sample

Generator = Callable[[Sample], None]
Feeds = list[dict[str, np.ndarray]]

_generators: dict[str, Generator] = {}


def generator(function: Generator) -> Generator:
    """Lists a function as FILE.FUNCTION. It builds one model in the Sample that it is given."""
    _generators[f"{function.__module__.rpartition('.')[2]}.{function.__name__}"] = function
    return function


def all_generators() -> dict[str, Generator]:
    for file in sorted((Path(__file__).parent / "generators").glob("*.py")):
        importlib.import_module(f"tests.differential.generators.{file.stem}")
    return dict(sorted(_generators.items()))


def onnxruntime_session(model: bytes | Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def saved_by_onnxruntime(model: onnx.ModelProto) -> onnx.ModelProto:
    """After all of its optimizations, which is its default."""
    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.optimized_model_filepath = f"{folder}/model.onnx"
        onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
        return onnx.load(options.optimized_model_filepath)


@functools.cache
def nchwc_block() -> int:
    """The filters to which ONNX Runtime pads a convolution with one, on this processor."""
    sample = Sample(np.random.default_rng(0))
    sample.output(
        sample.node("Conv", sample.input([1, 1, 4, 4]), sample.constant(sample.array([1, 1, 3, 3])))
    )
    return int(saved_by_onnxruntime(sample.model()).graph.initializer[0].dims[0])


def _data_sets(model: onnx.ModelProto, sample: Sample, feeds: Feeds) -> list[DataSet]:
    if sample.formula:
        return [DataSet(feed, list(sample.formula(*feed.values()))) for feed in feeds]
    if sample.reference == "onnx":
        session = importlib.import_module("onnx.reference").ReferenceEvaluator(model)
    else:
        session = onnxruntime_session(model.SerializeToString())
    data_sets = []
    state: dict[str, np.ndarray] = {}
    for feed in feeds:
        outputs = [np.asarray(output) for output in session.run(None, feed | state)]
        data_sets.append(DataSet(feed | state, outputs))
        named = {value.name: output for value, output in zip(model.graph.output, outputs, strict=True)}
        state = {name: named[output] for output, name in sample.states.items()}
    return data_sets


def _write_case(name: str, sample: Sample, folder: Path) -> Case | None:
    """None if the reference has no kernel for the types drawn. Any other refusal is the generator's fault."""
    model, feeds = sample.model(), sample.feeds()
    shutil.rmtree(folder, ignore_errors=True)
    try:
        data_sets = _data_sets(model, sample, feeds)
    except Exception as error:
        if "NOT_IMPLEMENTED" in str(error):
            return None
        raise ValueError(
            f"the reference refuses {name}: {error}\n{onnx.printer.to_text(model)[:4000]}"
        ) from None
    for value, array in zip(model.graph.output, data_sets[0].outputs, strict=True):
        value.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    write_data_sets(folder, data_sets)
    onnx.save(sample.rewrite(model) if sample.rewrite else model, folder / "model.onnx")
    has_half = any(array.dtype == np.float16 for array in (*feeds[0].values(), *data_sets[0].outputs))
    tolerance = sample.tolerance or (HALF_TOLERANCE if has_half else Tolerance())
    return Case(name, folder, tolerance, sample.options, sample.states)


def make_cases(names: Iterable[str], seeds: range, folder: Path) -> list[Case]:
    generators = all_generators()
    cases = []
    for name in names:
        made = []
        for seed in seeds:
            sample = Sample(np.random.default_rng([seed, zlib.crc32(name.encode())]))
            generators[name](sample)
            if case := _write_case(f"{name}.{seed}", sample, folder / f"{name}.{seed}"):
                made.append(case)
        if 2 * len(made) < len(seeds):
            print(f"{name}: the reference runs only {len(made)} of {len(seeds)} samples", file=sys.stderr)
        cases += made
    return cases
