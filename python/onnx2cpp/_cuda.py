"""Calls on tensors that are already on the GPU, reached through DLPack."""

import contextlib
import ctypes
import functools
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from onnx2cpp._native import DeviceTensor, Error, Sessions
from onnx2cpp._ports import Port, free_dimensions

_DLPACK_CUDA = 2
_DLPACK_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat"}
_DLPACK_TYPES = {
    6: "bool",
    10: "float8_e4m3fn",
    11: "float8_e4m3fnuz",
    12: "float8_e5m2",
    13: "float8_e5m2fnuz",
}
# DLPack's number for CUDA's default stream. Exporting a tensor makes that stream wait for the tensor's own.
_DEFAULT_STREAM = 1
_CAPABILITY_ATTRIBUTES = (75, 76)


@functools.cache
def _driver() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise Error("device='cuda' needs an NVIDIA GPU, and this machine has no driver for one") from None


def _call(function: str, *arguments: object) -> None:
    if status := getattr(_driver(), function)(*arguments):
        raise Error(f"CUDA's {function} failed with error {status}")


def _ask(function: str, *arguments: int) -> int:
    answer = ctypes.c_int()
    _call(function, ctypes.byref(answer), *arguments)
    return answer.value


def compute_capabilities() -> list[list[int]]:
    _call("cuInit", 0)
    devices = [_ask("cuDeviceGet", ordinal) for ordinal in range(_ask("cuDeviceGetCount"))]
    return [
        [_ask("cuDeviceGetAttribute", part, device) for part in _CAPABILITY_ATTRIBUTES] for device in devices
    ]


@functools.cache
def _context(ordinal: int) -> ctypes.c_void_p:
    context = ctypes.c_void_p()
    _call("cuDevicePrimaryCtxRetain", ctypes.byref(context), _ask("cuDeviceGet", ordinal))
    return context


@contextlib.contextmanager
def _on_device(ordinal: int) -> Iterator[None]:
    """PyTorch and CuPy export against the current device's streams, and would make a context there."""
    _call("cuCtxPushCurrent_v2", _context(ordinal))
    try:
        yield
    finally:
        _call("cuCtxPopCurrent_v2", None)


def _view(port: Port, tensor: Any, ordinal: int) -> DeviceTensor:
    if not hasattr(tensor, "__dlpack_device__") or tuple(tensor.__dlpack_device__()) != (
        _DLPACK_CUDA,
        ordinal,
    ):
        raise TypeError(
            f"the input {port.name!r} must be on CUDA device {ordinal}, or all inputs NumPy arrays"
        )
    view = DeviceTensor(tensor.__dlpack__(stream=_DEFAULT_STREAM))
    code, bits = view.type
    type_name = _DLPACK_TYPES.get(code, f"{_DLPACK_KINDS.get(code, 'another type of width ')}{bits}")
    if type_name != port.dtype.name:
        raise TypeError(f"the input {port.name!r} must be {port.dtype}, not {type_name}")
    if not view.is_dense:
        raise ValueError(f"the input {port.name!r} is a CUDA tensor with gaps; make it contiguous")
    return view


def _allocate_like(tensor: Any, port: Port, shape: Sequence[int]) -> Any:
    """The inputs' own library allocates, so that outputs are its tensors and come from its pool."""
    if hasattr(tensor, "new_empty"):
        return tensor.new_empty(shape, dtype=getattr(sys.modules["torch"], port.dtype.name))
    if type(tensor).__module__.startswith("cupy"):
        with tensor.device:
            return sys.modules["cupy"].empty(shape, port.dtype)
    if hasattr(tensor, "__array_namespace__"):
        library = tensor.__array_namespace__()
        return library.empty(tuple(shape), dtype=getattr(library, port.dtype.name), device=tensor.device)
    raise TypeError(
        f"outputs can't be made for a {type(tensor).__name__}; use PyTorch, CuPy or the array API"
    )


def run_on_gpu(
    sessions: Sessions, inputs: Sequence[Port], outputs: Sequence[Port], tensors: Sequence[Any], ordinal: int
) -> list[Any]:
    with _on_device(ordinal):
        input_views = [_view(port, tensor, ordinal) for port, tensor in zip(inputs, tensors)]
        dims = list(free_dimensions(inputs, [view.shape for view in input_views]).values())
        results = [
            _allocate_like(tensors[0], port, sessions.output_shape(position, dims))
            for position, port in enumerate(outputs)
        ]
        output_views = [_view(port, result, ordinal) for port, result in zip(outputs, results)]
        addresses = [[view.address for view in views] for views in (input_views, output_views)]
        sessions.run_on_device(dims, addresses[0], addresses[1], lambda: _call("cuStreamSynchronize", None))
    return results
