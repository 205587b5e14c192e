"""Dense networks as ONNX files, and what the header must compute for them, in float64."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

ACTIVATIONS = {
    "Relu": lambda x: np.maximum(x, 0),
    "LeakyRelu": lambda x: np.where(x < 0, np.float32(0.01) * x, x),
    "Tanh": np.tanh,
    "Sigmoid": lambda x: (1 + np.tanh(x / 2)) / 2,
    "Elu": lambda x: np.where(x < 0, np.expm1(np.minimum(x, 0)), x),
}


def to_int16(values):
    return np.clip(np.rint(np.nan_to_num(values, nan=0)), -32767, 32767)


@dataclass
class Network:
    layers: list  # Of (weights, bias).
    activation: str = "Relu"
    input_type: type = np.float32

    @staticmethod
    def random(widths, *arguments):
        random = np.random.default_rng(widths)
        layers = [
            (
                np.float32(random.normal(0, inputs**-0.5, (inputs, outputs))),
                np.float32(random.normal(0, 0.3, outputs)),
            )
            for inputs, outputs in zip(widths, widths[1:])
        ]
        return Network(layers, *arguments)

    @staticmethod
    def load(path):
        """Of a file with MatMul, Add and Relu."""
        graph = onnx.load(path).graph
        constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        operands = [constants[node.input[1]] for node in graph.node if node.op_type in ("MatMul", "Add")]
        input_type = helper.tensor_dtype_to_np_dtype(graph.input[0].type.tensor_type.elem_type).type
        return Network(list(zip(operands[::2], operands[1::2])), "Relu", input_type)

    @property
    def inputs(self):
        return self.layers[0][0].shape[0]

    @property
    def outputs(self):
        return self.layers[-1][0].shape[1]

    def model(self):
        nodes = [helper.make_node("Cast", ["x"], ["input0"], to=onnx.TensorProto.FLOAT)]
        constants = []
        for index, (weights, bias) in enumerate(self.layers):
            is_last = index == len(self.layers) - 1
            constants += [
                numpy_helper.from_array(weights, f"weights{index}"),
                numpy_helper.from_array(bias, f"bias{index}"),
            ]
            nodes.append(
                helper.make_node("MatMul", [f"input{index}", f"weights{index}"], [f"product{index}"])
            )
            nodes.append(
                helper.make_node(
                    "Add", [f"product{index}", f"bias{index}"], ["y" if is_last else f"sum{index}"]
                )
            )
            if not is_last:
                nodes.append(helper.make_node(self.activation, [f"sum{index}"], [f"input{index + 1}"]))
        x = helper.make_tensor_value_info(
            "x", helper.np_dtype_to_tensor_dtype(np.dtype(self.input_type)), ["n", self.inputs]
        )
        y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["n", self.outputs])
        graph = helper.make_graph(nodes, "network", [x], [y], constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)

    def __call__(self, values):
        values = values.astype(np.float64)
        for index, (weights, bias) in enumerate(self.layers):
            values = (ACTIVATIONS[self.activation](values) if index else values) @ weights + bias
        return values

    def demap_input(self, symbols, magnitudes, input_scale=1):
        values = (
            symbols / np.maximum(magnitudes, 1)
            if self.inputs == 2
            else np.hstack([symbols, magnitudes]) / 256
        )
        return (values * input_scale).astype(self.input_type)

    def demap(self, symbols, magnitudes, scale=256, input_scale=1):
        llrs = to_int16(self(self.demap_input(symbols, magnitudes, input_scale)) * scale)
        if self.inputs == 2:
            llrs[(magnitudes <= 0).any(axis=1)] = 0
        return llrs


def typical_symbols(count):
    """As a gNB sends them, with a few magnitudes that are zero or negative."""
    random = np.random.default_rng(count)
    magnitudes = random.integers(-6, 400, (count, 2))
    symbols = (np.abs(magnitudes) + 1) * random.uniform(-2.5, 2.5, (count, 2))
    return symbols.astype(np.int16), magnitudes.astype(np.int16)


def extreme_symbols():
    """Every combination of the edge values in the four places."""
    edges = np.array([-32768, -32767, -1, 0, 1, 160, 32767], np.int16)
    rows = np.stack(np.meshgrid(edges, edges, edges, edges), axis=-1).reshape(-1, 4)
    return rows[:, :2], rows[:, 2:]
