"""Models that turn a difference in the last bit, or a trace of the wrong data, into a gross error."""

import numpy as np

from tests.conformance.cases import Tolerance
from tests.differential.harness import generator
from tests.differential.sample import Sample

EQUAL = Tolerance(relative=0, of_largest=0)
LOWEST = float(np.finfo(np.float32).min)


def _rows(sample: Sample, low: float = -2, high: float = 2) -> str:
    return sample.input([sample.pick(3, sample.free(5, 70)), sample.pick(3, 8, 21, 64)], low=low, high=high)


def _spoilt(sample: Sample, *specials: float):
    """Uniform values, of which a few are special."""

    def values(shape: list[int]) -> np.ndarray:
        array = sample.array(shape)
        for special in specials:
            array.flat[sample.integer(0, array.size - 1)] = special
        return array

    return values


@generator
def reused_products(sample: Sample) -> None:
    """A product less its own maximum is 0 there. Fused into a multiply-add, it is a rounding error."""
    scale = sample.constant(sample.pick(0.3, 1.7e6, 3.3e12))
    y = sample.node("Mul", _rows(sample, 1, 900), scale)
    greatest = sample.node("ReduceMax", y, sample.constant([1]))
    sample.output(sample.node("Sqrt", sample.node("Sub", greatest, y)))
    sample.output(sample.node("Softmax", sample.node("Mul", _rows(sample, 1e3, 9e3), scale)))


@generator
def reused_functions(sample: Sample) -> None:
    """The first element is computed alone for one reader, and in a vector for the other."""
    outputs = []
    for name in ("Exp", "Tanh", "Sigmoid", "Erf", "Log", "Softplus"):
        y = sample.node(name, sample.input([sample.pick(40, 200)], low=0.01, high=3))
        y = sample.node("Add", sample.node("Mul", y, sample.constant(0.7)), sample.constant(0.1))
        first = sample.node("Slice", y, sample.constant([0]), sample.constant([1]))
        outputs.append(sample.node("Equal", y, first))
    sample.output(*outputs)
    sample.calls = 8


@generator
def rounded_products(sample: Sample) -> None:
    """Mul and Add are two operations, each rounded as IEEE 754 says."""
    shape = [sample.pick(5, sample.free(9, 40)), sample.pick(1, 7, 32)]
    dtype = sample.pick(np.float32, np.float32, np.float64)
    a, b, c = (sample.input(shape, dtype) for _ in range(3))
    sample.output(sample.node(sample.pick("Add", "Sub"), sample.node("Mul", a, b), c))
    shift, divisor = sample.constant(12582912.0, dtype), sample.constant(7.0, dtype)
    sample.output(sample.node("Sub", sample.node("Add", a, shift), shift), sample.node("Div", b, divisor))
    sample.tolerance = EQUAL


@generator
def rounding_by_a_bias(sample: Sample) -> None:
    """Adding 1.5 * 2^k and taking it away rounds. The sums are exact, so the ties are the reference's."""
    depth, columns = sample.pick(3, 16, 40), sample.pick(4, 20)
    shape = [sample.pick(2, sample.free(3, 50)), depth]
    x = sample.input(shape, values=lambda shape: sample.array(shape, np.int32, -64, 64) / 64)
    y = sample.node("MatMul", x, sample.constant(sample.array([depth, columns], np.int32, -64, 64) / 64, "f"))
    if sample.chance():
        y = sample.node("Add", y, sample.constant(sample.array([columns], np.int32, -9, 9) / 8, "f"))
    shift = sample.constant(1.5 * 2.0 ** sample.pick(23, 19, 15))
    sample.output(sample.node("Sub", sample.node("Add", y, shift), shift))
    sample.tolerance = EQUAL


@generator
def masks_at_the_lowest_value(sample: Sample) -> None:
    keys = sample.pick(5, 24)
    scores = sample.node("MatMul", sample.input([sample.free(4, 9), 16]), sample.operand([16, keys]))
    hidden = np.arange(keys) % 3 == 1
    mask = sample.constant(np.where(hidden, sample.pick(LOWEST, -np.inf, -1e9), 0), np.float32)
    factor = sample.constant(sample.pick(0.25, 0.9))
    if sample.chance():
        scores = sample.node("Mul", sample.node("Add", scores, mask), factor)
    else:
        scores = sample.node("Add", sample.node("Mul", scores, factor), mask)
    # A row that is wholly masked has equal scores.
    uniform = sample.node("Mul", sample.input([3, keys], values=lambda shape: np.full(shape, LOWEST)), factor)
    sample.output(sample.node("Softmax", scores), sample.node("Softmax", uniform))


