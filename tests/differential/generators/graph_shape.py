"""Graphs whose wiring, and not their arithmetic, is what can go wrong."""

import numpy as np
from onnx import helper

from tests.differential.harness import generator
from tests.differential.sample import Sample


def _rows(sample: Sample, width: int) -> str:
    return sample.input([sample.pick(3, sample.free(2, 19, 1)), width])


def _dense(sample: Sample, value: str, inputs: int, outputs: int) -> str:
    return sample.node("MatMul", value, sample.constant(sample.array([inputs, outputs], low=-0.5, high=0.5)))


@generator
def outputs_of_every_origin(sample: Sample) -> None:
    """Outputs that are also consumed, listed twice, copied, or are an input or a constant."""
    width = sample.integer(1, 9)
    x = _rows(sample, width)
    hidden = _dense(sample, x, width, width)
    active = sample.node("Relu", hidden)
    constant = sample.constant(sample.array([width]))
    last = sample.node("Add", _dense(sample, active, width, width), constant)
    candidates = [x, hidden, active, constant, last, sample.node("Neg", constant), sample.node("Shape", last)]
    candidates += [sample.node("Identity", value) for value in (x, last, constant)]
    sample.output(last, *(sample.pick(*candidates) for _ in range(sample.integer(1, 5))))


@generator
def unused_values(sample: Sample) -> None:
    width = sample.integer(1, 9)
    inputs = [_rows(sample, width) for _ in range(3)]
    results = [sample.node("Tanh", _dense(sample, value, width, 4)) for value in inputs[:2]]
    sample.constant(sample.array([3]))
    sample.output(sample.pick(*results))


@generator
def unsorted_nodes(sample: Sample) -> None:
    width = sample.integer(2, 9)
    values = [_rows(sample, width)]
    for _ in range(sample.integer(3, 8)):
        joined = sample.node(sample.pick("Add", "Sub", "Max"), values[-1], sample.pick(*values))
        values.append(sample.node("Tanh", _dense(sample, joined, width, width)))
    sample.output(values[-1])
    nodes = list(sample.graph.node)
    del sample.graph.node[:]
    sample.graph.node.extend(nodes[position] for position in sample.rng.permutation(len(nodes)))


@generator
def omitted_inputs_and_outputs(sample: Sample) -> None:
    width = sample.integer(2, 9)
    clipped = sample.node(
        "Clip",
        _rows(sample, width),
        sample.pick("", sample.constant(-0.5)),
        sample.pick("", sample.constant(1.0)),
    )
    bias = sample.pick("", sample.operand([width]))
    results = sample.nodes(3, "LayerNormalization", clipped, sample.operand([width]), bias, epsilon=0.1)
    for position in (1, 2):
        if sample.chance():
            results[position] = sample.graph.node[-1].output[position] = ""
    sample.output(*(name for name in results if name))


@generator
def several_opset_imports(sample: Sample) -> None:
    """Softmax changed its meaning at opset 13, so it shows which version was read."""
    default = sample.pick(11, 13)
    imports = [("", default), ("ai.onnx.ml", 3), ("com.microsoft", 1), ("org.example", 24 - default)]
    sample.opsets = dict(imports[position] for position in sample.rng.permutation(len(imports)))
    sample.output(sample.node("Softmax", sample.input(sample.shape(3, 2, 4)), axis=1))


@generator
def local_functions(sample: Sample) -> None:
    """One function, called twice, with an attribute that has a default."""
    leaky = helper.make_node("LeakyRelu", ["sum"], ["result"])
    leaky.attribute.append(helper.make_attribute_ref("alpha", helper.AttributeProto.FLOAT))
    leaky.attribute[0].ref_attr_name = "slope"
    body = [helper.make_node("Add", ["left", "right"], ["sum"]), leaky]
    sample.functions.append(
        helper.make_function(
            "local",
            "AddLeaky",
            ["left", "right"],
            ["result"],
            body,
            [helper.make_opsetid("", 21)],
            attribute_protos=[helper.make_attribute("slope", 0.25)],
        )
    )
    x = _rows(sample, 5)
    first = sample.node("local.AddLeaky", x, sample.operand([5]), slope=sample.pick(None, 0.5))
    sample.output(sample.node("local.AddLeaky", first, x, slope=sample.pick(None, 2.0)))


@generator
def branches_read_outer_values(sample: Sample) -> None:
    width = sample.integer(1, 9)
    x = _rows(sample, width)
    outer = sample.node("Relu", _dense(sample, x, width, width))
    sample.calls = 4

    def branch(depth: int) -> list[str]:
        if depth > 0 and sample.chance():
            return [choice(depth - 1)]
        return [
            sample.node(sample.pick("Add", "Mul"), _dense(sample, outer, width, width), sample.pick(x, outer))
        ]

    def choice(depth: int) -> str:
        sides = {f"{side}_branch": sample.subgraph([], lambda: branch(depth)) for side in ("then", "else")}
        return sample.node("If", conditions[depth], **sides)

    conditions = [sample.input([], np.bool_) for _ in range(2)]
    sample.output(sample.node("Sub", choice(1), outer))


@generator
def loops_read_outer_values(sample: Sample) -> None:
    """Two states that swap and mix, beside a value from outside that must outlive every iteration."""
    width = sample.integer(1, 9)
    x = _rows(sample, width)
    outer = sample.node("Sigmoid", _dense(sample, x, width, width))

    def body(_iteration: str, condition: str, first: str, second: str) -> list[str]:
        mixed = sample.node("Tanh", sample.node("Add", _dense(sample, first, width, width), outer))
        kept = sample.node("Identity", sample.pick(first, second))
        states = [mixed, kept] if sample.chance() else [kept, mixed]
        return [sample.node("Identity", condition), *states, sample.node("Mul", mixed, second)]

    graph = sample.subgraph([(np.int64, []), (np.bool_, []), (np.float32, None), (np.float32, None)], body)
    trips = sample.constant(sample.integer(1, 6))
    first, second, history = sample.nodes(3, "Loop", trips, sample.constant(True), x, outer, body=graph)
    sample.output(sample.node("Add", first, outer), second, history)
