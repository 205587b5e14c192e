"""Branches, loops, sequences and recurrent layers."""

from collections.abc import Callable, Sequence

import numpy as np
from onnx import helper

from tests.differential.harness import generator
from tests.differential.sample import Sample

Branch = Callable[[], Sequence[str]]
LOOP_CONTROLS = [(np.int64, []), (np.bool_, [])]


def _if(sample: Sample, condition: str, then: Branch, otherwise: Branch, count: int = 1) -> list[str]:
    branches = {"then_branch": sample.subgraph([], then), "else_branch": sample.subgraph([], otherwise)}
    return sample.nodes(count, "If", condition, **branches)


def _rows_of(sample: Sample, value: str) -> str:
    return sample.node("Gather", sample.node("Shape", value), sample.constant(0))


def _condition(sample: Sample, x: str) -> str:
    """On data, on sizes, or constant."""
    sample.calls = max(sample.calls, 5)
    on_sizes = sample.node(sample.pick("Greater", "Equal"), _rows_of(sample, x), sample.constant(2))
    return sample.pick(sample.input([], np.bool_), on_sizes, on_sizes, sample.constant(sample.chance()))


@generator
def branches_of_different_shapes(sample: Sample) -> None:
    x = sample.input([sample.free(2, 5, 1), 3])

    def branch() -> list[str]:
        value = sample.pick(
            lambda: sample.node("Tanh", x),
            lambda: sample.node("Concat", x, x, axis=sample.integer(0, 1)),
            lambda: sample.node("ReduceMax", x, sample.constant([0])),
            lambda: sample.node("Compress", x, sample.node("Greater", sums, sample.constant(0.0)), axis=0),
        )()
        return [value, sample.node("Shape", value)]

    sums = sample.node("ReduceSum", x, sample.constant([1]), keepdims=0)
    result, shape = _if(sample, _condition(sample, x), branch, branch, 2)
    sample.output(sample.node("Neg", result), shape)


@generator
def branches_of_different_ranks(sample: Sample) -> None:
    """What PyTorch writes for squeezing an axis that may be 1, inside another branch or not."""
    x = sample.input([sample.free(1, 4, 1, 2), 3])

    def squeeze() -> list[str]:
        return _if(
            sample,
            sample.node("Equal", _rows_of(sample, x), sample.constant(1)),
            lambda: [sample.node("Squeeze", x, sample.constant([0]))],
            lambda: [sample.node("Identity", x)],
        )

    if sample.chance():
        [value] = squeeze()
    else:
        [value] = _if(sample, _condition(sample, x), squeeze, lambda: [sample.node("Abs", squeeze()[0])])
    summed = sample.node("ReduceSum", value, sample.constant([0]), keepdims=0)
    sample.output(sample.node("Reshape", summed, sample.constant([-1])))


@generator
def counted_loops(sample: Sample) -> None:
    """Two states that swap, a row picked by the counter, and a scan output."""
    x = sample.input([sample.free(4, 6, 9), 3])
    weights = sample.constant(sample.array([3, 3]))

    def body(step: str, resume: str, first: str, second: str) -> list[str]:
        if sample.chance():
            row = sample.node("Gather", x, step)
        else:
            start = sample.node("Unsqueeze", step, sample.constant([0]))
            end = sample.node("Add", start, sample.constant([1]))
            row = sample.node("Squeeze", sample.node("Slice", x, start, end), sample.constant([0]))
        mixed = sample.node("Tanh", sample.node("Add", sample.node("MatMul", first, weights), row))
        kept = sample.pick(mixed, first)
        return [sample.node("Identity", value) for value in (resume, second, kept, sample.pick(mixed, first))]

    trips = sample.pick(
        sample.constant(sample.integer(1, 4)), _rows_of(sample, x), sample.input([], np.int64, 1, 4)
    )
    graph = sample.subgraph([*LOOP_CONTROLS, (np.float32, [3]), (np.float32, [3])], body)
    resume = sample.pick("", sample.constant(True))
    outputs = sample.nodes(3, "Loop", trips, resume, sample.operand([3]), sample.operand([3]), body=graph)
    sample.options = ["--max", f"{outputs[2]}=9"]
    sample.output(*outputs)


