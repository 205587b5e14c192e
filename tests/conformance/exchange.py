"""Writes the calls and reads the replies that programs/exchange.hpp lays out."""

import io
import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.conformance.cases import Case, DataSet

NARROW_TYPES = {
    "float6_e2m3fn": 6,
    "float6_e3m2fn": 6,
    "int4": 4,
    "uint4": 4,
    "float4_e2m1fn": 4,
    "int2": 2,
    "uint2": 2,
}


@dataclass
class Output:
    shape: tuple[int, ...]
    data: bytes

    def as_array(self, like: np.ndarray) -> np.ndarray:
        """The leading elements, in the type and shape of `like`."""
        tensor = onnx.TensorProto(
            data_type=helper.np_dtype_to_tensor_dtype(like.dtype),
            dims=like.shape,
            raw_data=self.data[: math.ceil(like.size * bits_of(like) / 8)],
        )
        return np.asarray(numpy_helper.to_array(tensor))


@dataclass
class Reply:
    outputs: list[Output]
    counts: tuple[int, ...]


def bits_of(array: np.ndarray) -> int:
    return NARROW_TYPES.get(array.dtype.name, 8 * array.dtype.itemsize)


def free_dimensions(inputs: list[onnx.ValueInfoProto], data_set: DataSet) -> list[int]:
    """One per distinct name and one per unnamed axis, in the order of the inputs."""
    sizes: dict[object, int] = {}
    for value in inputs:
        for axis, dim in enumerate(value.type.tensor_type.shape.dim):
            if not dim.HasField("dim_value") or dim.dim_value < 0:
                key = (value.name, axis) if dim.dim_param in ("", "?") else dim.dim_param
                sizes.setdefault(key, data_set.inputs[value.name].shape[axis])
    return list(sizes.values())


def _length(items: Sequence[object]) -> bytes:
    return struct.pack("<q", len(items))


def _numbers(values: Sequence[int]) -> bytes:
    return _length(values) + struct.pack(f"<{len(values)}q", *values)


def write_calls(path: Path, case: Case, constants: Sequence[str]) -> None:
    inputs = [value for value in case.inputs if value.name not in constants]
    names = [value.name for value in inputs]
    states = [case.states.get(value.name) for value in case.model.graph.output]
    parts = [_length(case.data_sets)]
    for number, data_set in enumerate(case.data_sets):
        parts += [_numbers(free_dimensions(inputs, data_set)), _length(inputs)]
        for name in names:
            data = numpy_helper.from_array(data_set.inputs[name]).raw_data
            parts += [_length(data), data]
        parts.append(_numbers([bits_of(output) for output in data_set.outputs]))
        is_frame = number >= case.first_frame
        parts.append(_numbers([names.index(state) if state and is_frame else -1 for state in states]))
    path.write_bytes(b"".join(parts))


def read_replies(path: Path) -> list[Reply]:
    stream = io.BytesIO(path.read_bytes())

    def length() -> int:
        return int.from_bytes(stream.read(8), "little", signed=True)

    def numbers() -> tuple[int, ...]:
        return tuple(length() for _ in range(length()))

    def reply() -> Reply:
        return Reply([Output(numbers(), stream.read(length())) for _ in range(length())], numbers())

    return [reply() for _ in range(length())]
