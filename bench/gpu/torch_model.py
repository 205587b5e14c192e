"""Replays an ONNX model in PyTorch for one set of sizes. What doesn't depend on the data is a constant."""

from pathlib import Path

import numpy as np
import torch

from bench.gpu.folding import Arrays, fold
from bench.gpu.torch_node import Node, Tensor, torch_type
from bench.gpu.torch_operators import OPERATORS, Operator
from bench.gpu.torch_recurrent import GATES, Recurrent


def upload(array: np.ndarray, device: str, is_half: bool) -> Tensor:
    """With the channels last, as cuDNN's fastest convolutions want them."""
    tensor = torch.from_numpy(np.array(array)).to(device, torch_type(array.dtype, is_half))
    return tensor.to(memory_format=torch.channels_last) if tensor.dim() == 4 else tensor


class TorchModel:
    def __init__(self, path: Path, inputs: Arrays, device: str, is_half: bool, is_unrolled: bool) -> None:
        graph, values = fold(path, inputs)
        self._input_names = [value.name for value in graph.input]
        self._output_names = [value.name for value in graph.output]
        self._steps: list[tuple[Node, Operator]] = []
        varying = set(self._input_names)
        for proto in graph.node:
            if proto.op_type in ("Shape", "Size") or varying.isdisjoint(proto.input):
                continue
            node = Node(proto, values, varying, is_half)
            if node.operator in GATES:
                self._steps.append((node, Recurrent(node, device, is_unrolled)))
            else:
                node.require(node.operator in OPERATORS, "it has no translation to PyTorch")
                self._steps.append((node, OPERATORS[node.operator]))
            varying.update(node.shapes)
        read = {name for node, _ in self._steps for name in node.inputs if name}.union(self._output_names)
        self._constants = {name: upload(values[name], device, is_half) for name in read - varying}
        self.inputs = [upload(values[name], device, is_half) for name in self._input_names]

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        tensors: dict[str, Tensor] = {"": None, **self._constants, **dict(zip(self._input_names, inputs))}
        for node, operator in self._steps:
            results = operator(node, *(tensors[name] for name in node.inputs))
            for name, result in zip(node.outputs, results if isinstance(results, tuple) else [results]):
                if name:
                    shape = node.shapes[name]
                    tensors[name] = result if result.shape == shape else result.reshape(shape)
        return [tensors[name].contiguous() for name in self._output_names]
