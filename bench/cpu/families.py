"""Writes seeded models of the common families, in the layout that bench/cpu/run --models reads."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import helper, numpy_helper


class Net:
    """A graph under construction. The first axis of each input is free."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.feeds: dict[str, NDArray[Any]] = {}
        self.inputs: list[onnx.ValueInfoProto] = []

    def input(self, free: str, data: NDArray[Any]) -> str:
        name = f"input{len(self.feeds)}"
        self.feeds[name] = data
        element = helper.np_dtype_to_tensor_dtype(data.dtype)
        self.inputs.append(helper.make_tensor_value_info(name, element, [free, *data.shape[1:]]))
        return name

    def normal(self, *shape: int, scale: float = 1) -> NDArray[np.float32]:
        return (self.random.normal(size=shape) * scale).astype(np.float32)

    def constant(self, data: NDArray[Any] | np.generic | Sequence[int]) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(data), f"constant{len(self.constants)}"))
        return str(self.constants[-1].name)

    def weight(self, fan_in: int, *shape: int) -> str:
        return self.constant(self.normal(*shape, scale=fan_in**-0.5))

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def dense(self, x: str, inputs: int, outputs: int) -> str:
        return self.op(
            "Add", self.op("MatMul", x, self.weight(inputs, inputs, outputs)), self.weight(9, outputs)
        )

    def conv(self, x: str, inputs: int, outputs: int, kernel: list[int], **attributes: Any) -> str:
        weights = self.weight(inputs * int(np.prod(kernel)), outputs, inputs, *kernel)
        return self.op("Conv", x, weights, self.weight(9, outputs), **attributes)

    def rounded(self, x: str, scale: float, zero: int) -> str:
        parameters = self.constant(np.array(scale, np.float32)), self.constant(np.array(zero, np.uint8))
        return self.op("DequantizeLinear", self.op("QuantizeLinear", x, *parameters), *parameters)

    def bytes(self, *shape: int) -> str:
        """Weights of 7 bits, with which ONNX Runtime's AVX2 kernels don't saturate."""
        return self.constant(self.random.integers(-63, 64, shape).astype(np.int8))

    def norm(self, x: str, width: int) -> str:
        return self.op("LayerNormalization", x, self.weight(1, width), self.weight(9, width))


def mlp(net: Net, rows: int, width: int, activation: str = "Tanh") -> str:
    x = net.dense(net.input("n", net.normal(rows, 64)), 64, width)
    for _ in range(3):
        x = net.dense(net.op(activation, x), width, width)
    return net.op("Softmax", net.dense(net.op("Relu", x), width, 10))


def recurrent(net: Net, kind: str, batch: int, hidden: int, directions: int = 1) -> str:
    gates = (4 if kind == "LSTM" else 3) * hidden
    x = net.input("steps", net.normal(100, batch, 40))
    operands = [
        net.weight(40, directions, gates, 40),
        net.weight(hidden, directions, gates, hidden),
        net.weight(9, directions, 2 * gates),
    ]
    form: dict[str, Any] = {} if kind == "LSTM" else {"linear_before_reset": 1}
    form["direction"] = "forward" if directions == 1 else "bidirectional"
    return net.dense(net.op(kind, x, *operands, hidden_size=hidden, **form), hidden, 8)


def temporal(net: Net) -> str:
    x = net.conv(net.input("n", net.normal(1, 1, 2048)), 1, 32, [1])
    for dilation in (1, 2, 4, 8):
        y = net.conv(x, 32, 32, [3], dilations=[dilation], pads=[2 * dilation, 0])
        x = net.op("Add", x, net.op("Tanh", y))
    return net.conv(x, 32, 1, [1])