@generator
def while_loops(sample: Sample) -> None:
    def is_small(value: str) -> str:
        return sample.node("Less", sample.node("ReduceMax", value, keepdims=0), sample.constant(20.0))

    def body(_step: str, _resume: str, value: str) -> list[str]:
        grown = sample.node("Mul", value, sample.constant(1.7))
        return [is_small(grown), grown, sample.node("Neg", value)]

    x = sample.input([sample.free(2, 3, 1)], low=0.5, high=12)
    trips = sample.pick("", sample.constant(2**63 - 1), sample.constant(3))
    graph = sample.subgraph([*LOOP_CONTROLS, (np.float32, None)], body)
    outputs = sample.nodes(2, "Loop", trips, is_small(x), x, body=graph)
    sample.options = ["--max", f"{outputs[1]}=8"]
    sample.output(*outputs)


@generator
def loops_with_their_own_counter(sample: Sample) -> None:
    """What converters write for a while loop over the rows of a tensor."""
    x = sample.input([sample.pick(5, sample.free(4, 2, 9)), 3])
    rows = _rows_of(sample, x)
    stride = sample.constant(sample.integer(1, 2))

    through_floats = sample.chance()

    def is_before(*pair: str) -> str:
        return sample.node(
            "Less", *(sample.node("Cast", value, to=1) if through_floats else value for value in pair)
        )

    def body(_step: str, _resume: str, time: str, total: str, limit: str) -> list[str]:
        following = sample.node("Add", time, stride)
        total = sample.node("Add", total, sample.node("Gather", x, time))
        return [
            is_before(following, limit),
            following,
            total,
            sample.node("Identity", limit),
            sample.node("Tanh", total),
        ]

    start = sample.constant(sample.integer(0, 1))
    graph = sample.subgraph([*LOOP_CONTROLS, (np.int64, []), (np.float32, [3]), (np.int64, [])], body)
    trips = sample.pick("", sample.constant(2**63 - 1), sample.constant(3), rows)
    enter = is_before(start, rows)
    sample.output(*sample.nodes(4, "Loop", trips, enter, start, sample.operand([3]), rows, body=graph))


@generator
def loops_that_grow(sample: Sample) -> None:
    x = sample.input([sample.pick(2, sample.free(1, 3)), 3])

    def body(_step: str, resume: str, value: str) -> list[str]:
        return [sample.node("Identity", resume), sample.node("Concat", sample.node("Sin", value), x, axis=0)]

    graph = sample.subgraph([*LOOP_CONTROLS, (np.float32, None)], body)
    sample.output(sample.node("Loop", sample.constant(sample.integer(0, 4)), "", x, body=graph))


@generator
def nested_loops_and_branches(sample: Sample) -> None:
    def inner(_step: str, resume: str, value: str) -> list[str]:
        positive = sample.node("Greater", sample.node("ReduceSum", value, keepdims=0), sample.constant(0.0))
        [chosen] = _if(
            sample,
            positive,
            lambda: [sample.node("Sub", value, sample.constant(0.7))],
            lambda: [sample.node("Cos", value)],
        )
        return [sample.node("Identity", resume), chosen]

    def outer(step: str, resume: str, value: str) -> list[str]:
        graph = sample.subgraph([*LOOP_CONTROLS, (np.float32, None)], inner)
        result = sample.node("Loop", step, "", value, body=graph)
        return [sample.node("Identity", resume), result, sample.node("Add", result, value)]

    graph = sample.subgraph([*LOOP_CONTROLS, (np.float32, None)], outer)
    x = sample.input([sample.free(3, 1)])
    sample.output(*sample.nodes(2, "Loop", sample.constant(sample.integer(1, 5)), "", x, body=graph))


@generator
def scans(sample: Sample) -> None:
    length = sample.pick(1, 4, sample.free(3, 7))
    axes = [sample.integer(0, 1) for _ in range(2)]
    inputs = [sample.input([2, length] if axis else [length, 2]) for axis in axes]

    def body(state: str, first: str, second: str) -> list[str]:
        following = sample.node("Add", sample.node("Mul", state, sample.node("Tanh", first)), second)
        return [following, sample.node("Neg", following)]

    attributes = {
        "body": sample.subgraph([(np.float32, [2])] * 3, body),
        "scan_input_axes": axes,
        "scan_input_directions": sample.shape(2, 0, 1),
        "scan_output_axes": [sample.integer(-2, 1)],
        "scan_output_directions": [sample.integer(0, 1)],
    }
    sample.output(*sample.nodes(2, "Scan", sample.operand([2]), *inputs, num_scan_inputs=2, **attributes))


