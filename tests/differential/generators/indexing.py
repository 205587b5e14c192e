"""Operators that read or write at given indices, or pick elements by their values."""

import numpy as np

from tests.differential.harness import generator
from tests.differential.sample import Sample


def _indices(sample: Sample, shape: list[int], extent: int) -> str:
    """Run-time indices, a table of constants, or constants in arithmetic sequence."""
    dtype = sample.pick(np.int64, np.int32)
    if sample.chance(0.6):
        return sample.operand(shape, dtype, -extent, extent - 1)
    steps = sum((sample.integer(-1, 2) * grid for grid in np.indices(shape)), np.array(sample.integer(-3, 2)))
    return sample.constant(np.clip(steps, -extent, extent - 1), dtype)


@generator
def gather(sample: Sample) -> None:
    shape: list[int | str] = [*sample.shape(sample.integer(1, 3))]
    axis = sample.integer(-len(shape), len(shape) - 1)
    shape[axis] = sample.pick(7, sample.free(7, 11))
    indices = _indices(sample, sample.shape(sample.integer(0, 2), 0, 4), 7)
    sample.output(sample.node("Gather", sample.input(shape), indices, axis=axis))


@generator
def gather_elements(sample: Sample) -> None:
    shape = sample.shape(sample.integer(1, 3), 2, 5)
    axis = sample.integer(-len(shape), len(shape) - 1)
    picked = [sample.integer(1, extent) for extent in shape]
    picked[axis] = sample.integer(1, 7)
    indices = _indices(sample, picked, shape[axis])
    sample.output(sample.node("GatherElements", sample.operand(shape), indices, axis=axis))


@generator
def gather_nd(sample: Sample) -> None:
    batch = sample.shape(sample.integer(0, 2), 1, 3)
    shape = sample.shape(sample.integer(1, 3), 3, 5)
    tuples = [*batch, *sample.shape(sample.integer(0, 2)), sample.integer(1, len(shape))]
    indices = sample.operand(tuples, np.int64, -3, 2)
    sample.output(sample.node("GatherND", sample.input(batch + shape), indices, batch_dims=len(batch)))


@generator
def scatter_elements(sample: Sample) -> None:
    shape = sample.shape(sample.integer(1, 3), 2, 5)
    axis = sample.integer(-len(shape), len(shape) - 1)
    written = [sample.integer(1, extent) for extent in shape]
    dtype = sample.pick(np.float32, np.int32)
    operands = (
        sample.operand(shape, dtype),
        _indices(sample, written, shape[axis]),
        sample.input(written, dtype),
    )
    reduction = sample.pick("none", "add", "mul", "min", "max")
    sample.output(sample.node("ScatterElements", *operands, axis=axis, reduction=reduction))


@generator
def scatter_boxes(sample: Sample) -> None:
    """What exporters write for an assignment to a slice."""
    shape = sample.shape(3, 4, 7)
    sides = [np.arange(sample.integer(0, 2), 4, sample.pick(1, 1, 2)) for _ in range(sample.integer(1, 3))]
    grid = np.stack(np.meshgrid(*sides, indexing=sample.pick("ij", "xy")), axis=-1)
    updates = sample.input([*grid.shape[:-1], *shape[len(sides) :]])
    indices = sample.constant(sample.pick(grid, grid, grid[::-1], grid - shape[: len(sides)]))
    reduction = sample.pick("none", "none", "add", "max")
    sample.output(sample.node("ScatterND", sample.input(shape), indices, updates, reduction=reduction))


@generator
def message_passing(sample: Sample) -> None:
    edges = sample.free(9, 1, 30)
    features = sample.input([sample.free(5, 8, 6), 3])
    sources, targets = (sample.input([edges], np.int64, 0, 4) for _ in range(2))
    messages = sample.node("Tanh", sample.node("Gather", features, sources))
    column = sample.node("Unsqueeze", targets, sample.constant([1]))
    reduction = sample.pick("add", "max")
    sample.output(sample.node("ScatterND", features, column, messages, reduction=reduction))


@generator
def one_hot(sample: Sample) -> None:
    rank = sample.integer(1, 2)
    classes = sample.input(sample.shape(rank), np.int64, -7, 7)
    axis = sample.integer(-rank - 1, rank)
    sample.output(sample.node("OneHot", classes, sample.constant(5), sample.operand([2]), axis=axis))


@generator
def top_k(sample: Sample) -> None:
    shape: list[int | str] = [*sample.shape(sample.integer(1, 3))]
    axis = sample.integer(-len(shape), len(shape) - 1)
    shape[axis] = sample.pick(6, 40, sample.free(6, 23))
    x = sample.input(shape, sample.pick(np.float32, np.float64, np.int32, np.int64), -5, 5)
    k = sample.operand([1], np.int64, 1, 6)
    sample.output(*sample.nodes(2, "TopK", x, k, axis=axis, largest=sample.integer(0, 1)))


@generator
def masked_rows(sample: Sample) -> None:
    rows = sample.free(6, 1, 13, 2)
    x = sample.input([rows, 3])
    keep = sample.input([rows], np.bool_)
    by_index = sample.node("GatherND", x, sample.node("Transpose", sample.node("NonZero", keep)))
    kept = sample.node("Add", by_index, sample.node("Compress", x, keep, axis=0))
    sample.output(kept, sample.node("ReduceSum", kept, sample.constant([0])))
    sample.output(sample.node("NonZero", sample.node("Relu", x)))


@generator
def resizing_what_was_picked(sample: Sample) -> None:
    """A measured size that goes through floats keeps a bound."""
    rows = sample.free(6, 13)
    keep = sample.input(
        [rows], np.bool_, values=lambda shape: np.arange(shape[0]) % sample.integer(1, 3) == 0
    )
    picked = sample.node("Compress", sample.input([1, 2, rows]), keep, axis=2)
    sample.output(sample.node("Resize", picked, "", sample.constant([1, 1, sample.pick(0.5, 2.0, 3.0)])))


@generator
def unique(sample: Sample) -> None:
    shape = [sample.pick(9, sample.free(12, 1)), sample.integer(1, 2)]
    dtype = sample.pick(np.float32, np.int64)
    x = sample.input(shape, dtype, values=lambda sizes: sample.array(sizes, np.int64))
    sample.output(*sample.nodes(4, "Unique", x, axis=sample.pick(None, 0, -1), sorted=sample.integer(0, 1)))


@generator
def non_max_suppression(sample: Sample) -> None:
    images, count = sample.integer(1, 2), sample.pick(12, sample.free(20, 1))
    boxes = sample.input([images, count, 4], low=0, high=1)
    scores = sample.input([images, sample.integer(1, 3), count], low=0, high=1)
    most = sample.pick(sample.operand([1], np.int64, 0, 8), sample.constant([2**63 - 1]))
    thresholds = sample.operand([1], low=0, high=0.6), sample.pick("", sample.operand([1], low=0, high=1))
    centered = sample.integer(0, 1)
    sample.output(
        sample.node("NonMaxSuppression", boxes, scores, most, *thresholds, center_point_box=centered)
    )


@generator
def cumulative_sums(sample: Sample) -> None:
    shape = [sample.pick(sample.integer(1, 5), sample.free(4, 1)) for _ in range(sample.integer(1, 3))]
    x = sample.input(shape, sample.pick(np.float32, np.float64, np.int32, np.int64))
    axis = sample.constant(sample.integer(-len(shape), len(shape) - 1))
    sample.output(
        sample.node("CumSum", x, axis, exclusive=sample.integer(0, 1), reverse=sample.integer(0, 1))
    )
