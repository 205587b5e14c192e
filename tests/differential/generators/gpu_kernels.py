"""Models at the sizes where the GPU changes its tiles, its variants, or what shares a launch."""

import numpy as np

from tests.differential.harness import generator
from tests.differential.sample import Sample


def _whole_numbers(sample: Sample, shape: list[int | str]) -> str:
    """With such inputs and `_signs` for weights, half operands lose nothing."""
    sample.options += sample.pick([], ["--precision", "fp16"])
    return sample.input(shape, values=lambda sizes: sample.array(sizes, np.int8, -3, 3))


def _signs(sample: Sample, shape: list[int], terms: int) -> str:
    """About three of a sum's terms count."""
    signs = sample.array(shape, np.int8, 0, 1) * 2 - 1
    return sample.constant(signs * (sample.rng.random(shape) < 3 / terms), np.float32)


def _dense(sample: Sample, x: str, depth: int, columns: int) -> str:
    product = sample.node("MatMul", x, _signs(sample, [depth, columns], depth))
    return sample.node("Add", product, _signs(sample, [columns], 4))


@generator
def perceptrons(sample: Sample) -> None:
    hidden = [sample.pick(24, 32, 64, 99, 128, 200) for _ in range(2)]
    widths = [sample.pick(2, 4, 19), *hidden, sample.pick(3, 8, 16)]
    x = _whole_numbers(sample, [sample.free(1, 70, 1601), widths[0]])
    activation = sample.pick("Relu", "Abs")
    for depth, columns in zip(widths, widths[1:]):
        x = _dense(sample, sample.node(activation, x), depth, columns)
    sample.output(x)


@generator
def wide_products(sample: Sample) -> None:
    depth, columns = sample.pick((257, 1030), (600, 448), (20, 14000))
    rows = sample.free(3, 20) if columns > 2000 else sample.free(3, sample.pick(20, 70))
    sample.output(_dense(sample, _whole_numbers(sample, [rows, depth]), depth, columns))


@generator
def batches_of_products(sample: Sample) -> None:
    batch, rows, depth = sample.free(2, 40, 101), sample.pick(33, 40), sample.pick(3, 8, 68)
    left = _whole_numbers(sample, [batch, rows, depth])
    right = sample.input(
        [batch, depth, sample.pick(35, 36)], values=lambda sizes: sample.array(sizes, np.int8, -3, 3)
    )
    sample.output(sample.node("MatMul", left, right))


@generator
def separable_convolutions(sample: Sample) -> None:
    """Neighbouring rows of a tile share their loads where the number of rows is sure to be even."""
    channels, kernel = sample.pick(6, 32, 57, 64), sample.pick(3, 3, 5)
    columns = sample.pick(4, 14, 13)
    x = _whole_numbers(sample, [1, sample.free(1, 9, sample.pick(1600, 7000) // columns), columns, 3])
    x = sample.node("Transpose", _dense(sample, x, 3, channels), perm=[0, 3, 1, 2])
    weights = _signs(sample, [channels, 1, kernel, kernel], kernel * kernel)
    y = x
    for _ in range(sample.integer(1, 2)):
        y = sample.node("Conv", y, weights, group=channels, pads=[kernel // 2] * 4)
        y = sample.node("Conv", y, _signs(sample, [channels, channels, 1, 1], channels))
        y = sample.node("Clip", y, sample.constant(-20.0), sample.constant(20.0))
    sample.output(sample.node("Transpose", sample.node("Add", x, y), perm=[0, 2, 3, 1]))


@generator
def bands_for_large_calls(sample: Sample) -> None:
    """A small call launches layer by layer. With few multiprocessors, a call of 2,000 rows is large."""
    channels, columns = sample.pick(64, 96, 128), sample.pick(13, 14)
    x = _whole_numbers(sample, [1, sample.free(1, 9, 160), columns, 3])
    sample.options = ["--precision", "fp16", "--target", "orin"]
    x = y = sample.node("Transpose", _dense(sample, x, 3, channels), perm=[0, 3, 1, 2])
    for _ in range(sample.integer(3, 5)):
        y = sample.node("Conv", y, _signs(sample, [channels, 1, 3, 3], 9), group=channels, pads=[1] * 4)
        y = sample.node("Conv", y, _signs(sample, [channels, channels, 1, 1], channels))
        y = sample.node("Clip", y, sample.constant(-20.0), sample.constant(20.0))
    sample.output(sample.node("Add", x, y) if sample.chance() else y)


@generator
def chains_of_stencils(sample: Sample) -> None:
    """Bands end within lines and within images, and a result from the middle leaves the chain too."""
    channels = sample.pick(4, 7, 16, 32)
    image = sample.pick([sample.free(1, 37, 4001)], [sample.free(1, 5, 333), sample.pick(3, 12, 13)], [9, 20])
    batch = sample.pick(1, sample.free(2, 1, 3)) if image == [9, 20] else 1
    rank = len(image)
    x = _dense(sample, _whole_numbers(sample, [batch, *image, 3]), 3, channels)
    x = earlier = sample.node("Transpose", x, perm=[0, rank + 1, *range(1, rank + 1)])
    for layer in range(sample.integer(2, 4)):
        dilation = sample.pick(1, 2, 5) if rank == 1 else 1
        before = sample.pick(0, dilation, 2 * dilation)
        pads = [before] * rank + [2 * dilation - before] * rank
        if rank == 2 or sample.chance():
            weights = _signs(sample, [channels, 1, *[3] * rank], 3**rank)
            y = sample.node("Conv", x, weights, group=channels, pads=pads, dilations=[dilation] * rank)
        else:
            weights = _signs(sample, [channels, channels, 3], 3 * channels)
            y = sample.node("Conv", x, weights, pads=pads, dilations=[dilation])
        width = channels * sample.pick(1, 2)
        y = sample.node("Concat", y, earlier, axis=1) if width > channels else y
        y = sample.node("Conv", y, _signs(sample, [channels, width, *[1] * rank], width))
        if sample.chance(0.3):
            y = sample.node("Sub", y, sample.node("ReduceMax", y, sample.constant([1])))
        y = sample.node("Add", x, y) if sample.chance() else y
        earlier, x = x, sample.node("Clip", y, sample.constant(-20.0), sample.constant(20.0))
        if layer == 0 and sample.chance(0.3):
            sample.output(x)
    sample.output(x)


@generator
def recurrent_batches(sample: Sample) -> None:
    operator, gates = sample.pick(("GRU", 3), ("LSTM", 4))
    direction, directions = sample.pick(("forward", 1), ("bidirectional", 2))
    hidden, batch = sample.pick(5, 16), sample.pick(261, sample.free(2, 515))
    weights = [sample.array([directions, gates * hidden, depth], low=-0.4, high=0.4) for depth in (2, hidden)]
    inputs = [sample.input([sample.free(3, 2), batch, 2]), *map(sample.constant, weights)]
    sample.output(*sample.nodes(2, operator, *inputs, hidden_size=hidden, direction=direction))


@generator
def independent_branches(sample: Sample) -> None:
    """They run side by side, so none may take the memory that another has just finished with."""
    x = sample.input([sample.free(3, 900), 24])
    for _ in range(sample.integer(2, 4)):
        y = x
        for _ in range(sample.integer(1, 3)):
            axes = sample.constant(sample.pick([0], [1], [0, 1]))
            y = sample.node("Sin", sample.node("Sub", y, sample.node("ReduceMean", y, axes)))
        sample.output(y)
