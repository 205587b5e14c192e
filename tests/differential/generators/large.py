"""Sizes and values at which generated code changes its form: vectors and their tails, tiles, long sums."""

from collections.abc import Callable

import numpy as np
from onnx import helper

from tests.conformance.cases import Tolerance
from tests.differential.harness import generator
from tests.differential.sample import Sample

SPECIAL_FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, -3.5, 1e-20, -1e-20, 87.0, -87.0, 100.0, -120.0, 3e9, -3e30]
NOT_FINITE = [np.inf, -np.inf, np.nan]
FUNCTIONS = ["Exp", "Log", "Sqrt", "Reciprocal", "Tanh", "Sigmoid", "Erf", "Softplus", "Elu", "LeakyRelu"]
FUNCTIONS += ["Relu", "Abs", "Neg", "Floor", "Ceil", "Round", "IsNaN", "IsInf"]


def _length(sample: Sample) -> int | str:
    return sample.pick(16, 37, 128, sample.free(7, 64, 203))


def _sprinkled(sample: Sample, special: list[float], share: float) -> Callable[[list[int]], np.ndarray]:
    def values(shape: list[int]) -> np.ndarray:
        return np.where(
            sample.rng.random(shape) < share, sample.rng.choice(special, shape), sample.array(shape)
        )

    return values


@generator
def functions_of_special_values(sample: Sample) -> None:
    x = sample.input([_length(sample)], values=_sprinkled(sample, SPECIAL_FLOATS + NOT_FINITE, 0.7))
    for operator in sample.rng.choice(FUNCTIONS, 6, replace=False):
        result = sample.node(operator, x)
        # ONNX Runtime's Erf turns NaN into 1.
        sample.output(
            sample.node("Where", sample.node("IsNaN", x), x, result) if operator == "Erf" else result
        )
    sample.tolerance = Tolerance(relative=1e-5, absolute=3e-7, of_largest=0)


@generator
def narrow_integers(sample: Sample) -> None:
    """They wrap at their own width, whatever the width of the lanes that hold them."""
    length, types = _length(sample), (np.int8, np.uint8, np.int16, np.uint16, np.int32)
    dtype = sample.pick(*types)
    x = sample.input([3, length], dtype, -(2**31), 2**31)
    for _ in range(sample.integer(2, 5)):
        other = sample.input(sample.pick([3, length], [length], [3, 1]), dtype, -(2**31), 2**31)
        x = sample.node(sample.pick("Add", "Sub", "Mul", "BitwiseXor"), x, other)
        if sample.chance():
            x = sample.node("Mul", x, sample.node("CastLike", sample.node("Less", x, other), other))
        dtype = sample.pick(*types)
        x = sample.node("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
    sample.output(x, sample.node("CastLike", x, sample.constant(0.0)))


@generator
def long_reductions(sample: Sample) -> None:
    long = sample.pick(1000, 4099, sample.free(33, 20000))
    shape = sample.pick([long], [3, long], [long, 5], [long, 33], [2, long, 3])
    x = sample.input(shape, sample.pick(np.float32, np.float32, np.float64, np.int32), -1, 9)
    axis = shape.index(long)
    axes = sample.constant(sample.pick([axis], list(range(len(shape)))))
    sample.output(*(sample.node(f"Reduce{kind}", x, axes) for kind in ("Sum", "Max", "Min", "SumSquare")))
    sample.output(
        sample.node(sample.pick("ArgMax", "ArgMin"), x, axis=axis, select_last_index=sample.integer(0, 1))
    )
    sample.output(sample.node("CumSum", x, sample.constant(axis)))


@generator
def masked_softmax(sample: Sample) -> None:
    """Lanes beyond the end of a row must not count, even beside very small numbers."""
    length = _length(sample)
    shape = sample.pick([5, length], [length, 19])
    x = sample.input(shape, values=lambda shape: _sprinkled(sample, [-1e30, -200.0], 0.4)(shape) - 500)
    sample.output(
        sample.node("Softmax", x, axis=sample.integer(0, 1)),
        sample.node("ReduceMax", x, sample.constant([1])),
    )


@generator
def products(sample: Sample) -> None:
    rows = sample.pick(1, 6, 67, sample.free(1, 13, 150))
    depth, columns = sample.pick(1, 3, 64, 300, 1100), sample.pick(1, 2, 15, 48, 130)
    batch: list[int] = sample.pick([], [], [3])
    left = sample.input([*batch, rows, depth])
    shape = [*batch[: sample.integer(0, 1)], depth, columns]
    if sample.chance():
        right = sample.operand(shape)
    else:
        order = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
        right = sample.node("Transpose", sample.operand([shape[axis] for axis in order]), perm=order)
    sample.output(sample.node("MatMul", left, right))


@generator
def rows_keep_nan_to_themselves(sample: Sample) -> None:
    """Padding that is multiplied by zero weights would spread an infinity or NaN to other rows."""
    widths = [sample.pick(2, 5, 17, 40, 150) for _ in range(3)]
    x = sample.input([_length(sample), widths[0]], values=_sprinkled(sample, [np.nan], 0.1 / widths[0]))
    for depth, columns in zip(widths, widths[1:]):
        x = sample.node("MatMul", x, sample.constant(sample.array([depth, columns], low=-0.3, high=0.3)))
        x = sample.node(sample.pick("Relu", "Tanh", "Abs"), x)
    sample.output(x)


@generator
def convolutions(sample: Sample) -> None:
    channels, kernel, stride = sample.pick(1, 3, 24, 70), sample.pick(1, 3, 3, 5, 7), sample.pick(1, 1, 2)
    group = sample.pick(1, channels)
    filters = channels if group > 1 else sample.pick(4, 32, 50)
    x = sample.input(
        [1, channels, sample.pick(9, sample.free(7, 20)), sample.pick(18, 41, sample.free(35, 8))]
    )
    weights = sample.constant(sample.array([filters, channels // group, kernel, kernel], low=-0.3, high=0.3))
    pads = [sample.pick(0, kernel // 2)] * 4
    sample.output(
        sample.node(
            "Conv", x, weights, sample.operand([filters]), group=group, strides=[stride] * 2, pads=pads
        )
    )


@generator
def colliding_updates(sample: Sample) -> None:
    count, width = sample.pick(300, sample.free(40, 2000)), sample.pick(1, 4, 35)
    dtype, reduction = sample.pick(np.float32, np.int32, np.int64), sample.pick("add", "max", "min")
    base, updates = sample.input([7, width], dtype, -9, 9), sample.input([count, width], dtype, -99, 99)
    rows, elements = sample.input([count, 1], np.int64, -7, 6), sample.input([count, width], np.int64, -7, 6)
    sample.output(
        sample.node("ScatterND", base, rows, updates, reduction=reduction),
        sample.node("ScatterElements", base, elements, updates, reduction=reduction),
    )


@generator
def selections(sample: Sample) -> None:
    x = sample.input([sample.pick(1, 9), sample.pick(700, sample.free(40, 3000))])
    sample.output(
        *sample.nodes(2, "TopK", x, sample.constant([sample.pick(1, 5, 40)]), largest=sample.integer(0, 1))
    )
    sample.output(sample.node("NonZero", sample.node("Greater", x, sample.constant(1.5))))
