"""The functions of stopwatch.cu. Times are medians in microseconds."""

import ctypes
from ctypes import POINTER, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from bench.gpu.programs import build

CALLS_IN_A_ROW = 10
"""In the graph that gives a device time. They share the cost of its launch and of the wait."""


class Call(ctypes.Structure):
    _fields_ = (
        ("run", c_void_p),
        ("enqueue", c_void_p),
        ("last_error", c_void_p),
        ("session", c_void_p),
        ("dims", POINTER(c_size_t)),
        ("tensors", POINTER(c_void_p)),
        ("bytes", POINTER(c_size_t)),
        ("input_count", c_size_t),
        ("tensor_count", c_size_t),
    )


class Stopwatch:
    """It holds only a path, so it can be sent to a worker."""

    def __init__(self, folder: Path) -> None:
        self._library = build("stopwatch.cu", folder / "stopwatch.so", "--shared", "-Xcompiler=-fPIC")

    def time_graph(self, executable: int, stream: int) -> float:
        return self._time("time_graph", c_void_p(executable), c_void_p(stream))

    def time_on_host(self, call: Call) -> float:
        return self._time("time_run", ctypes.byref(call))

    def time_on_device(self, call: Call) -> float:
        return self._time("time_enqueue", ctypes.byref(call), CALLS_IN_A_ROW) / CALLS_IN_A_ROW

    def _time(self, name: str, *arguments: Any) -> float:
        function = ctypes.CDLL(str(self._library))[name]
        function.restype = ctypes.c_double
        time: float = function(*arguments)
        if time < 0:
            raise RuntimeError(f"{name} failed, and has printed why")
        return time