@generator
def sequences(sample: Sample) -> None:
    x = sample.input([5, sample.free(2, 3)])
    split = sample.pick("", sample.constant(2), sample.constant([1, 3, 1]))
    parts = sample.node("SplitToSequence", x, split)
    picked = sample.node("SequenceAt", parts, sample.constant(sample.integer(-3, 2)))
    parts = sample.node("SequenceErase", parts, sample.pick("", sample.constant(sample.integer(-3, 2))))
    position = sample.pick("", sample.constant(sample.integer(-2, 2)))
    parts = sample.node("SequenceInsert", parts, sample.node("Neg", picked), position)
    sample.output(sample.node("ConcatFromSequence", parts, axis=0), sample.node("SequenceLength", parts))
    pair = sample.node("SequenceConstruct", x, sample.node("Abs", x))
    sample.output(sample.node("ConcatFromSequence", pair, axis=sample.integer(-3, 2), new_axis=1))


@generator
def loops_over_sequences(sample: Sample) -> None:
    """What PyTorch writes for a scripted loop over x.unbind() that collects its results in a list."""
    x = sample.input([2, sample.pick(4, sample.free(3, 1, 6)), 3])
    rows = sample.node("SplitToSequence", x, axis=1, keepdims=sample.integer(0, 1))

    def body(step: str, resume: str, results: str) -> list[str]:
        row = sample.node("Sin", sample.node("SequenceAt", rows, step))
        return [sample.node("Identity", resume), sample.node("SequenceInsert", results, row)]

    graph = sample.subgraph([*LOOP_CONTROLS, (np.float32, None)], body)
    graph.input[2].type.CopyFrom(helper.make_sequence_type_proto(graph.input[2].type))
    results = sample.node(
        "Loop", sample.node("SequenceLength", rows), "", sample.node("SequenceEmpty"), body=graph
    )
    joined = sample.node(
        "ConcatFromSequence", results, axis=sample.integer(-2, 1), new_axis=sample.integer(0, 1)
    )
    sample.output(joined, sample.node("SequenceAt", results, sample.constant(-1)))


@generator
def recurrent_layers(sample: Sample) -> None:
    operator, gates, activation_count = sample.pick(("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3))
    direction, directions = sample.pick(("forward", 1), ("reverse", 1), ("bidirectional", 2))
    hidden, features = sample.pick(3, 16, 20), sample.integer(1, 9)
    time, batch = sample.pick(1, 3, sample.free(3, 6)), sample.pick(1, 2, sample.free(3, 1))

    def weights(*shape: int) -> str:
        return sample.constant(sample.array([directions, *shape], low=-0.4, high=0.4))

    inputs = [
        sample.input([time, batch, features]),
        weights(gates * hidden, features),
        weights(gates * hidden, hidden),
        sample.pick("", weights(2 * gates * hidden), weights(2 * gates * hidden)),
        sample.input([batch], np.int32, 1, 1 if time == 1 else 3) if sample.chance(0.3) else "",
    ]
    states = 2 if operator == "LSTM" else 1
    inputs += [sample.input([directions, batch, hidden]) if sample.chance() else "" for _ in range(states)]
    attributes: dict[str, object] = {"clip": sample.pick(None, None, 0.8)}
    if operator == "LSTM":
        inputs.append(sample.pick("", weights(3 * hidden)))
        attributes["input_forget"] = sample.pick(0, 0, 1)
    if operator == "GRU":
        attributes["linear_before_reset"] = sample.integer(0, 1)
    if sample.chance(0.3):
        names = ["Tanh", "Sigmoid", "Softsign", "Relu"]
        attributes["activations"] = [sample.pick(*names) for _ in range(activation_count * directions)]
    sample.output(
        *sample.nodes(1 + states, operator, *inputs, hidden_size=hidden, direction=direction, **attributes)
    )


@generator
def gate_activations_with_parameters(sample: Sample) -> None:
    first = sample.pick("HardSigmoid", "Affine", "ScaledTanh")
    second = sample.pick("LeakyRelu", "Elu", "ThresholdedRelu")
    inputs = [sample.input([3, 2, 4]), *(sample.operand([1, 12, 4], low=-0.4, high=0.4) for _ in range(2))]
    parameters = {"activation_alpha": [0.3, 0.1], "activation_beta": [0.4]}
    sample.output(*sample.nodes(2, "GRU", *inputs, hidden_size=4, activations=[first, second], **parameters))
