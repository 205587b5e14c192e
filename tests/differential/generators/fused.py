"""The operators that ONNX Runtime's optimizer makes of several others."""

from tests.differential.harness import generator
from tests.differential.sample import Sample


@generator
def gemm(sample: Sample) -> None:
    rows, depth, columns = sample.shape(3, 1, 9)
    parameters = {
        "Relu": [],
        "Tanh": [],
        "Sigmoid": [],
        "Softplus": [],
        "Softsign": [],
        "LeakyRelu": ["alpha"],
    }
    parameters |= {"Elu": ["alpha"], "ThresholdedRelu": ["alpha"], "Selu": ["alpha", "gamma"]}
    parameters |= {name: ["alpha", "beta"] for name in ("HardSigmoid", "ScaledTanh", "ParametricSoftplus")}
    inputs = [sample.input([rows, depth]), sample.operand([columns, depth]), sample.operand([columns])]
    for name, keys in parameters.items():
        attributes = {f"activation_{key}": sample.rng.uniform(0.2, 1.5) for key in keys}
        sample.output(
            sample.node(
                "com.microsoft.FusedGemm", *inputs, transB=1, alpha=0.5, activation=name, **attributes
            )
        )


@generator
def conv(sample: Sample) -> None:
    channels, filters = sample.shape(2, 1, 6)
    name, parameters = sample.pick(
        ("Relu", None),
        ("Tanh", None),
        ("Sigmoid", None),
        ("LeakyRelu", [0.2]),
        ("Clip", [-0.5, 1.0]),
        ("HardSigmoid", [0.3, 0.4]),
    )
    inputs = [
        sample.input([2, channels, 5, 4]),
        sample.operand([filters, channels, 3, 3], low=-0.5, high=0.5),
    ]
    inputs += [sample.operand([filters]), sample.input([2, filters, 5, 4])][: sample.integer(0, 2)]
    sample.output(
        sample.node(
            "com.microsoft.FusedConv", *inputs, pads=[1] * 4, activation=name, activation_params=parameters
        )
    )


@generator
def matmul(sample: Sample) -> None:
    rows, depth, columns = sample.shape(3, 2, 7)
    batch = sample.shape(sample.integer(0, 2), 2, 3)
    inputs, attributes = [], {}
    for letter, matrix in (("A", [rows, depth]), ("B", [depth, columns])):
        flipped, moved = sample.chance(), bool(batch) and sample.chance()
        first, last = matrix[::-1] if flipped else matrix
        inputs.append(sample.input([first, *batch, last] if moved else [*batch, first, last]))
        attributes |= {f"trans{letter}": int(flipped), f"transBatch{letter}": int(moved)}
    sample.output(
        sample.node("com.microsoft.FusedMatMul", *inputs, alpha=sample.pick(None, 0.125), **attributes)
    )


@generator
def gelus(sample: Sample) -> None:
    width = sample.integer(1, 20)
    x, bias = sample.input([sample.free(2, 5), width], low=-4, high=4), sample.operand([width])
    sample.output(
        sample.node("com.microsoft.Gelu", x),
        sample.node("com.microsoft.BiasGelu", x, bias),
        sample.node("com.microsoft.FastGelu", *[x, bias][: sample.integer(1, 2)]),
        sample.node("com.microsoft.QuickGelu", x, alpha=sample.pick(None, 1.0)),
    )


@generator
def normalizations(sample: Sample) -> None:
    batch, length, width = sample.integer(1, 3), sample.integer(1, 4), sample.integer(4, 20)
    x = sample.input([batch, length, width])
    skip = sample.input(sample.pick([batch, length, width], [1, length, width], [length, width]))
    scale, shift, bias = (sample.operand([width]) for _ in range(3))
    for operator, vectors in (("", [scale, shift, bias]), ("Simplified", [scale, bias])):
        inputs = [x, skip, *vectors[: sample.integer(1, len(vectors))]]
        results = sample.nodes(
            4, f"com.microsoft.Skip{operator}LayerNormalization", *inputs, epsilon=sample.pick(None, 0.1)
        )
        sample.graph.node[-1].output[1:3] = ["", ""]
        sample.output(results[0], results[3])
    sample.output(sample.node("SimplifiedLayerNormalization", x, scale, epsilon=0.01))