def waveform(net: Net) -> str:
    x, width = net.input("n", net.normal(1, 2, 4096)), 2
    for wider, kernel, stride in ((24, 15, 4), (48, 7, 1), (48, 5, 1), (96, 3, 1)):
        x = net.op("Relu", net.conv(x, width, wider, [kernel], pads=[kernel // 2] * 2, strides=[stride]))
        x, width = net.op("MaxPool", x, kernel_shape=[2], strides=[2]), wider
    return net.dense(net.op("Flatten", net.op("GlobalAveragePool", x)), width, 11)


def digits(net: Net) -> str:
    x, width = net.input("n", net.normal(8, 1, 28, 28)), 1
    for wider in (6, 16):
        x = net.op("Relu", net.conv(x, width, wider, [5, 5]))
        x, width = net.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]), wider
    return net.dense(net.op("Relu", net.dense(net.op("Flatten", x), 256, 84)), 84, 10)


def grouped(net: Net) -> str:
    x = net.op("Relu", net.conv(net.input("n", net.normal(1, 32, 28, 28)), 32, 64, [1, 1]))
    x = net.op("Conv", x, net.weight(144, 64, 16, 3, 3), group=4, pads=[1] * 4)
    x = net.op("Conv", net.op("Relu", x), net.weight(49, 64, 1, 7, 7), group=64, pads=[3] * 4)
    return net.conv(net.op("Mul", x, net.op("Sigmoid", x)), 64, 32, [1, 1])


def quantized_conv(net: Net) -> str:
    x, width = net.rounded(net.input("n", net.normal(1, 3, 64, 64)), 1 / 32, 128), 3
    for wider, stride in ((32, 2), (32, 1), (64, 2), (64, 1)):
        scale = net.constant(np.array((9 * width) ** -0.5 / 30, np.float32))
        weights = net.op("DequantizeLinear", net.bytes(wider, width, 3, 3), scale, net.constant(np.int8(0)))
        x = net.op("Conv", x, weights, pads=[1] * 4, strides=[stride] * 2)
        x, width = net.rounded(x, 1 / 64, 0), wider
    return net.op("GlobalAveragePool", x)


def quantized_mlp(net: Net) -> str:
    x, width = net.input("n", net.normal(32, 384)), 384
    for wider in (1536, 384):
        parts = [f"{x}.{part}" for part in ("bytes", "scale", "zero")]
        net.nodes.append(helper.make_node("DynamicQuantizeLinear", [x], parts))
        sums = net.op("MatMulInteger", parts[0], net.bytes(width, wider), parts[2], net.constant(np.int8(0)))
        scale = net.op("Mul", parts[1], net.constant(np.array(width**-0.5 / 36, np.float32)))
        x = net.op("Mul", net.op("Cast", sums, to=onnx.TensorProto.FLOAT), scale)
        x, width = net.op("Relu", net.op("Add", x, net.weight(9, wider))), wider
    return x


def residual(net: Net) -> str:
    x, width = net.input("n", net.normal(1, 3, 64, 64)), 3
    for wider in (32, 64, 128):
        x = net.op("Relu", net.conv(x, width, wider, [3, 3], pads=[1] * 4, strides=[2, 2]))
        y = net.op("Relu", net.conv(x, wider, wider, [3, 3], pads=[1] * 4))
        x, width = net.op("Relu", net.op("Add", x, net.conv(y, wider, wider, [3, 3], pads=[1] * 4))), wider
    return net.dense(net.op("Flatten", net.op("GlobalAveragePool", x)), width, 10)


def upsampling(net: Net) -> str:
    x = net.op("Relu", net.conv(net.input("n", net.normal(1, 16, 64, 64)), 16, 16, [3, 3], pads=[1] * 4))
    y = net.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    y = net.op("Relu", net.conv(y, 16, 32, [3, 3], pads=[1] * 4))
    y = net.op("ConvTranspose", y, net.weight(32, 32, 16, 2, 2), strides=[2, 2])
    return net.conv(net.op("Concat", x, y, axis=1), 32, 16, [3, 3], pads=[1] * 4)


def transformer(net: Net, tokens: int, width: int) -> str:
    heads = 4
    x = net.input("n", net.normal(1, tokens, width))
    for _ in range(2):
        y = net.norm(x, width)
        split = net.constant([0, 0, heads, width // heads])
        query, key, value = (
            net.op("Transpose", net.op("Reshape", net.dense(y, width, width), split), perm=order)
            for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        scores = net.op("Div", net.op("MatMul", query, key), net.constant(np.array(6, np.float32)))
        y = net.op("Transpose", net.op("MatMul", net.op("Softmax", scores), value), perm=[0, 2, 1, 3])
        x = net.op("Add", x, net.dense(net.op("Reshape", y, net.constant([0, 0, width])), width, width))
        y = net.op("Gelu", net.dense(net.norm(x, width), width, 4 * width))
        x = net.op("Add", x, net.dense(y, 4 * width, width))
    return x


def graph_network(net: Net) -> str:
    nodes, edges, width = 500, 3000, 32
    x = net.dense(net.input("nodes", net.normal(nodes, 3)), 3, width)
    source, target = (net.input("edges", net.random.integers(0, nodes, edges)) for _ in range(2))
    for _ in range(2):
        ends = net.op("Concat", net.op("Gather", x, source), net.op("Gather", x, target), axis=1)
        message = net.dense(net.op("Relu", net.dense(ends, 2 * width, width)), width, width)
        places = net.op("Expand", net.op("Unsqueeze", target, net.constant([1])), net.op("Shape", message))
        received = net.op("ScatterElements", x, places, message, reduction="add")
        x = net.op("Tanh", net.dense(received, width, width))
    return x


def forest(net: Net, rows: int, trees: int, depth: int) -> str:
    features, size = 28, 2 ** (depth + 1) - 1
    tree, node = np.divmod(np.arange(trees * size), size)
    is_leaf = node >= size // 2
    return net.op(
        "TreeEnsembleRegressor",
        net.input("n", net.normal(rows, features)),
        domain="ai.onnx.ml",
        n_targets=1,
        nodes_treeids=tree,
        nodes_nodeids=node,
        nodes_modes=["LEAF" if leaf else "BRANCH_LEQ" for leaf in is_leaf],
        nodes_featureids=net.random.integers(0, features, node.size),
        nodes_values=net.normal(node.size),
        nodes_truenodeids=np.where(is_leaf, 0, 2 * node + 1),
        nodes_falsenodeids=np.where(is_leaf, 0, 2 * node + 2),
        target_treeids=tree[is_leaf],
        target_nodeids=node[is_leaf],
        target_ids=0 * node[is_leaf],
        target_weights=net.normal(int(is_leaf.sum())),
    )


def product(net: Net, size: int) -> str:
    """Both sides are inputs, so neither can be packed ahead of the call."""
    left = net.input("rows", net.normal(size, size))
    return net.op(
        "MatMul", left, net.op("Reshape", net.input("n", net.normal(size * size)), net.constant([size, size]))
    )


FAMILIES: dict[str, Callable[[Net], str]] = {
    "mlp_single": lambda net: mlp(net, 1, 128),
    "mlp_rectified": lambda net: mlp(net, 1, 256, "Relu"),
    "mlp_narrow": lambda net: mlp(net, 256, 48),
    "mlp_wide": lambda net: mlp(net, 128, 1024),
    "lstm": lambda net: recurrent(net, "LSTM", 1, 64),
    "lstm_batch": lambda net: recurrent(net, "LSTM", 16, 128),
    "gru": lambda net: recurrent(net, "GRU", 2, 96),
    "gru_both_ways": lambda net: recurrent(net, "GRU", 1, 32, directions=2),
    "temporal_conv": temporal,
    "waveform_conv": waveform,
    "digits_conv": digits,
    "grouped_conv": grouped,
    "quantized_conv": quantized_conv,
    "quantized_mlp": quantized_mlp,
    "residual_conv": residual,
    "upsampling_conv": upsampling,
    "transformer_small": lambda net: transformer(net, 32, 64),
    "transformer": lambda net: transformer(net, 128, 256),
    "graph_network": graph_network,
    "forest_single": lambda net: forest(net, 1, 300, 6),
    "forest": lambda net: forest(net, 1000, 100, 6),
    "product_128": lambda net: product(net, 128),
    "product_512": lambda net: product(net, 512),
    "product_1024": lambda net: product(net, 1024),
}


def write(folder: Path, build: Callable[[Net], str]) -> None:
    net = Net()
    output = helper.make_tensor_value_info(build(net), onnx.TensorProto.FLOAT, None)
    graph = helper.make_graph(net.nodes, folder.name, net.inputs, [output], net.constants)
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("ai.onnx.ml", 3)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
    data = folder / "test_data_set_0"
    data.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    results = onnxruntime.InferenceSession(model.SerializeToString()).run(None, net.feeds)
    for kind, arrays in (("input", list(net.feeds.values())), ("output", results)):
        for position, array in enumerate(arrays):
            onnx.save_tensor(numpy_helper.from_array(array), data / f"{kind}_{position}.pb")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    destination = parser.parse_args().folder
    for family, builder in FAMILIES.items():
        write(destination / family, builder)
