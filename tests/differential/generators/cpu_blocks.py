"""Around the CPU's products: sweeps, caches, groups of channels, integers, selections, branches."""

import numpy as np

from tests.conformance.cases import Tolerance
from tests.differential.harness import generator
from tests.differential.sample import Sample


def _weights(sample: Sample, *shape: int) -> str:
    return sample.constant(sample.array(shape, low=-0.3, high=0.3))


@generator
def swept_stencils(sample: Sample) -> None:
    """Calls take several bands, or a part of one. An early result is needed later, or is an output."""
    channels, width = sample.pick(24, 64), sample.pick(5, 14)
    x = sample.input([sample.pick(1, 2), sample.free(700, 3, 411), width, channels])
    results = [sample.node("Transpose", x, perm=[0, 3, 1, 2])]
    for _ in range(3):
        taps, dilation = sample.pick((3, 1), (3, 1), (3, 2), (5, 1))
        before = sample.pick(0, taps // 2, taps - 1) * dilation
        pads = [before, taps // 2, (taps - 1) * dilation - before, taps // 2]
        filters = _weights(sample, channels, 1, taps, taps)
        y = sample.node("Conv", results[-1], filters, group=channels, dilations=[dilation, 1], pads=pads)
        y = sample.node("Relu", sample.node("Conv", y, _weights(sample, channels, channels, 1, 1)))
        results.append(sample.node("Add", y, sample.pick(*results)) if sample.chance() else y)
    for y in [results[-1], *([results[1]] if sample.chance(0.3) else [])]:
        sample.output(sample.node("Transpose", y, perm=[0, 2, 3, 1]))


@generator
def cached_keys(sample: Sample) -> None:
    """The keys are read where they lie for few queries, and the new cache is computed within its output."""
    batch, heads, depth = sample.pick(1, sample.free(2, 1)), sample.pick(1, 3), sample.pick(16, 21, 64)
    tokens, past = sample.free(1, 3, 9), sample.pick(13, sample.free(0, 40, 7))
    query, *news = (sample.input([batch, heads, tokens, depth]) for _ in range(3))
    keys, values = (
        sample.node("Concat", sample.input([batch, heads, past, depth]), new, axis=2) for new in news
    )
    flipped = sample.node("Transpose", keys, perm=[0, 1, 3, 2])
    if sample.chance():
        flipped = sample.node("Mul", flipped, sample.constant(0.3))
    shares = sample.node(
        "Softmax", sample.node("MatMul", sample.node("Mul", query, sample.constant(0.3)), flipped)
    )
    sample.output(sample.node("MatMul", shares, values))
    sample.output(*sample.pick([keys, values], [sample.node("Concat", keys, values, keys, axis=0)]))


@generator
def channel_groups(sample: Sample) -> None:
    groups, size = sample.pick(2, 8), sample.pick(2, 3, 4, 8)
    extents = [sample.pick(1, sample.free(2, 1)), sample.pick(9, sample.free(5, 12)), 11]
    x = sample.input([extents[0], 8, *extents[1:]])
    x = sample.node("Conv", x, _weights(sample, groups * size, 8, 3, 3), pads=[1] * 4)
    if sample.chance():
        scales = [_weights(sample, groups * size) for _ in range(2)]
        y = sample.node("GroupNormalization", x, *scales, num_groups=groups)
    else:
        y = sample.node("Reshape", x, sample.constant([0, groups, -1]))
        y = sample.node("InstanceNormalization", y, _weights(sample, groups), _weights(sample, groups))
        y = sample.node("Reshape", y, sample.node("Shape", x))
    sample.output(sample.node("Conv", y, _weights(sample, 8, groups * size, 3, 3)))


@generator
def integer_lanes(sample: Sample) -> None:
    """Sums wrap, and a cast of a float saturates."""
    shape = [3, sample.pick(16, 37, sample.free(5, 40))]
    limit = np.iinfo(np.int32)
    edges = [np.nan, np.inf, -np.inf, 2.0**31, 2.0**31 - 128, -(2.0**31), -3e9, -0.7, 12345.9]
    x, y = (sample.input(shape, np.int32, limit.min, limit.max) for _ in range(2))
    cast = sample.node(
        "CastLike", sample.input(shape, values=lambda sizes: sample.rng.choice(edges, sizes)), x
    )
    small = sample.node("CastLike", sample.input(shape, np.int8, -128, 127), x)
    mixed = sample.node("Sub", sample.node("Mul", x, small), sample.node("BitwiseXor", y, cast))
    chosen = sample.node(
        "Where", sample.node("Less", x, y), sample.node("Neg", mixed), sample.node("Max", x, cast)
    )
    sample.output(chosen, sample.node("CastLike", sample.node("Add", x, y), sample.constant(0.0)))

    def formula(x: np.ndarray, y: np.ndarray, reals: np.ndarray, small: np.ndarray) -> list[np.ndarray]:
        cast = np.clip(np.nan_to_num(reals.astype(np.float64)), limit.min, limit.max).astype(np.int32)
        return [np.where(x < y, (y ^ cast) - x * small, np.maximum(x, cast)), (x + y).astype(np.float32)]

    sample.formula = formula
    sample.tolerance = Tolerance(relative=0, absolute=0, of_largest=0)


@generator
def few_of_many(sample: Sample) -> None:
    """Ties may be so many that the ranks give way to the heap."""
    wanted, spread = sample.pick(2, 10, 11, 24, 25, 56, 57), sample.pick(1, 30, 10**6)
    shape = [5, sample.free(wanted, wanted + 7, 100, 1003)]
    x = sample.input(shape, values=lambda sizes: sample.array(sizes, np.int32, -spread, spread))
    sample.output(*sample.nodes(2, "TopK", x, sample.constant([wanted]), largest=sample.integer(0, 1)))


@generator
def independent_branches(sample: Sample) -> None:
    hidden = sample.pick(48, 70)
    x = sample.input([sample.free(9, 2), sample.pick(1, 3), 6])
    weights = (_weights(sample, 2, 4 * hidden, width) for width in (6, hidden))
    sample.output(sample.node("LSTM", x, *weights, hidden_size=hidden, direction="bidirectional"))
    edges = sample.free(3000, 4)
    rows, updates = sample.input([edges, 1], np.int64, 0, 19), sample.input([edges, 16])
    sums = [
        sample.node("ScatterND", sample.input([20, 16]), rows, updates, reduction=how)
        for how in ("add", "max")
    ]
    sample.output(sample.node("Sub", *sums))


@generator
def edge_products(sample: Sample) -> None:
    """The nodes are multiplied before they are gathered. An edge may have features of its own."""
    width, own, edges = sample.pick(5, 32), sample.pick(0, 3), sample.pick(50, sample.free(70, 2, 0))
    nodes = sample.node("Tanh", sample.node("MatMul", sample.input([11, 4]), _weights(sample, 4, width)))
    parts = [sample.node("Gather", nodes, sample.input([edges], np.int64, -11, 10)) for _ in range(2)]
    if own:
        parts.insert(sample.integer(0, 2), sample.input([edges, own]))
    joined = sample.node("Concat", *parts, axis=1)
    y = sample.node("Gemm", joined, _weights(sample, 2 * width + own, 24), _weights(sample, 24))
    sample.output(sample.node("Relu", y) if sample.chance() else y)
