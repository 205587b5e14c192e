"""Trains demapper.onnx, a 16-QAM demapper of 2 inputs, two hidden layers and 4 outputs, with NumPy alone.

The input is what a gNB's `symbol / magnitude` gives: the unit-energy symbol times sqrt(10) / 2, so the
constellation's levels are +-0.5 and +-1.5. The outputs are LLRs in 3GPP's bit order; positive means 0.
"""

import argparse
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Array = NDArray[np.float64]

WIDTHS = (2, 16, 16, 4)
SEED = 38211
STEPS = 6000
BATCH = 1024
SNR_DB = (6.0, 14.0)


def transmit(random: np.random.Generator) -> tuple[Array, Array]:
    """Returns noisy symbols and the bits that they carry."""
    bits = random.integers(0, 2, (BATCH, 4)).astype(np.float64)
    levels = (1 - 2 * bits[:, :2]) * (1 + 2 * bits[:, 2:])
    # The levels have an energy of 5 in each component.
    deviation = np.sqrt(5 / 10 ** (random.uniform(*SNR_DB, (BATCH, 1)) / 10))
    return (levels + deviation * random.standard_normal((BATCH, 2))) / 2, bits


def gradients(parameters: list[Array], symbols: Array, bits: Array) -> list[Array]:
    """Of the bits' cross entropy. `parameters` alternates weights and biases."""
    weights, biases = parameters[::2], parameters[1::2]
    inputs = [symbols]
    for weight, bias in zip(weights[:-1], biases[:-1]):
        inputs.append(np.maximum(inputs[-1] @ weight + bias, 0))
    llrs = inputs[-1] @ weights[-1] + biases[-1]
    error = (bits - 1 / (1 + np.exp(llrs))) / BATCH
    result: list[Array] = []
    for weight, layer_input in zip(reversed(weights), reversed(inputs)):
        result = [layer_input.T @ error, error.sum(axis=0), *result]
        error = (error @ weight.T) * (layer_input > 0)
    return result


def train() -> list[Array]:
    """Adam, with a rate that falls linearly to zero."""
    random = np.random.default_rng(SEED)
    parameters: list[Array] = []
    for fan_in, fan_out in zip(WIDTHS, WIDTHS[1:]):
        parameters += [random.normal(0, np.sqrt(2 / fan_in), (fan_in, fan_out)), np.zeros(fan_out)]
    means = [np.zeros_like(parameter) for parameter in parameters]
    squares = [np.zeros_like(parameter) for parameter in parameters]
    for step in range(1, STEPS + 1):
        rate = 0.01 * (1 - step / STEPS) * np.sqrt(1 - 0.999**step) / (1 - 0.9**step)
        for parameter, mean, square, gradient in zip(
            parameters, means, squares, gradients(parameters, *transmit(random))
        ):
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient**2 - square)
            parameter -= rate * mean / (np.sqrt(square) + 1e-8)
    return parameters


def export(parameters: list[Array], path: Path) -> None:
    nodes, initializers = [], []
    value = "y"
    layers = len(WIDTHS) - 1
    for layer in range(layers):
        name = f"dense_{layer + 1}"
        operands = [f"{name}.weight", f"{name}.bias"]
        for operand, array in zip(operands, parameters[2 * layer :]):
            initializers.append(numpy_helper.from_array(array.astype(np.float32), operand))
        nodes.append(
            helper.make_node("Gemm", [value, *operands], [name if layer < layers - 1 else "llrs"], name)
        )
        if layer < layers - 1:
            value = f"relu_{layer + 1}"
            nodes.append(helper.make_node("Relu", [name], [value], value))
    symbols = helper.make_tensor_value_info("y", TensorProto.FLOAT, ["n", WIDTHS[0]])
    llrs = helper.make_tensor_value_info("llrs", TensorProto.FLOAT, ["n", WIDTHS[-1]])
    graph = helper.make_graph(nodes, "demapper", [symbols], [llrs], initializers)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, nargs="?", default=Path(__file__).with_name("demapper.onnx"))
    export(train(), parser.parse_args().output)
