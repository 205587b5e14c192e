"""Operators that move elements: reshapes, slices, pads and the like, on fixed and free extents."""

import numpy as np

from tests.differential.harness import generator
from tests.differential.sample import Sample

INT64_MAX = 2**63 - 1


def _data(sample: Sample, shape: list[int | str]) -> str:
    dtype = sample.pick(np.float32, np.float32, np.int64, np.float16, np.uint8, np.float64)
    return sample.input(shape, dtype, *((-(2**62), 2**62) if dtype == np.int64 else (-100, 100)))


def _extent(sample: Sample, low: int = 1) -> int | str:
    if sample.chance(0.4):
        return sample.free(*(sample.integer(low, low + 6) for _ in range(3)))
    return sample.integer(low, low + 5)


def _extents(sample: Sample, rank: int, low: int = 1) -> list[int | str]:
    return [_extent(sample, low) for _ in range(rank)]


def _some_axes(sample: Sample, rank: int) -> list[int]:
    axes = sample.rng.permutation(rank)[: sample.integer(1, rank)]
    return [int(axis) - sample.pick(0, rank) for axis in axes]


def _size_of(sample: Sample, value: str, axis: int) -> str:
    return sample.node("Gather", sample.node("Shape", value), sample.constant([axis]))


@generator
def strided_slices(sample: Sample) -> None:
    rank = sample.integer(1, 3)
    x = _data(sample, _extents(sample, rank, low=0))
    for _ in range(3):
        axes = _some_axes(sample, rank)
        steps = [sample.pick(1, 1, 2, 3, -1, -2) for _ in axes]
        starts = [sample.pick(0, sample.integer(-8, 8), INT64_MAX, -INT64_MAX) for _ in axes]
        # ONNX Runtime reads a huge end with a negative step as "to the front", against the specification.
        ends = [
            sample.pick(sample.integer(-8, 8), -1, -INT64_MAX - 1, *([INT64_MAX, 2**31 - 1] * (step > 0)))
            for step in steps
        ]
        sample.output(sample.node("Slice", x, *map(sample.constant, (starts, ends, axes, steps))))


@generator
def slices_at_run_time(sample: Sample) -> None:
    x = sample.input(_extents(sample, 2))
    start, end = (sample.input([1], np.int64, -7, 7) for _ in range(2))
    axis, step = sample.constant([sample.integer(0, 1)]), sample.constant([sample.pick(1, 2, -1)])
    part = sample.node("Slice", x, start, end, axis, step)
    sample.output(sample.node("Relu", part), sample.node("ReduceSum", part, axis))
    sample.calls = 6


@generator
def windows_at_run_time(sample: Sample) -> None:
    """Lists that are known but for one element, as in x[:, i : i + 2].reshape(n, -1)."""
    dtype = sample.pick(np.int64, np.int32)
    x = sample.input([sample.free(2, 3), 9])
    start = sample.input([1], dtype, *sample.pick((0, 7), (-9, -3)))
    end = sample.node("Add", start, sample.constant([2], dtype))
    starts = sample.node("Concat", sample.constant([0], dtype), start, axis=0)
    ends = sample.node("Concat", sample.constant([2**31 - 1], dtype), end, axis=0)
    window = sample.node("Slice", x, starts, ends)
    width = sample.input([1], np.int64, values=lambda _: [sample.pick(-1, 0, 2)])
    target = sample.node("Concat", _size_of(sample, x, 0), width, sample.constant([1]), axis=0)
    sample.output(sample.node("Reshape", window, target))
    sample.calls = 4


@generator
def attribute_forms(sample: Sample) -> None:
    sample.opsets[""] = sample.pick(7, 9)
    x = sample.input([_extent(sample, 2), 1, 6])
    sliced = sample.node("Slice", x, starts=[sample.integer(-2, 1), 1], ends=[INT64_MAX, -1], axes=[0, 2])
    padded = sample.node("Pad", sliced, pads=[1, 0, sample.integer(0, 2), 0, 0, 1], value=1.5)
    sample.output(sample.node("Unsqueeze", sample.node("Squeeze", padded, axes=[1]), axes=[3, 0]))
    sample.output(*sample.nodes(2, "Split", x, axis=2, split=sample.pick(None, [1, 5])))
    sample.output(*sample.nodes(2, "TopK", x, k=sample.integer(1, 6)))


@generator
def pads(sample: Sample) -> None:
    rank = sample.integer(1, 3)
    mode = sample.pick("constant", "reflect", "edge", "wrap")
    x = sample.input(_extents(sample, rank, low=5))
    axes = _some_axes(sample, rank)
    amounts = [sample.integer(0 if mode == "wrap" else -1, 3) for _ in range(2 * len(axes))]
    value = sample.pick("", sample.operand([])) if mode == "constant" else ""
    sample.reference = "onnx" if mode == "wrap" else "onnxruntime"
    sample.output(sample.node("Pad", x, sample.constant(amounts), value, sample.constant(axes), mode=mode))


@generator
def pads_longer_than_the_axis(sample: Sample) -> None:
    sample.reference = "onnx"
    amounts = sample.constant([sample.integer(0, 9) for _ in range(4)])
    mode = sample.pick("wrap", "edge")
    sample.output(sample.node("Pad", sample.input(sample.shape(2, 1, 4)), amounts, mode=mode))


@generator
def pad_to_a_multiple(sample: Sample) -> None:
    x = sample.input([2, sample.free(5, 8, 11, 7)])
    block = sample.constant([4])
    missing = sample.node("Mod", sample.node("Neg", _size_of(sample, x, 1)), block)
    amounts = sample.node("Concat", sample.constant([0, 0, 0]), missing, axis=0)
    padded = sample.node("Pad", x, amounts, mode=sample.pick("constant", "edge", "reflect"))
    sample.output(sample.node("Reshape", padded, sample.constant([0, -1, 4])))


