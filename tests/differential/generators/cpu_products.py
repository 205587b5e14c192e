"""Products that take the CPU's own forms: windows read in place, Winograd's method, bytes, packed inputs."""

import numpy as np

from tests.conformance.cases import Tolerance
from tests.differential.harness import generator
from tests.differential.sample import Sample


def _filters(sample: Sample, shape: list[int]) -> str:
    bound = float(np.prod(shape[1:])) ** -0.5
    return sample.constant(sample.array(shape, low=-bound, high=bound))


@generator
def paired_convolutions(sample: Sample) -> None:
    """Odd extents leave lone outputs, and a dilation pairs outputs that aren't neighbours."""
    kernel = sample.pick([5], [3, 3], [3, 3], [5, 5], [3, 5], [1, 5], [5, 1], [1, 3, 3])
    group, channels, filters = sample.pick(1, 1, 2), sample.pick(16, 27, 40), sample.pick(16, 21, 72)
    dilations = [sample.pick(1, 1, 2, 3) for _ in kernel]
    extents = [sample.pick(14, 17, sample.free(13, 22, 15)) for _ in kernel]
    if len(kernel) == 1:
        channels, extents = 2 * channels, [sample.pick(101, sample.free(13, 150))]
    x = sample.input([sample.pick(1, 2, sample.free(2, 1, 0)), group * channels, *extents])
    pads = [sample.integer(0, taps - 1) for taps in kernel * 2]
    weights = _filters(sample, [group * filters, channels, *kernel])
    bias = sample.operand([group * filters])
    y = sample.node("Conv", x, weights, bias, group=group, dilations=dilations, pads=pads)
    sample.output(sample.node("Relu", y) if sample.chance() else y)
    sample.tolerance = Tolerance(relative=0, of_largest=3e-6)


