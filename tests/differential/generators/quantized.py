"""Quantized operators, ONNX's and ONNX Runtime's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tests.conformance.cases import EXACT, Tolerance
from tests.differential.harness import generator
from tests.differential.sample import Sample, Shape

# ONNX Runtime orders its float operations in its own way, which moves a result that lies at a tie.
ONE_STEP = Tolerance(integer_steps=1)


def _byte_type(sample: Sample) -> type:
    return sample.pick(np.uint8, np.int8)


def _factor_types(sample: Sample) -> tuple[type, type]:
    return sample.pick((np.uint8, np.uint8), (np.uint8, np.int8), (np.int8, np.int8))


def _stored(sample: Sample, shape: Shape, dtype: type) -> str:
    return sample.input(shape, dtype, -128, 255)


def _weights(sample: Sample, shape: Sequence[int], dtype: type) -> str:
    """Signed ones have 7 bits: without VNNI, ONNX Runtime saturates the sum of two products at 16."""
    return sample.constant(sample.array(shape, dtype, -64, 63 if dtype is np.int8 else 255))


def _scale(sample: Sample, shape: Sequence[int] = (), about: float = 0.02) -> str:
    return sample.constant(sample.array(shape, low=about / 2, high=about * 2))


def _zero(sample: Sample, dtype: type, shape: Sequence[int] = ()) -> str:
    middle = 128 if dtype is np.uint8 else 0
    return sample.constant(sample.array(shape, dtype, middle - 20, middle + 20))


def _quantized(sample: Sample, shape: Shape, dtype: type) -> list[str]:
    return [_stored(sample, shape, dtype), _scale(sample), _zero(sample, dtype)]


@generator
def quantize_and_dequantize(sample: Sample) -> None:
    shape = sample.shape(sample.integer(1, 4), 2, 7)
    axis = sample.integer(-len(shape), len(shape) - 1)
    block = sample.pick(None, None, 2, 3) if len(shape) > 1 else None
    parameters = sample.pick([], [shape[axis]])
    if block:
        parameters = list(shape)
        parameters[axis] = -(-shape[axis] // block)
    dtype = sample.pick(np.uint8, np.int8, np.uint16, np.int16)
    scale = sample.operand(parameters, low=0.005, high=0.05)
    zero = sample.operand(parameters, dtype, -50, 50) if sample.chance(0.8) else ""
    stored = sample.node(
        "QuantizeLinear", sample.input(shape, low=-3, high=3), scale, zero, axis=axis, block_size=block
    )
    sample.output(stored, sample.node("DequantizeLinear", stored, scale, zero, axis=axis, block_size=block))


@generator
def ties_round_to_even(sample: Sample) -> None:
    sample.tolerance = EXACT
    x = sample.input([64], values=lambda shape: sample.array(shape, np.int32, -600, 600) / 8)
    domain = sample.pick("", "com.microsoft.")
    sample.output(
        sample.node(f"{domain}QuantizeLinear", x, sample.constant(0.25), _zero(sample, _byte_type(sample)))
    )


@generator
def dynamic_quantize(sample: Sample) -> None:
    low, high = sample.pick((-2, 3), (1, 2), (-5, -1), (0, 0))
    sample.output(
        *sample.nodes(3, "DynamicQuantizeLinear", sample.input([sample.free(3, 8), 5], low=low, high=high))
    )


@generator
def matmul_integer(sample: Sample) -> None:
    left, right = _factor_types(sample)
    depth, columns = sample.pick(1, 7, 40), sample.integer(1, 20)
    a = _stored(sample, [*sample.shape(sample.integer(0, 2), 1, 3), sample.free(3, 9), depth], left)
    zeros = [sample.pick("", _zero(sample, left)), _zero(sample, right, sample.pick([], [columns]))]
    sample.output(sample.node("MatMulInteger", a, _weights(sample, [depth, columns], right), *zeros))


@generator
def long_sums_stay_exact(sample: Sample) -> None:
    """Depths on both sides of the one at which the sums outgrow a float32."""
    depth = sample.pick(257, 258, 259, 300, 1100)
    a = sample.input([3, depth], np.uint8, 253, 255)
    sample.output(
        sample.node("MatMulInteger", a, sample.constant(sample.array([depth, 17], np.uint8, 254, 255)))
    )


def _conv_geometry(sample: Sample) -> tuple[list[int], list[int], dict[str, Any]]:
    """The shapes of the input and the weights, and the attributes."""
    rank, group = sample.integer(1, 2), sample.integer(1, 3)
    x = [sample.integer(1, 2), group * sample.integer(1, 3), *sample.shape(rank, 5, 8)]
    weights = [group * sample.integer(1, 3), x[1] // group, *sample.shape(rank, 1, 3)]
    attributes = {"strides": sample.shape(rank, 1, 2), "dilations": sample.shape(rank, 1, 2)}
    return x, weights, {"group": group, "pads": sample.shape(2 * rank, 0, 2), **attributes}


@generator
def conv_integer(sample: Sample) -> None:
    x, weights, attributes = _conv_geometry(sample)
    left, right = _factor_types(sample)
    inputs = [
        _stored(sample, x, left),
        _weights(sample, weights, right),
        _zero(sample, left),
        _zero(sample, right),
    ]
    sample.output(sample.node("ConvInteger", *inputs[: sample.integer(2, 4)], **attributes))


@generator
def qlinear_conv(sample: Sample) -> None:
    sample.tolerance = ONE_STEP
    x, weights, attributes = _conv_geometry(sample)
    left, right = _factor_types(sample)
    operator = sample.pick("QLinearConv", "com.microsoft.QLinearConv")
    if "." in operator:
        x, attributes["channels_last"] = [x[0], *x[2:], x[1]], 1
    kernel = [
        _weights(sample, weights, right),
        _scale(sample, sample.pick([], weights[:1])),
        _zero(sample, right),
    ]
    bias = sample.pick("", sample.constant(sample.array(weights[:1], np.int32, -9000, 9000)))
    result = [_scale(sample, about=0.1), _zero(sample, left)]
    sample.output(sample.node(operator, *_quantized(sample, x, left), *kernel, *result, bias, **attributes))


@generator
def qlinear_matmul(sample: Sample) -> None:
    sample.tolerance = ONE_STEP
    left, right = _factor_types(sample)
    depth, columns = sample.integer(1, 20), sample.integer(1, 20)
    per = sample.pick([], [columns])
    b = [_weights(sample, [depth, columns], right), _scale(sample, per), _zero(sample, right, per)]
    a = _quantized(sample, [sample.integer(1, 3), sample.free(2, 7), depth], left)
    sample.output(sample.node("QLinearMatMul", *a, *b, _scale(sample, about=0.1), _zero(sample, left)))


@generator
def quantized_gemm(sample: Sample) -> None:
    sample.tolerance = ONE_STEP
    left, right = _factor_types(sample)
    rows, depth, columns = sample.shape(3, 2, 12)
    flip_a, flip_b = sample.integer(0, 1), sample.integer(0, 1)
    per = sample.pick([], [columns])
    a = _quantized(sample, [depth, rows] if flip_a else [rows, depth], left)
    b = _weights(sample, [columns, depth] if flip_b else [depth, columns], right)
    bias = sample.constant(
        sample.array(sample.pick([columns], [rows, 1], [rows, columns]), np.int32, -9000, 9000)
    )
    inputs = [*a, b, _scale(sample, per), _zero(sample, right, per), sample.pick("", bias)]
    if sample.chance():
        inputs += [_scale(sample, about=0.1), _zero(sample, left)]
    sample.output(
        sample.node("com.microsoft.QGemm", *inputs, transA=flip_a, transB=flip_b, alpha=sample.pick(1.0, 0.7))
    )


@generator
def matmul_to_float(sample: Sample) -> None:
    depth, columns, right = sample.integer(1, 20), sample.integer(1, 20), _byte_type(sample)
    per, shape = sample.pick([], [columns]), [2, sample.free(1, 6), depth]
    b, scale, zero = _weights(sample, [depth, columns], right), _scale(sample, per), _zero(sample, right, per)
    bias = sample.pick("", sample.operand([columns]))
    if sample.chance():
        sample.output(
            sample.node("com.microsoft.DynamicQuantizeMatMul", sample.input(shape), b, scale, zero, bias)
        )
    else:
        a, a_scale, a_zero = _quantized(sample, shape, np.uint8)
        sample.output(
            sample.node("com.microsoft.MatMulIntegerToFloat", a, b, a_scale, scale, a_zero, zero, bias)
        )


@generator
def qlinear_unary(sample: Sample) -> None:
    sample.tolerance = ONE_STEP
    dtype, layout = _byte_type(sample), {"channels_last": sample.integer(0, 1)}
    window = {
        "kernel_shape": [2, 3],
        "pads": [1, 0, 0, 2],
        "strides": [2, 1],
        "count_include_pad": sample.integer(0, 1),
    }
    choices: dict[str, dict[str, Any]] = {
        "Sigmoid": {},
        "LeakyRelu": {"alpha": 0.3},
        "Softmax": {"axis": sample.integer(-2, 2), "opset": sample.pick(11, 13)},
        "AveragePool": layout | window,
        "GlobalAveragePool": layout,
    }
    for name, attributes in choices.items():
        result = [_scale(sample), _zero(sample, dtype)]
        x = _quantized(sample, sample.shape(4, 3, 5), dtype)
        if name == "Softmax":
            # ONNX Runtime wraps a probability that rounds to 1, so the inputs stay close together.
            x[1] = _scale(sample, about=0.005)
            result = [sample.constant(1 / 256), sample.constant(np.iinfo(np.dtype(dtype).name).min, dtype)]
        sample.output(sample.node(f"com.microsoft.QLinear{name}", *x, *result, **attributes))


@generator
def qlinear_of_several(sample: Sample) -> None:
    sample.tolerance = ONE_STEP
    dtype, shape = _byte_type(sample), sample.shape(3, 2, 5)
    first, second = _quantized(sample, shape, dtype), _quantized(sample, shape, dtype)
    smaller = _quantized(sample, sample.pick(shape, shape[1:], [shape[1], 1], []), dtype)
    result = [_scale(sample, about=0.04), _zero(sample, dtype)]
    sample.output(
        sample.node("com.microsoft.QLinearAdd", *first, *smaller, *result),
        sample.node("com.microsoft.QLinearMul", *smaller, *first, *result),
        sample.node("com.microsoft.QLinearWhere", sample.input(shape, np.bool_), *first, *second, *result),
        sample.node("com.microsoft.QLinearConcat", *result, *first, *second, axis=sample.integer(-3, 2)),
    )


@generator
def matmul_of_a_few_bits(sample: Sample) -> None:
    bits, block = sample.pick(2, 4, 4, 8), sample.pick(16, 32)
    depth, columns = sample.pick(16, 40, 96), sample.integer(1, 20)
    blocks = -(-depth // block)
    packed = sample.constant(sample.array([columns, blocks, block * bits // 8], np.uint8, 0, 255))
    scales = _scale(sample, sample.pick([columns * blocks], [columns, blocks]))
    zeros = sample.pick(
        "", sample.constant(sample.array([columns, -(-blocks * bits // 8)], np.uint8, 0, 255))
    )
    if bits == 4 and sample.chance(0.3):
        zeros = sample.constant(sample.array([columns, blocks], low=5, high=10))
    x = sample.input([*sample.shape(sample.integer(0, 1), 1, 3), sample.free(1, 7), depth])
    inputs = [x, packed, scales, zeros, "", sample.pick("", sample.operand([columns]))]
    sample.output(
        sample.node("com.microsoft.MatMulNBits", *inputs, K=depth, N=columns, bits=bits, block_size=block)
    )


@generator
def dynamic_quantize_lstm(sample: Sample) -> None:
    """Small, since a state that lay within rounding of a tie would move all that follows."""
    direction, dtype = sample.pick("forward", "reverse", "bidirectional"), _byte_type(sample)
    directions, (batch, features, hidden) = 1 + (direction == "bidirectional"), sample.shape(3, 1, 4)
    per = sample.pick([directions], [directions, 4 * hidden])
    zero = sample.constant(np.full(per, 120 if dtype is np.uint8 else 0, dtype))
    inputs = [
        sample.input([sample.free(1, 3), batch, features]),
        *(_weights(sample, [directions, depth, 4 * hidden], dtype) for depth in (features, hidden)),
        sample.pick("", sample.operand([directions, 8 * hidden], low=-1, high=1)),
        "",
        *(sample.pick("", sample.input([directions, batch, hidden], low=-1, high=1)) for _ in range(2)),
        "",
        *(_scale(sample, per, 0.01), zero, _scale(sample, per, 0.01), zero),
    ]
    operator = "com.microsoft.DynamicQuantizeLSTM"
    sample.output(*sample.nodes(3, operator, *inputs, hidden_size=hidden, direction=direction))
