"""The time and peak memory in which the generator refuses a model that is just past each limit."""

import argparse
import math
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from bench.generator.measure import GENERATOR, cost_of

GIB = 1 << 30
FUNCTION = '<domain: "local", opset_import: ["" : 21, "local" : 1]>'


def model(nodes: str, constants: str = "", inputs: str = "float[n] x", functions: str = "") -> bytes:
    header = '<ir_version: 10, opset_import: ["" : 21, "local" : 1]>'
    text = f"{header} g ({inputs}) => (y) <{constants}> {{ {nodes} }} {functions}"
    return bytes(onnx.parser.parse_model(text).SerializeToString())


def field(number: int, value: bytes) -> bytes:
    """A field on the wire. Field 7 after a model adds to its graph."""
    length, size = bytearray(), len(value)
    while size >= 128:
        length.append(size & 127 | 128)
        size >>= 7
    return bytes([number << 3 | 2, *length, size]) + value


def with_graph(**fields: object) -> bytes:
    return model("y = Neg(x)") + field(7, onnx.GraphProto(**fields).SerializeToString())


def external(name: str, size: int) -> TensorProto:
    tensor = TensorProto(name=name, data_type=TensorProto.UINT8, dims=[size], data_location="EXTERNAL")
    tensor.external_data.add(key="location", value="weights")
    return tensor


def sparse(name: str, size: int) -> onnx.SparseTensorProto:
    values = numpy_helper.from_array(np.ones(1, np.uint8), name)
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.zeros(1, np.int64)), [size])


def nested_graphs(depth: int) -> bytes:
    graph = b""
    for _ in range(depth):
        graph = field(1, field(5, field(6, graph)))
    return model("y = Neg(x)") + field(7, graph)


def doubling_functions(depth: int, leaf: str) -> bytes:
    calls = [
        f"{FUNCTION} F{n} (x) => (y) {{ t = local.F{n + 1}(x) y = local.F{n + 1}(t) }}" for n in range(depth)
    ]
    return model("y = local.F0(x)", functions=f"{''.join(calls)} {FUNCTION} F{depth} (x) => (y) {{ {leaf} }}")


def unrolled_loops() -> bytes:
    """Each iteration changes the shape, so both loops are unrolled."""

    def loop(name: str, start: str, step: str) -> str:
        ports = f"(i{name}, go{name}, from{name}) => (go{name}, to{name})"
        return f"Loop <body = {name} {ports} {{ to{name} = {step} }}> (trips, , {start})"

    inner = loop("b", "froma", "Concat <axis = 0> (fromb, x)")
    return model(f"y = {loop('a', 'x', inner)}", "int64 trips = {1000}", "float[1] x")


def axis_from(nodes: str, last: str, shape: list[int]) -> bytes:
    """The axis of a reduction must be known, and here it comes from a constant that is too costly."""
    return model(
        f"""ramp = Range(start, end, step)
            t0 = Reshape(ramp, shape) {nodes}
            top = ReduceMax <keepdims = 0> ({last})
            axis = Cast <to = 7> (top)
            axes = Unsqueeze(axis, zero)
            y = ReduceSum(x, axes)""",
        f"""float start = {{0}}, float end = {{{math.prod(shape)}}}, float step = {{1}},
            int64[1] zero = {{0}}, int64[{len(shape)}] shape = {{{str(shape)[1:-1]}}}""",
        "float[2, 3] x",
    )


def cases() -> Iterator[tuple[str, bytes]]:
    yield "external data", with_graph(initializer=[external(f"w{n}", GIB) for n in range(17)])
    yield "sparse tensors", with_graph(sparse_initializer=[sparse(f"w{n}", GIB // 4) for n in range(5)])
    nodes = [helper.make_node("Neg", [f"t{n}"], [f"t{n + 1}"]) for n in range(250_000)]
    yield "nodes", with_graph(node=nodes)
    yield "nodes of functions", doubling_functions(40, "y = Neg(x)")
    yield "nodes of unrolled loops", unrolled_loops()
    yield "names and attributes", model("y = Neg(x)") + field(7, field(1, field(5, b"") * 10_000_000))
    yield "copies of functions", doubling_functions(16, f'y = Neg <text = "{"x" * 10_000}"> (x)')
    yield "nesting of subgraphs", nested_graphs(65)
    yield "nesting of functions", doubling_functions(65, "y = Neg(x)")
    yield "axes", model("y = Neg(x)", inputs=f"float{[1] * 33} x")
    yield "elements", model("y = Neg(x)", inputs=f"float[{2**20}, {2**20 + 1}] x")
    yield "a computed tensor", model("y = Expand(x, shape)", f"int64[2] shape = {{{2**60}, 1}}", "float[1] x")
    yield (
        "a list",
        model(
            "list = Range(a, b, c) y = Reshape(x, list)", "int64 a = {0}, int64 b = {16000000}, int64 c = {1}"
        ),
    )
    yield "folding: one large constant", axis_from("", "t0", [GIB])
    yield "folding: one long product", axis_from("t1 = MatMul(t0, t0)", "t1", [2048, 2048])
    sines = "".join(f"t{n + 1} = Sqrt(t{n})\n" for n in range(2000))
    yield "folding: many tables", axis_from(sines, "t2000", [1 << 22])
    doublings = "".join(f"t{n + 1} = Concat <axis = 0> (t{n}, t{n})\n" for n in range(25))
    yield "folding: doubling", axis_from(doublings, "t25", [1024])
    yield "opset", with_graph(initializer=[external("w", GIB)]) + field(8, b"\x10\x1b")


def report(name: str, path: Path) -> None:
    cost = cost_of(GENERATOR, path, "-o", path.with_suffix(".hxx"))
    outcome = cost.messages.rpartition(": ")[2] if cost.status == 1 else f"NOT REFUSED: status {cost.status}"
    print(f"{name:28} {cost.seconds:5.2f} s {cost.megabytes:4.0f} MB  {outcome}", flush=True)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path, weights = Path(folder, "model.onnx"), Path(folder, "weights")
        weights.touch()
        os.truncate(weights, GIB)
        path.write_bytes(model("y = Neg(x)"))
        os.truncate(path, 2 * GIB)
        report("file size", path)
        for name, contents in cases():
            path.write_bytes(contents)
            report(name, path)


if __name__ == "__main__":
    main()
