"""Random networks, for fusion, layout and memory planning."""

import numpy as np
import onnx

from tests.conformance.cases import Tolerance
from tests.differential.harness import generator
from tests.differential.layers import (
    CHANNELS,
    CONVOLUTIONS,
    MOVES,
    ROW_LAYERS,
    WIDTHS,
    Layer,
    Network,
    Value,
    activation,
    attention,
    broadcast,
    channels_last,
    concat,
    dense,
    gated_halves,
    layer_norm,
    pad,
    reduce_and_join,
    regroup,
    residual,
    softmax,
    strided_slice,
    transpose,
)
from tests.differential.sample import Sample


def _rows(sample: Sample) -> int | str:
    """Sizes around those of vectors and tiles."""
    if sample.chance(0.3):
        return sample.pick(1, 1, 3, 16, 50)
    return sample.free(sample.pick(15, 16, 17, 33), sample.pick(1, 2, 5), sample.pick(64, 97, 130, 259))


def _small(sample: Sample, *fixed: int) -> int | str:
    return sample.free(*sample.shape(3, 1, max(fixed))) if sample.chance(0.4) else sample.pick(*fixed)


@generator
def perceptron(sample: Sample) -> None:
    Network(sample, [_rows(sample), sample.pick(*WIDTHS)]).grow([dense] * 6 + [residual], 1, 5)


@generator
def wide_perceptron(sample: Sample) -> None:
    net = Network(sample, [_rows(sample), sample.pick(100, 257, 600)])
    for _ in range(sample.integer(1, 3)):
        x, width = net.values[-1], sample.pick(10, 96, 131, 300)
        depth = int(x.shape[1])
        y = net.add([x.shape[0], width], "Gemm", x, net.weights([depth, width], depth), net.weights([width]))
        activation(net, y)
    net.grow(ROW_LAYERS, 1, 2)


@generator
def row_chain(sample: Sample) -> None:
    layers = [*ROW_LAYERS, concat, strided_slice, gated_halves, reduce_and_join]
    Network(sample, [_rows(sample), sample.pick(*WIDTHS)]).grow(layers, 3, 9)


@generator
def sequence_model(sample: Sample) -> None:
    shape = [_small(sample, 1, 2, 3), _small(sample, 4, 9, 21), sample.pick(*WIDTHS[:12])]
    Network(sample, shape).grow(
        [*ROW_LAYERS, attention, attention, transpose, regroup, reduce_and_join], 3, 9
    )


@generator
def convolutional(sample: Sample) -> None:
    spatial = [_small(sample, 3, 7, 12) for _ in range(sample.pick(1, 2, 2))]
    net = Network(sample, [_small(sample, 1, 1, 3), sample.pick(*CHANNELS), *spatial])
    net.grow([*CONVOLUTIONS, *CONVOLUTIONS, residual, residual, broadcast, concat, pad], 2, 6)


@generator
def convolutional_channels_last(sample: Sample) -> None:
    net = Network(
        sample, [_small(sample, 1, 2), _small(sample, 5, 11), sample.pick(4, 7), sample.pick(*CHANNELS)]
    )
    net.grow([*map(channels_last, CONVOLUTIONS), dense, residual, residual, concat, layer_norm], 2, 6)


@generator
def data_movement(sample: Sample) -> None:
    net = Network(
        sample, [_small(sample, 1, 4, 6) for _ in range(sample.integer(1, 3))] + [sample.pick(2, 6, 12)]
    )
    net.grow([*MOVES, *MOVES, activation, residual, broadcast, reduce_and_join], 4, 12)


@generator
def anything(sample: Sample) -> None:
    net = Network(
        sample, [_small(sample, 1, 2, 3), sample.pick(2, 4, 9), _small(sample, 3, 8), sample.pick(4, 6)]
    )
    net.grow([*ROW_LAYERS, *MOVES, *CONVOLUTIONS, reduce_and_join, attention], 4, 12)


@generator
def empty_batches(sample: Sample) -> None:
    Network(sample, [sample.free(0, 5, 0), sample.pick(*WIDTHS)]).grow(
        [dense, activation, residual, concat], 1, 5
    )


def _shifted(net: Network, x: Value) -> Value:
    """Drops the oldest entry of a history and appends another."""
    axis = net.sample.integer(0, len(x.shape) - 1)

    def part(source: Value, start: int, end: int) -> str:
        return net.sample.node(
            "Slice", source.name, *(net.sample.constant([number]) for number in (start, end, axis))
        )

    parts = [part(x, 1, 1000), part(net.alike(x), 0, 1)][:: net.sample.pick(1, -1)]
    return net.add(x.shape, "Concat", *parts, axis=axis)


def _updated(net: Network, x: Value) -> Value:
    row = net.sample.operand([1, 1], np.int64, 0, int(x.shape[0]) - 1)
    update = net.sample.node("ReduceMean", net.alike(x).name, net.sample.constant([0]))
    return net.add(x.shape, "ScatterND", x, row, update)


def _square_dense(net: Network, x: Value) -> Value:
    width = int(x.shape[-1])
    return net.add(x.shape, "Tanh", net.add(x.shape, "MatMul", x, net.weights([width, width], width)))


