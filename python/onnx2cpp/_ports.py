"""Inputs and outputs, and the checks and conversions of what is passed for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]

_ML_DTYPES = {
    "bfloat16": "bfloat16",
    "float8e4m3fn": "float8_e4m3fn",
    "float8e4m3fnuz": "float8_e4m3fnuz",
    "float8e5m2": "float8_e5m2",
    "float8e5m2fnuz": "float8_e5m2fnuz",
    "float8e8m0": "float8_e8m0fnu",
    "float4e2m1": "float4_e2m1fn",
    "float6e2m3": "float6_e2m3fn",
    "float6e3m2": "float6_e3m2fn",
    "int4": "int4",
    "uint4": "uint4",
    "int2": "int2",
    "uint2": "uint2",
}
_PACKED_BITS = {
    "float6_e2m3fn": 6,
    "float6_e3m2fn": 6,
    "float4_e2m1fn": 4,
    "int4": 4,
    "uint4": 4,
    "int2": 2,
    "uint2": 2,
}


@dataclass(frozen=True)
class Port:
    """An input or output. An axis is a size, a free dimension's name, or None if the model computes it."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...]
    strings: tuple[str, ...] | None = None
    """For a tensor of strings, those that the model knows."""
    is_optional: bool = False
    factors: tuple[int, ...] = ()
    """For each axis, how many times its dimension the extent is."""


def stored_dtype(entry: Mapping[str, Any]) -> np.dtype[Any]:
    """That of the library's buffer, which holds strings as their positions."""
    if entry["type"] not in _ML_DTYPES:
        return np.dtype(str(entry["type"]))
    import ml_dtypes

    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, _ML_DTYPES[entry["type"]]))
    return dtype


def port_from(entry: Mapping[str, Any], is_output: bool) -> Port:
    strings = tuple(entry["strings"]) if "strings" in entry else None
    is_optional = entry.get("optional", False)
    axes = entry["shape"][1:] if is_optional and is_output else entry["shape"]
    return Port(
        entry["name"],
        stored_dtype(entry) if strings is None else np.dtype(object),
        tuple(axis.get("dimension") if isinstance(axis, dict) else axis for axis in axes),
        strings,
        is_optional,
        tuple(axis.get("times", 1) if isinstance(axis, dict) else 1 for axis in axes),
    )


def in_order(
    ports: Sequence[Port], positional: Sequence[object], named: Mapping[str, object]
) -> list[object]:
    names = [port.name for port in ports]
    if len(positional) > len(names):
        raise TypeError(f"{len(positional)} inputs were given, and the model has {len(names)}: {names}")
    given = dict(zip(names, positional))
    for name in named:
        if name in given:
            raise TypeError(f"the input {name!r} was given twice")
        if name not in names:
            raise TypeError(f"the model has no input {name!r}; its inputs are {names}")
    given.update(named)
    for port in ports:
        if port.name not in given and not port.is_optional:
            raise TypeError(f"the input {port.name!r} is missing")
    return [given.get(name) for name in names]


def as_dense_array(name: str, dtype: np.dtype[Any], value: Any) -> Array:
    """Python's own numbers take the input's type. Anything that has a type must have that one."""
    array = np.asarray(value)
    if not hasattr(value, "dtype") and array.dtype.kind in "biuf":
        converted = array.astype(dtype)
        if dtype.kind not in "biu" or np.array_equal(converted, array):
            array = converted
    if array.dtype.newbyteorder("=") != dtype and array.dtype != dtype:
        raise TypeError(f"the input {name!r} must be {dtype}, not {array.dtype}")
    return np.require(array, dtype, ["C", "A"]).view(dtype)


def is_plain(port: Port) -> bool:
    """Whether the library takes or gives the very array that the user sees."""
    return port.strings is None and not port.is_optional and not is_packed(port)


def to_library(port: Port, value: Any) -> Array | None:
    if value is None and port.is_optional:
        return None
    if port.strings is None:
        array = as_dense_array(port.name, port.dtype, value)
        return packed(array) if is_packed(port) else array
    given = np.asarray(value, object)
    texts = [text.decode() if isinstance(text, bytes) else text for text in given.flat]
    for text in texts:
        if not isinstance(text, str):
            raise TypeError(f"the input {port.name!r} must hold strings, not {text!r}")
    positions = {text: position for position, text in enumerate(port.strings)}
    return np.array([positions.get(text, -1) for text in texts], np.int64).reshape(given.shape)


def from_library(port: Port, array: Array) -> Array | None:
    if is_packed(port):
        array = unpacked(array)
    if port.strings is not None:
        array = np.array(port.strings, object)[array.reshape(-1)].reshape(array.shape)
    if port.is_optional:
        return array[0, ...] if len(array) else None
    return array


def free_dimensions(ports: Sequence[Port], shapes: Sequence[Sequence[int]]) -> dict[str, int]:
    """In the order of the call. Raises ValueError, naming the input, for a shape that doesn't fit."""
    sizes: dict[str, int] = {}
    for port, shape in zip(ports, shapes):
        axes = list(zip(port.shape, port.factors))
        for (axis, factor), extent in zip(axes, shape):
            if isinstance(axis, str):
                sizes.setdefault(axis, extent // factor)
        wanted = [factor * sizes.get(axis, -1) if isinstance(axis, str) else axis for axis, factor in axes]
        if wanted != list(shape):
            declared = [axis if factor == 1 else f"{factor}*{axis}" for axis, factor in axes]
            ties = [
                f"{axis} = {sizes[axis]}" for axis in port.shape if isinstance(axis, str) and axis in sizes
            ]
            raise ValueError(
                f"the input {port.name!r} must have the shape {declared}, not {list(shape)}"
                + (f", where {', '.join(ties)}" if ties and len(shape) == len(wanted) else "")
            )
    return sizes


def is_packed(port: Port) -> bool:
    return port.dtype.name in _PACKED_BITS


def packed(array: Array) -> Array:
    """An array of the same shape whose first bytes hold the elements as ONNX packs them."""
    width = _PACKED_BITS[array.dtype.name]
    bits = np.unpackbits(array.reshape(-1, 1).view(np.uint8), axis=1, count=width, bitorder="little")
    bytes_ = np.packbits(bits, bitorder="little")
    return np.pad(bytes_, (0, array.size - bytes_.size)).view(array.dtype).reshape(array.shape)


def unpacked(array: Array) -> Array:
    width = _PACKED_BITS[array.dtype.name]
    bits = np.unpackbits(array.reshape(-1).view(np.uint8), count=array.size * width, bitorder="little")
    fields = np.packbits(bits.reshape(-1, width), axis=1, bitorder="little")
    result: Array = fields.view(array.dtype).reshape(array.shape)
    return result