@generator
def windows_keep_their_data(sample: Sample) -> None:
    """A NaN, or a huge value, must reach only the outputs whose windows hold it."""

    def spoilt(shape: list[int]) -> np.ndarray:
        values = sample.array(shape)
        values[0, 3, sample.integer(0, shape[2] - 1), sample.integer(0, shape[3] - 1)] = np.nan
        values[0, 5, sample.integer(0, shape[2] - 1), sample.integer(0, shape[3] - 1)] = 1e12
        return values

    taps = sample.pick(3, 5)
    x = sample.input([1, 32, sample.free(16, 13), 15], values=spoilt)
    weights = sample.constant(sample.array([32, 32, taps, taps], low=0.01, high=0.05))
    sample.output(sample.node("Conv", x, weights, pads=[taps // 2] * 4))
    sample.tolerance = Tolerance(relative=1e-3, absolute=1e-4, of_largest=0)


@generator
def whole_filters_stay_exact(sample: Sample) -> None:
    x = sample.input([1, 32, 12, 14], values=lambda shape: sample.array(shape, np.int32, -99, 99))
    weights = sample.constant(sample.array([32, 32, 5, 5], np.int32, -9, 9), np.float32)
    sample.output(sample.node("Conv", x, weights, pads=[2] * 4))
    sample.tolerance = Tolerance(relative=0, absolute=0, of_largest=0)


@generator
def dequantized_layers(sample: Sample) -> None:
    """Scales are powers of two, so the reference's floats are exact too. The bytes span their whole range."""
    dtype = sample.pick(np.int8, np.uint8)
    channels, filters = sample.pick(1, 3, 8, 18), sample.pick(5, 16, 40, 70)
    kernel = sample.pick([], [], [1, 1], [3, 3], [2, 5], [4, 1], [7])
    extents = [sample.pick(9, sample.free(8, 19)) for _ in kernel]
    group = sample.pick(1, 1, 2, 5) if kernel else 1
    filters = sample.pick(1, filters, filters) if group > 1 else filters
    channels, filters = channels * (group if kernel else 7), filters * group
    x = sample.input([sample.pick(1, 3, sample.free(2, 29, 0)), channels, *extents], dtype, -128, 255)
    zero = sample.pick(
        sample.constant(sample.array([], dtype, -128, 255)), sample.input([], dtype, -128, 255)
    )
    x = sample.node("DequantizeLinear", x, sample.constant(0.125), zero)

    weight_type, zero_range = sample.pick(
        *[(np.int8, (0, 0))] * 4, (np.uint8, (128, 128)), (np.uint8, (0, 255))
    )
    stored = sample.constant(sample.array([filters, channels // group, *kernel], weight_type, -128, 255))
    steps = sample.constant(2.0 ** sample.array([filters], np.int32, -8, -5), np.float32)
    zeros = sample.array([filters], weight_type, *zero_range)
    weights = sample.node("DequantizeLinear", stored, steps, sample.constant(zeros), axis=0)
    bias = sample.constant(sample.array([filters], np.int32, -99, 99), np.float32)
    if kernel:
        strides, dilations = ([sample.pick(1, 1, 2) for _ in kernel] for _ in range(2))
        pads = [sample.integer(taps // 2, taps - 1) for taps in kernel * 2]
        y = sample.node(
            "Conv", x, weights, bias, strides=strides, dilations=dilations, pads=pads, group=group
        )
    else:
        y = sample.node("Gemm", x, weights, bias, transB=1)
    sample.output(sample.node("Relu", y) if sample.chance() else y)
    sample.tolerance = Tolerance(relative=0, of_largest=3e-6)


@generator
def deep_integer_products(sample: Sample) -> None:
    """The sums leave float32's whole numbers. Two such products would saturate a 16-bit sum."""
    depth, columns = sample.pick(1100, 1203), sample.pick(9, 64, 81)
    x = sample.input([sample.pick(1, 7, sample.free(3, 30)), depth], np.uint8, 250, 255)
    weights = sample.array([depth, columns], np.int8, 120, 127)
    weights[:, ::2] = ~weights[:, ::2]
    zero = sample.constant(
        sample.array(sample.pick([], [columns]), np.int8, *sample.pick((0, 0), (-128, 127)))
    )
    sums = sample.node("MatMulInteger", x, sample.constant(weights), sample.operand([], np.uint8, 0, 9), zero)
    shifted = sample.node("Add", sums, sample.operand(sample.pick([], [columns]), np.int32, -999, 999))
    sample.output(sums, sample.node("CastLike", shifted, sample.constant(0.0)))
    sample.reference = "onnx"


@generator
def wide_products_of_inputs(sample: Sample) -> None:
    batch: list[int] = sample.pick([], [2])
    depth, columns = sample.pick(131, sample.free(9, 140)), sample.pick(256, 275, sample.free(300, 5))
    left = sample.input([*batch, sample.pick(70, sample.free(3, 65, 0)), depth])
    sample.output(sample.node("MatMul", left, sample.input([*batch, depth, columns])))


@generator
def large_windows(sample: Sample) -> None:
    """Depthwise filters that keep a loop, and layers with too few filters for a product."""
    kernel = sample.pick([7, 7], [9, 5], [33], [3, 3], [5, 5])
    channels = sample.pick(8, 16, 21, 48)
    group, filters = sample.pick((channels, channels), (1, sample.integer(1, 3)))
    extents = [sample.pick(2 * taps + 1, sample.free(taps, taps + 14)) for taps in kernel]
    x = sample.input([sample.pick(1, 2), *extents, channels])
    x = sample.node("Transpose", x, perm=[0, len(kernel) + 1, *range(1, len(kernel) + 1)])
    weights = _filters(sample, [filters, channels // group, *kernel])
    pads = [sample.pick(0, taps // 2) for taps in kernel * 2]
    sample.output(
        sample.node("Conv", x, weights, group=group, pads=pads, strides=[sample.pick(1, 1, 2)] * len(kernel))
    )


@generator
def transposed_blocks(sample: Sample) -> None:
    dtype = sample.pick(np.float32, np.float32, np.float16, np.uint8)
    shape = [sample.pick(2, 8, 16, 35, sample.free(3, 50)) for _ in range(3)]
    x = sample.node(
        "Transpose", sample.input(shape, dtype, 0, 99), perm=sample.pick([0, 2, 1], [2, 0, 1], [2, 1, 0])
    )
    sample.output(sample.node("Max", x, sample.operand([], dtype, 0, 50)) if sample.chance() else x)


@generator
def narrow_convolutions(sample: Sample) -> None:
    """Several terms share a vector, and overlap where a run of them doesn't divide."""
    kernel = sample.pick([3, 3], [2, 5], [7], [1, 1], [3, 1])
    channels, filters = sample.pick(1, 2, 3, 9, 12, 16), sample.integer(2, 8)
    x = sample.input([sample.pick(1, 2), channels, *(sample.pick(9, sample.free(7, 18)) for _ in kernel)])
    weights = _filters(sample, [filters, channels, *kernel])
    pads = [sample.pick(0, taps // 2) for taps in kernel * 2]
    strides, dilations = (
        [sample.pick(1, 2)] * len(kernel),
        [sample.pick(1, 2) if taps < 4 else 1 for taps in kernel],
    )
    y = sample.node(
        "Conv", x, weights, sample.operand([filters]), pads=pads, strides=strides, dilations=dilations
    )
    sample.output(sample.node("Relu", y) if sample.chance() else y)


@generator
def large_cells(sample: Sample) -> None:
    """Their weights are in wide panels, which every other step reads backwards."""
    operator, gates = sample.pick(("GRU", 3), ("LSTM", 4))
    hidden = sample.pick(64, 83, 100)
    x = sample.input([sample.pick(4, sample.free(3, 2)), sample.pick(1, 3, sample.free(1, 2, 11)), 5])
    weights = (
        sample.constant(sample.array([1, gates * hidden, width], low=-0.2, high=0.2)) for width in (5, hidden)
    )
    sample.output(sample.node(operator, x, *weights, hidden_size=hidden))


@generator
def rectified_rows(sample: Sample) -> None:
    """A lone row skips the weights that meet a zero. A NaN is no zero."""
    widths = [3, sample.pick(64, 150), sample.pick(128, 201), sample.pick(130, 320)]
    x = sample.input(
        [sample.pick(1, sample.free(1, 2, 25)), 3],
        values=lambda shape: np.where(sample.rng.random(shape) < 0.05, np.nan, sample.array(shape)),
    )
    for depth, columns in zip(widths, widths[1:]):
        x = sample.node(
            "Relu",
            sample.node(
                "Gemm",
                x,
                _filters(sample, [columns, depth]),
                sample.constant(sample.array([columns], high=0.1, low=-0.1)),
                transB=1,
            ),
        )
    sample.output(x)


@generator
def cut_filters(sample: Sample) -> None:
    """Pieces of three taps leave none, one or two over. A huge value must stay within its windows."""

    def spoilt(shape: list[int]) -> np.ndarray:
        values = sample.array(shape)
        values[0, 5].flat[sample.integer(0, values[0, 5].size - 1)] = sample.pick(1e12, np.nan)
        return values

    taps, group = sample.pick(6, 7, 8, 11, 13), sample.pick(1, 1, 2)
    kernel, dilation = sample.pick([taps], [1, taps], [taps, 1]), sample.pick(1, 1, 3)
    extents = [sample.pick(101, sample.free(40, 133)) if size > 1 else 2 for size in kernel]
    channels, filters = sample.pick(32, 45), sample.pick(32, 41)
    x = sample.input([sample.pick(1, 2), group * channels, *extents], values=spoilt)
    weights = sample.constant(sample.array([group * filters, channels, *kernel], low=0.01, high=0.03))
    pads = [sample.integer(0, size - 1) for size in kernel * 2]
    sample.output(sample.node("Conv", x, weights, group=group, dilations=[dilation] * len(kernel), pads=pads))
    sample.tolerance = Tolerance(relative=1e-3, absolute=1e-4, of_largest=0)


@generator
def short_sums(sample: Sample) -> None:
    """Two or four weights of one sign add up to just what a 16-bit sum holds, or to more in some pairing."""
    steps, columns = sample.pick(5, 24, 301), sample.pick(8, 16, 27, 64)
    sizes = sample.rng.choice([0, 32, 64], (steps, 1, 1)) + (sample.rng.random((steps, 4, columns)) < 0.004)
    for step in sample.rng.choice(steps, 4):
        sizes[step] = sample.rng.permutation([127, 100, 1, 0])[:, None]
    weights = (sizes * sample.rng.choice([-1, 1], columns)).reshape(-1, columns)
    x = sample.input([sample.pick(1, 3, sample.free(2, 29)), 4 * steps], np.uint8, 254, 255)
    sample.output(sample.node("MatMulInteger", x, sample.constant(weights, np.int8)))
    sample.reference = "onnx"
    sample.tolerance = Tolerance(relative=0, absolute=0, of_largest=0)


@generator
def weights_of_few_bits(sample: Sample) -> None:
    bits, block = sample.pick((2, 16), (4, 32), (4, 128), (4, 32), (8, 64))
    depth = sample.pick(256, 1152) if bits < 8 else 1152
    columns = sample.pick(64, 75, 120) if bits < 8 else 233
    counts = sample.array([columns, depth // block, block], np.uint8, 0, 2**bits - 1)
    scales = sample.array([columns, depth // block, 1], low=-0.05, high=0.05)
    packed = (counts.reshape(columns, depth // block, -1, 8 // bits) << np.arange(0, 8, bits)).sum(axis=-1)
    x = sample.input([sample.pick(1, 3, sample.free(1, 30, 0)), depth])
    operands = sample.constant(packed, np.uint8), sample.constant(scales.ravel())
    y = sample.node(
        "com.microsoft.MatMulNBits", x, *operands, K=depth, N=columns, bits=bits, block_size=block
    )
    bias = sample.array([columns])
    sample.output(sample.node("Relu", sample.node("Add", y, sample.constant(bias))))
    weights = ((counts - 2.0 ** (bits - 1)) * scales).reshape(columns, depth).T
    sample.formula = lambda x: [np.maximum(x @ weights + bias, 0).astype(np.float32)]


@generator
def quantized_images(sample: Sample) -> None:
    """Scales are powers of two, so that ties are exact, and many."""

    def quantizer(scale: float) -> tuple[str, str]:
        zero = sample.pick(*map(np.uint8, (0, 0, 3, 128, 255)), *map(np.int8, (-128, 5)))
        return sample.constant(scale), sample.constant(zero)

    def rounded(x: str, steps: tuple[str, str]) -> str:
        return sample.node("DequantizeLinear", sample.node("QuantizeLinear", x, *steps), *steps)

    def filters(*shape: int, most: int = 8) -> str:
        counts = sample.constant(sample.array(shape, np.int8, -most, most - 1))
        steps = sample.constant(2.0 ** sample.array(shape[:1], np.int32, -2, 0) / most, np.float32)
        return sample.node("DequantizeLinear", counts, steps, axis=0)

    def added(x: str, y: str) -> str:
        factors = (
            sample.constant(sample.pick(1.0, *sample.array([3], low=-2, high=3)), np.float32) for _ in "xy"
        )
        terms = x, rounded(y, quantizer(0.25))
        return sample.node("Add", *(sample.node("Mul", *pair) for pair in zip(terms, factors, strict=True)))

    def pooled(x: str) -> str:
        taps, steps = sample.pick(2, 3), quantizer(0.5)
        pads = [taps - 2, sample.integer(0, taps - 2), 1, sample.integer(0, 1)]
        x = sample.node(
            "MaxPool", rounded(x, steps), kernel_shape=[taps] * 2, pads=pads, strides=[sample.pick(1, 2)] * 2
        )
        return rounded(x, sample.pick(steps, steps, steps, quantizer(1.0)))

    channels, width = sample.pick(3, 4), sample.pick(8, 16, 28, 32, 44)
    length = sample.pick(21, 24, 110, sample.free(14, 32, 97))
    x = rounded(
        sample.input([sample.pick(1, 2), channels, sample.pick(7, 8), length], low=-9, high=9),
        quantizer(0.0625),
    )
    x = sample.node("Conv", x, filters(width, channels, 3, 3), pads=[1] * 4)
    x = rounded(
        sample.node("Clip", x, sample.constant(-3.3), sample.constant(5.0625)) if sample.chance(0.3) else x,
        quantizer(0.125),
    )
    bias = sample.constant(sample.array([width], np.int32, -3, 3), np.float32)
    kernel = sample.pick([3, 3], [3, 3], [3, 3], [5, 5], [7, 7], sample.shape(2, 1, 4))
    x = sample.node(
        "Conv",
        x,
        filters(width, 1, *kernel, most=128),
        sample.pick("", bias),
        group=width,
        pads=[sample.pick(taps // 2, taps // 2, sample.integer(0, taps - 1)) for taps in kernel * 2],
        strides=[sample.pick(1, 1, 2, 3) for _ in kernel],
        dilations=[sample.pick(1, 1, 2, 3) if taps < 4 else 1 for taps in kernel],
    )
    clip = sample.constant(-1.1), sample.constant(6.0)
    activations = {"Identity": (), "Relu": (), "Clip": clip, "Abs": ()}
    activation = sample.pick(*activations)
    x = rounded(sample.node(activation, x, *activations[activation]), quantizer(0.25))
    if sample.chance(0.8):
        y = sample.node("Conv", x, filters(width, width, 1, 1))
        x = pooled(added(x, y) if sample.chance() else y)
    group, taps = sample.pick(1, 2), sample.pick(1, 3, 3)
    sample.output(
        sample.node("Conv", x, filters(width, width // group, taps, taps), pads=[taps // 2] * 4, group=group)
    )
    sample.tolerance = Tolerance(relative=0, absolute=0, of_largest=0)
