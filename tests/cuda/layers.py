"""Writes a demapper's dense layers as text, for exact_demapper.hpp."""

from pathlib import Path

import onnx
from onnx import numpy_helper


def write_layers(model_path: Path, path: Path) -> None:
    graph = onnx.load(model_path).graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    used = [constants[name] for node in graph.node for name in node.input if name in constants]
    words = [int(graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT16)]
    for weights, bias in zip(used[::2], used[1::2], strict=True):
        words += [*weights.shape, *weights.ravel().tolist(), *bias.tolist()]
    path.write_text(" ".join(map(str, words)))
