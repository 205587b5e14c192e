"""Sizes that depend on data, and ranks that depend on sizes."""

import numpy as np

from tests.differential.harness import generator
from tests.differential.sample import Sample


def _is_one(sample: Sample, x: str, axis: int) -> str:
    extent = sample.node("Gather", sample.node("Shape", x), sample.constant(axis))
    return sample.node("Equal", extent, sample.constant(1))


@generator
def clipped_window(sample: Sample) -> None:
    sample.calls = 6
    x, start = sample.input([sample.free(9, 4), 2]), sample.input([1], np.int64, -12, 12)
    end = (
        sample.node("Add", start, sample.constant([sample.integer(1, 5)]))
        if sample.chance()
        else sample.input([1], np.int64, -12, 12)
    )
    window = sample.node(
        "Slice", x, start, end, sample.constant([0]), sample.constant([sample.pick(1, 1, 2, -1)])
    )
    sample.output(window, sample.node("ReduceSum", window, sample.constant([0])))


@generator
def varying_rank(sample: Sample) -> None:
    x = sample.input([sample.free(1, 3, 1, 2), 1, sample.free(4, 4, 1, 1), 3])
    if sample.chance():
        squeezed = sample.node("Squeeze", x)
    else:
        then = sample.subgraph([], lambda: [sample.node("Squeeze", x, sample.constant([0]))])
        otherwise = sample.subgraph([], lambda: [sample.node("Identity", x)])
        squeezed = sample.node("If", _is_one(sample, x, 0), then_branch=then, else_branch=otherwise)
    y = sample.node("Softmax", sample.node("MatMul", squeezed, sample.operand([3, 2])), axis=-1)
    sample.output(sample.node("Reshape", y, sample.constant([-1, 2])))


@generator
def mask_of_the_longest(sample: Sample) -> None:
    batch = sample.free(3, 1)
    x, lengths = sample.input([batch, 6]), sample.input([batch], np.int64, 1, 6)
    longest = sample.node("ReduceMax", lengths, keepdims=0)
    axis = sample.constant([1])
    positions = sample.node("Range", sample.constant(0), longest, sample.constant(1))
    mask = sample.node("Less", positions, sample.node("Unsqueeze", lengths, axis))
    cut = sample.node(
        "Slice", x, sample.constant([0]), sample.node("Unsqueeze", longest, sample.constant([0])), axis
    )
    sample.output(sample.node("Where", mask, cut, sample.constant(0.0)))


@generator
def growing_loop(sample: Sample) -> None:
    sample.calls = 4
    axis = sample.integer(0, 1)
    start = sample.input([sample.free(1, 2), 3], low=0, high=1)

    def turn(_: str, __: str, so_far: str) -> list[str]:
        mean = sample.node("ReduceMean", so_far, sample.constant([axis]))
        grown = sample.node("Concat", so_far, sample.node("Add", mean, sample.constant(0.5)), axis=axis)
        return [sample.node("Less", sample.node("ReduceMax", grown, keepdims=0), sample.constant(1.5)), grown]

    body = sample.subgraph([(np.int64, []), (np.bool_, []), (np.float32, None)], turn)
    sample.output(
        sample.node("Loop", sample.constant(sample.pick(5, 40)), sample.constant(True), start, body=body)
    )


@generator
def given_sizes(sample: Sample) -> None:
    sample.calls = 3
    x = sample.input([1, 2, 3, 4])
    if sample.chance():
        sizes = sample.node("Concat", sample.constant([1, 2]), sample.input([2], np.int64, 1, 9), axis=0)
        y = sample.node("Resize", x, "", "", sizes, mode=sample.pick("nearest", "linear"))
    else:
        y = sample.node(
            "Pad",
            x,
            sample.input([4], np.int64, 0, 2),
            "",
            sample.constant([2, 3]),
            mode=sample.pick("constant", "edge", "reflect"),
        )
    sample.output(y)
    sample.options = ["--max", f"{y}=9"]


@generator
def given_split_and_shape(sample: Sample) -> None:
    sample.calls = 4
    x = sample.input([12])
    lengths = sample.input([2], np.int64, values=lambda _: [first := sample.integer(0, 12), 12 - first])
    shape = sample.input([2], np.int64, values=lambda _: sample.pick([3, 4], [-1, 2], [12, 1], [6, -1]))
    sample.output(
        *sample.nodes(2, "Split", x, lengths), sample.node("Transpose", sample.node("Reshape", x, shape))
    )