def _accumulated(net: Network, x: Value) -> Value:
    axis = net.sample.constant(net.sample.integer(0, len(x.shape) - 1))
    return net.add(x.shape, "Tanh", net.add(x.shape, "CumSum", x, axis, reverse=net.sample.integer(0, 1)))


SAME_SHAPE: list[Layer] = [_square_dense, _square_dense, activation, residual, residual, softmax, layer_norm]


@generator
def states_in_place(sample: Sample) -> None:
    """Outputs overwrite inputs that other outputs, or other elements of the same one, still need."""
    side = sample.pick(2, 5, 16, 37)
    net = Network(sample, [side, side])
    net.values.append(Value(sample.input([side, side]), (side, side)))
    first, second = net.values
    net.extend([*SAME_SHAPE, transpose, transpose, _shifted, _shifted, _updated, _accumulated], 1, 5)
    results = list(dict.fromkeys([net.values[-1].name, net.alike(first).name, net.alike(first).name]))
    sample.output(*results)
    sample.states = dict(
        zip(results[:: sample.pick(1, -1)], [first.name, second.name][:: sample.pick(1, -1)])
    )
    sample.calls = 3


def _nested(net: Network, start: Value) -> str:
    """Layers whose values may not be used outside their subgraph."""
    outer, net.values = net.values, [*net.values, start]
    result = net.extend(SAME_SHAPE, 1, 3)
    net.values = outer
    return net.sample.node("Tanh", result.name)


def _branch(net: Network, x: Value) -> Value:
    sample = net.sample
    condition = sample.input([], np.bool_)
    if sample.chance():
        condition = sample.node("Less", sample.node("Size", x.name), sample.constant(20 * int(x.shape[-1])))
    sides = {f"{side}_branch": sample.subgraph([], lambda: [_nested(net, x)]) for side in ("then", "else")}
    return net.add(x.shape, "If", condition, **sides)


def _loop(net: Network, x: Value) -> Value:
    sample = net.sample

    def body(_iteration: str, condition: str, state: str) -> list[str]:
        return [sample.node("Identity", condition), _nested(net, Value(state, x.shape))]

    graph = sample.subgraph([(np.int64, []), (np.bool_, []), (np.float32, None)], body)
    return net.add(x.shape, "Loop", sample.operand([], np.int64, 1, 3), sample.constant(True), x, body=graph)


@generator
def with_control_flow(sample: Sample) -> None:
    net = Network(sample, [_rows(sample), sample.pick(*WIDTHS)])
    net.grow([_branch, _branch, _loop, _loop, dense, residual, _accumulated], 2, 5)


def _recurrent(net: Network, x: Value) -> Value:
    operator, gates = net.sample.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4))
    depth, hidden = int(x.shape[-1]), net.sample.pick(3, 8, 16, 21)
    shapes = [[1, gates * hidden, depth], [1, gates * hidden, hidden], [1, 2 * gates * hidden]]
    weights = [net.weights(shape, depth + hidden) for shape in shapes]
    direction = net.sample.pick("forward", "reverse")
    states = net.sample.node(operator, x.name, *weights, hidden_size=hidden, direction=direction)
    return net.add([*x.shape[:2], hidden], "Squeeze", states, net.sample.constant([1]))


@generator
def recurrent(sample: Sample) -> None:
    net = Network(sample, [_small(sample, 1, 6), _small(sample, 1, 3, 18), sample.pick(*WIDTHS[:10])])
    net.grow([_recurrent, _recurrent, dense, residual, layer_norm], 2, 4)


@generator
def with_selected_rows(sample: Sample) -> None:
    """The number of rows depends on data from the middle of the network on."""
    rows = _rows(sample)
    net = Network(sample, [rows, sample.pick(*WIDTHS)])
    x = net.extend(ROW_LAYERS, 1, 2)
    keep = sample.input(
        [rows], np.bool_, values=lambda shape: sample.array(shape, np.bool_) | (np.arange(shape[0]) == 0)
    )
    net.add(["kept", x.shape[1]], "Compress", x, keep, axis=0)
    net.grow([*ROW_LAYERS, reduce_and_join], 1, 4)


def _through_half(net: Network, x: Value) -> Value:
    return net.add(
        x.shape,
        "Cast",
        net.sample.node("Cast", x.name, to=onnx.TensorProto.FLOAT16),
        to=onnx.TensorProto.FLOAT,
    )


@generator
def with_other_types(sample: Sample) -> None:
    """Half, double, integer and boolean values in the middle of a fused chain."""
    net = Network(sample, [_rows(sample), sample.pick(*WIDTHS)])
    shape = net.values[0].shape[0], 1

    def gated(net: Network, x: Value) -> Value:
        levels = sample.input(shape, sample.pick(np.int8, np.int32, np.int64, np.float64), -2, 2)
        scaled = net.add(x.shape, "Mul", x, sample.node("Cast", levels, to=onnx.TensorProto.FLOAT))
        return net.add(x.shape, "Where", sample.input(shape, np.bool_), scaled, net.alike(x))

    net.grow([dense, dense, gated, _through_half, residual], 3, 7)
    sample.tolerance = Tolerance(absolute=4e-3, of_largest=2e-3)
