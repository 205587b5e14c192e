"""Builds a model's library, and times it through the C interface."""

import contextlib
import ctypes
import json
from collections.abc import Callable, Iterator, Sequence
from ctypes import c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from bench.gpu.programs import build, generate
from bench.gpu.results import Ours, relative_error
from bench.gpu.stopwatch import Call, Stopwatch
from tests.conformance.cases import DataSet

MODEL_CUDA = 1


def c_array(kind: Any, values: Sequence[int]) -> Any:
    return (kind * len(values))(*values)


class Library:
    def __init__(self, model: Path, precision: str, folder: Path) -> None:
        options = ["--c-api", "--backend", "cuda", "--no-demapper", "--precision", precision]
        generate(model, folder / "model.hxx", *options)
        flags = ["--shared", "-Xcompiler=-fPIC", "-Xlinker=--wrap=cudaMalloc,--wrap=cudaHostAlloc"]
        path = build("allocations.cu", folder / "model.so", "-x", "cu", str(folder / "model.cpp"), *flags)
        self._c = ctypes.CDLL(str(path))
        self._c.model_describe.restype = self._c.model_last_error.restype = ctypes.c_char_p
        self._c.allocated_bytes.restype = c_size_t

    def measure(self, data: DataSet, stopwatch: Stopwatch) -> Ours:
        graph, graph_error = self._time(stopwatch.time_on_host, "graph", data)
        resident, resident_error = self._time(stopwatch.time_on_host, "resident", data)
        device, device_error = self._time(stopwatch.time_on_device, "graph", data)
        error = max(graph_error, resident_error, device_error)
        return Ours(device, graph, resident, error, self._session_bytes(data))

    def _time(self, timer: Callable[[Call], float], launch: str, data: DataSet) -> tuple[float, float]:
        """Also returns the error of what the timed calls wrote."""
        outputs = [np.full(output.shape, 99, output.dtype) for output in data.outputs]
        tensors = [np.array(array, order="C") for array in data.inputs.values()] + outputs
        with self._session(launch) as session:
            call = Call(
                run=ctypes.cast(self._c.model_run_untyped, c_void_p),
                enqueue=ctypes.cast(self._c.model_enqueue_untyped, c_void_p),
                last_error=ctypes.cast(self._c.model_last_error, c_void_p),
                session=session,
                dims=c_array(c_size_t, self._dimensions(data)),
                tensors=c_array(c_void_p, [tensor.ctypes.data for tensor in tensors]),
                bytes=c_array(c_size_t, [tensor.nbytes for tensor in tensors]),
                input_count=len(data.inputs),
                tensor_count=len(tensors),
            )
            time = timer(call)
            self._require(self._c.model_check(session))
        return time, relative_error(outputs, data.outputs)

    def _session_bytes(self, data: DataSet) -> int:
        before = self._c.allocated_bytes()
        with self._session("graph") as session:
            self._require(self._c.model_reserve(session, *map(c_size_t, self._dimensions(data))))
        return int(self._c.allocated_bytes() - before)

    def _dimensions(self, data: DataSet) -> list[int]:
        description = json.loads(self._c.model_describe())
        extents = {
            axis: extent
            for port, array in zip(description["inputs"], data.inputs.values(), strict=True)
            for axis, extent in zip(port["shape"], array.shape)
            if isinstance(axis, str)
        }
        return [extents[name] for name in description["dimensions"]]

    @contextlib.contextmanager
    def _session(self, launch: str) -> Iterator[c_void_p]:
        session = c_void_p()
        options = f"launch={launch}".encode()
        self._require(self._c.model_create_with(MODEL_CUDA, options, ctypes.byref(session)))
        try:
            yield session
        finally:
            self._c.model_destroy(session)

    def _require(self, status: int) -> None:
        if status != 0:
            raise RuntimeError(self._c.model_last_error().decode())