@generator
def center_crops(sample: Sample) -> None:
    axes = _some_axes(sample, 3)
    target = sample.constant(sample.shape(len(axes), 1, 8))
    sample.output(sample.node("CenterCropPad", sample.input(_extents(sample, 3)), target, axes=axes))


@generator
def concat_and_split(sample: Sample) -> None:
    rank = sample.integer(1, 3)
    shape = _extents(sample, rank)
    axis = sample.integer(-rank, rank - 1)
    parts = []
    for _ in range(sample.pick(1, 2, 3, 5, 19)):
        shape[axis] = _extent(sample, low=0) if len(parts) < 3 else 1
        parts.append(sample.input(list(shape)))
    joined = sample.node("Concat", *parts, axis=axis)
    lengths = sample.node("Concat", *(_size_of(sample, part, axis) for part in parts[::-1]), axis=0)
    sample.output(joined, *sample.nodes(len(parts), "Split", joined, lengths, axis=axis))


@generator
def uneven_split(sample: Sample) -> None:
    count = sample.integer(2, 3)
    x = _data(sample, [2, sample.pick(7, sample.free(8, 9, 13))])
    sample.output(*sample.nodes(count, "Split", x, axis=-1, num_outputs=count))


@generator
def reshape_chains(sample: Sample) -> None:
    x = _data(sample, [_extent(sample), sample.pick(12, sample.free(6, 18, 12)), 4])
    for _ in range(sample.integer(1, 4)):
        target = sample.pick([-1, 2, 3], [3, -1, 4], [2, 1, -1], [-1, 6, 4], [4, 6, -1])
        x = sample.node("Reshape", x, sample.constant(target))
        x = sample.node("Transpose", x, perm=sample.pick(None, sample.rng.permutation(3).tolist()))
    sample.output(x, sample.node("Flatten", x, axis=sample.integer(-3, 3)))


@generator
def reshape_by_computed_sizes(sample: Sample) -> None:
    x = sample.input([sample.free(2, 1, 3), sample.free(5, 3, 1), 6])
    rows, columns = (_size_of(sample, x, axis) for axis in (0, 1))
    flat = sample.node("Mul", rows, columns)
    through = sample.pick(7, 6, 1, 11)
    flat = sample.node("Cast", sample.node("Cast", flat, to=through), to=7)
    merged = sample.node("Reshape", x, sample.node("Concat", flat, sample.constant([-1]), axis=0))
    heads = sample.node("Concat", columns, sample.constant([-1, 2]), rows, axis=0)
    sample.output(sample.node("Reshape", merged, heads), sample.node("Size", merged))
    sample.output(sample.node("Shape", x, start=sample.integer(-4, 4), end=sample.integer(-4, 4)))


@generator
def expand_and_tile(sample: Sample) -> None:
    free = sample.free(3, 1, 4)
    x = _data(sample, [sample.pick(1, free), 1, sample.integer(1, 3)])
    like = sample.input([2, free, sample.integer(1, 3), 1])
    sample.output(sample.node("Expand", x, sample.node("Shape", like)))
    repeats = sample.node("Concat", sample.constant(sample.shape(2, 0, 3)), _size_of(sample, like, 1), axis=0)
    sample.output(sample.node("Tile", x, repeats))


@generator
def depth_and_space(sample: Sample) -> None:
    block = sample.integer(1, 3)
    x = sample.input([_extent(sample), block * block * 2, _extent(sample), 3])
    space = sample.node("DepthToSpace", x, blocksize=block, mode=sample.pick("DCR", "CRD"))
    sample.output(space, sample.node("SpaceToDepth", space, blocksize=block))


@generator
def triangles_and_eyes(sample: Sample) -> None:
    x = sample.input(_extents(sample, 2))
    sample.output(sample.node("Trilu", x, sample.operand([], np.int64, -4, 4), upper=sample.integer(0, 1)))
    sample.output(sample.node("EyeLike", x, k=sample.integer(-2, 2), dtype=sample.pick(None, 7)))


@generator
def reversed_sequences(sample: Sample) -> None:
    batch, time = sample.integer(1, 4), sample.integer(1, 5)
    time_axis = sample.integer(0, 1)
    x = sample.input([batch, time, 2] if time_axis else [time, batch, 2])
    lengths = sample.operand([batch], np.int64, 1, time)
    sample.output(sample.node("ReverseSequence", x, lengths, time_axis=time_axis, batch_axis=1 - time_axis))


@generator
def ranges(sample: Sample) -> None:
    dtype, code = sample.pick((np.int64, 7), (np.int32, 6), (np.float32, 1))
    size = sample.node("Cast", sample.node("Size", sample.input([sample.free(0, 1, 7, 12)])), to=code)
    other = sample.constant(sample.integer(-3, 4), dtype)
    step = sample.pick(1, 2, 3, 0.75 if dtype == np.float32 else 1)
    sample.output(sample.node("Range", other, size, sample.constant(step, dtype)))
    sample.output(sample.node("Range", size, other, sample.constant(-step, dtype)))


@generator
def sizes_from_data(sample: Sample) -> None:
    lengths = sample.input([3], np.int64, 0, 9)
    longest = sample.node("ReduceMax", lengths, keepdims=0)
    positions = sample.node("Range", sample.constant(0), longest, sample.constant(1))
    zeros = sample.node("ConstantOfShape", sample.node("Unsqueeze", longest, sample.constant([0])))
    sample.options = ["--max", f"{positions}=9", "--max", f"{zeros}=12"]
    column = sample.node("Unsqueeze", lengths, sample.constant([1]))
    sample.output(sample.node("Where", sample.node("Less", positions, column), zeros, sample.input([])))
