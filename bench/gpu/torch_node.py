"""What the translation to PyTorch knows about a node, before any call."""

from typing import Any

import onnx
import torch
from onnx import helper

from bench.gpu.folding import Arrays

Tensor = Any
"""A torch.Tensor, or None for an omitted input. PyTorch need not be installed to check the types."""


def torch_type(dtype: Any, is_half: bool) -> Any:
    return torch.half if is_half and dtype.kind == "f" else getattr(torch, dtype.name)


class Node:
    def __init__(self, proto: onnx.NodeProto, values: Arrays, varying: set[str], is_half: bool) -> None:
        self.operator: str = proto.op_type
        self.inputs: list[str] = list(proto.input)
        self.outputs: list[str] = list(proto.output)
        self.shapes = {name: values[name].shape for name in proto.output if name}
        self.shape = next(iter(self.shapes.values()))
        self.dtype = torch_type(values[next(iter(self.shapes))].dtype, is_half)
        self._attributes = {item.name: helper.get_attribute_value(item) for item in proto.attribute}
        self._constants = {
            position: values[name]
            for position, name in enumerate(self.inputs)
            if name and name not in varying
        }

    def attribute(self, name: str, default: Any = None) -> Any:
        value = self._attributes.get(name, default)
        return value.decode() if isinstance(value, bytes) else value

    def has_input(self, position: int) -> bool:
        return position < len(self.inputs) and bool(self.inputs[position])

    def is_constant(self, position: int) -> bool:
        return position in self._constants

    def constant(self, position: int) -> Any:
        self.require(self.is_constant(position), f"input {position} depends on data")
        return self._constants[position]

    def setting(self, position: int, name: str, default: Any = None) -> Any:
        """What is a constant input in later opsets, and an attribute in earlier ones."""
        return self.constant(position).tolist() if self.has_input(position) else self.attribute(name, default)

    def require(self, condition: bool, otherwise: str) -> None:
        if not condition:
            raise NotImplementedError(f"{self.operator}: {otherwise}")
