"""Replays the receiver's graph in PyTorch for one set of sizes.

ONNX Runtime computes every value once. What doesn't depend on the inputs' data stays a constant, so PyTorch
pays for no shape arithmetic.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Feeds = dict[str, NDArray[Any]]

SAME_ARGUMENTS: dict[str, Callable[..., Any]] = {
    "Abs": torch.abs,
    "Add": torch.add,
    "Div": torch.div,
    "Equal": torch.eq,
    "Greater": torch.gt,
    "MatMul": torch.matmul,
    "Mul": torch.mul,
    "Not": torch.logical_not,
    "Relu": torch.relu,
    "Sqrt": torch.sqrt,
    "Sub": torch.sub,
    "Where": torch.where,
}


def all_values(model: Any, feeds: Feeds) -> Feeds:
    exposed = onnx.ModelProto()
    exposed.CopyFrom(model)
    names = [name for node in model.graph.node for name in node.output]
    del exposed.graph.output[:]
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = onnxruntime.InferenceSession(exposed.SerializeToString(), providers=["CPUExecutionProvider"])
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    return {**constants, **feeds, **dict(zip(names, session.run(None, feeds)))}


class TorchModel:
    def __init__(self, model: Any, feeds: Feeds, real: Any) -> None:
        self._real = real
        self._values = all_values(model, feeds)
        self._input_names = list(feeds)
        self._output_name = model.graph.output[0].name
        varying = set(feeds)
        self._nodes = []
        for node in model.graph.node:
            if node.op_type != "Shape" and not varying.isdisjoint(node.input):
                self._nodes.append(node)
                varying.update(node.output)
        fixed = {name for node in self._nodes for name in node.input} - varying
        self._constants = {name: self._upload(name) for name in fixed}
        self.inputs = [self._upload(name) for name in feeds]

    def __call__(self, *inputs: Any) -> Any:
        tensors = self._constants | dict(zip(self._input_names, inputs))
        for node in self._nodes:
            result = self._apply(node, *(tensors[name] for name in node.input))
            tensors[node.output[0]] = result.reshape(self._values[node.output[0]].shape)
        return tensors[self._output_name].contiguous()

    def _upload(self, name: str) -> Any:
        tensor = torch.from_numpy(np.array(self._values[name])).cuda()
        tensor = tensor.to(self._real) if tensor.is_floating_point() else tensor
        return tensor.to(memory_format=torch.channels_last) if tensor.dim() == 4 else tensor

    def _apply(self, node: Any, first: Any, *others: Any) -> Any:
        """The result has the right elements in the right order, and the caller gives it its shape."""
        attribute = {item.name: helper.get_attribute_value(item) for item in node.attribute}
        expected = self._values[node.output[0]]

        def known(position: int) -> Any:
            return self._values[node.input[position]].tolist()

        match node.op_type:
            case "Reshape" | "Squeeze" | "Unsqueeze":
                return first
            case "ArgMin":
                return first.argmin(attribute["axis"])
            case "Cast":
                return first.to(
                    self._real if expected.dtype.kind == "f" else getattr(torch, expected.dtype.name)
                )
            case "Concat":
                return torch.cat([first, *others], attribute["axis"])
            case "Conv":
                return torch.conv2d(
                    first, *others, padding=others[0].shape[-1] // 2, groups=attribute["group"]
                )
            case "Expand":
                return first.expand(expected.shape)
            case "GatherND":
                return first.flatten(0, attribute["batch_dims"]).index_select(0, others[0].flatten())
            case "ReduceMean":
                return first.mean(attribute["axes"])
            case "ReduceMin":
                return first.amin(attribute["axes"])
            case "ReduceSum":
                return first.sum(known(1))
            case "Slice":
                ranges = {
                    axis % first.dim(): slice(*ends) for *ends, axis in zip(known(1), known(2), known(3))
                }
                return first[tuple(ranges.get(axis, slice(None)) for axis in range(first.dim()))]
            case "Tile":
                return first.repeat(known(1))
            case "Transpose":
                return first.permute(attribute["perm"])
        return SAME_ARGUMENTS[node.op_type](first, *others)