@generator
def zero_taps(sample: Sample) -> None:
    """A causal filter must see nothing of the huge values in its future."""
    taps = sample.pick(3, 5)
    weights = sample.array([32, 32, taps, taps], low=-0.1, high=0.1)
    weights[:, :, taps // 2 + 1 :] = 0

    def with_future(shape: list[int]) -> np.ndarray:
        values = sample.array(shape)
        values[:, :, 9:] *= 1e9
        return values

    x = sample.input([1, 32, 16, 16], values=with_future)
    y = sample.node("Conv", x, sample.constant(weights), pads=[taps // 2] * 4)
    sample.output(sample.node("Slice", y, *(sample.constant([value]) for value in (0, 9, 2))))


@generator
def infinities_in_convolutions(sample: Sample) -> None:
    taps, group = sample.pick(3, 5), sample.pick(1, 2)
    values = _spoilt(sample, np.inf, -np.inf, 3e38)
    x = sample.input([2, 32 * group, sample.free(16, 13), 15], values=values)
    weights = sample.constant(sample.array([35 * group, 32, taps, taps], low=-0.1, high=0.1))
    y = sample.node("Conv", x, weights, sample.operand([35 * group]), group=group, pads=[taps // 2] * 4)
    sample.output(sample.node("Tanh", y))
    sample.tolerance = Tolerance(absolute=1e-4)


@generator
def infinities_in_transposed_convolutions(sample: Sample) -> None:
    rank, channels = sample.integer(1, 2), sample.pick(1, 6)
    group = sample.pick(1, channels)
    kernel, strides, dilations = ([sample.integer(1, high) for _ in range(rank)] for high in (5, 4, 3))
    x = sample.input([1, channels, *sample.shape(rank, 4, 7)], values=_spoilt(sample, np.inf, np.nan))
    weights = sample.operand([channels, 4, *kernel])
    bias = sample.pick("", sample.operand([4 * group]))
    sample.output(
        sample.node("ConvTranspose", x, weights, bias, strides=strides, dilations=dilations, group=group)
    )


@generator
def tests_for_special_values(sample: Sample) -> None:
    """What -ffast-math would decide at compile time."""
    shape = [sample.pick(5, 37)]
    dtype = sample.pick(np.float32, np.float64)
    x, y = (sample.input(shape, dtype, values=_spoilt(sample, np.nan, np.inf, -np.inf)) for _ in range(2))
    zero = sample.constant(0, dtype)
    sample.output(sample.node("Where", sample.node("Equal", x, x), x, zero))
    sample.output(*(sample.node(name, x) for name in ("IsInf", "IsNaN", "Sqrt")))
    sample.output(*(sample.node(name, x, y) for name in ("Less", "GreaterOrEqual", "Equal")))
    sample.output(sample.node("Not", sample.node("Less", x, zero)))
    sample.output(sample.node("Mul", x, zero), sample.node("Sub", y, y))
    sample.output(sample.node("Where", sample.node("Less", y, zero), sample.constant(-np.inf, dtype), y))
    image = sample.input([1, 1, 1, 14])
    sample.output(sample.node("Resize", image, "", "", sample.constant([1, 1, 1, 46])))


@generator
def long_products(sample: Sample) -> None:
    """Equal terms make every rounding error of one chain of additions point the same way."""
    depth = sample.pick(5000, 70001, sample.free(300, 140000))
    rows, columns = sample.pick(1, 4, 7), sample.pick(1, 4, 20)
    x = sample.input([rows, depth], values=lambda shape: np.full(shape, 0.7))
    if isinstance(depth, int) and sample.chance():
        weights = sample.constant(np.full([depth, columns], 0.7, np.float32))
    else:
        weights = sample.input([depth, columns], values=lambda shape: np.full(shape, 0.7))
    sample.output(sample.node("MatMul", x, weights))
    square = float(np.float32(0.7)) ** 2
    sample.formula = lambda x, *_: [np.full([rows, columns], square * x.shape[1], np.float32)]
    sample.tolerance = Tolerance(relative=3e-5, of_largest=0)
