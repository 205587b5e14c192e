"""Whatever a file holds, it gives the code that it means or a refusal."""

import os
import random
import re
import resource
import subprocess

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.support.program import PROGRAM, graphs_of, inspect, public_models, run, save

INJECTED = "#error injected"
TEXTS = [
    *(f"{escape}\n{INJECTED}\n" for escape in ("", "*/", '"', "\r", "\\", ')"', "\0")),
    *("a\\", "a??/", "/*", "{{name}}", "{}", "%s%n", "\x1b[2J", "\u202e", "a.b", "a_b", "a-b", "&lt;"),
    *("class", "errno", "linux", "I", "NULL", "session", "n", "std", "0", "counts", "_", "@@@@"),
]


def hostile_model():
    """y = x + 1 for each text, with the text as a tensor, a dimension, a node, a weight and a doc string."""
    nodes, inputs, outputs, weights = [], [], [], []
    for text in TEXTS:
        nodes.append(helper.make_node("Add", [text, f"w{text}"], [f"y{text}"], name=text, doc_string=text))
        inputs.append(helper.make_tensor_value_info(text, TensorProto.FLOAT, [text, 2]))
        outputs.append(onnx.ValueInfoProto(name=f"y{text}"))
        weights.append(numpy_helper.from_array(np.float32([1, 2]), f"w{text}"))
    graph = helper.make_graph(nodes, TEXTS[1], inputs, outputs, weights, doc_string=TEXTS[1])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], producer_name=TEXTS[1])
    return model.SerializeToString().replace(b"@@@@", b"\xff\xc0\xe2\x82")


def test_text_stays_text(tmp_path):
    path = tmp_path / "$(touch x) `touch x` '\" *\\.onnx"
    path.write_bytes(hostile_model())
    strict = {"CXXFLAGS": "-O0 -Wall -Wextra -Werror -trigraphs"}
    report = run(
        "verify",
        path,
        "--keep",
        "kept",
        "--name",
        "m",
        "--weights",
        '*/"\n.bin',
        environment=strict,
        cwd=tmp_path,
    )
    assert report.stdout.count(": matches in 10 values") == len(TEXTS)
    assert not (tmp_path / "x").exists()
    subprocess.run(["cc", "-std=c99", "-Wall", "-Werror", "-fsyntax-only", tmp_path / "kept/m.h"], check=True)

    summary = run(path, "-o", tmp_path / "m.hxx").stderr
    dot = run("inspect", path, "--dot").stdout
    for text in (summary, report.stdout, run("inspect", path).stdout, dot, (tmp_path / "m.hxx").read_text()):
        assert f"\n{INJECTED}" not in text and not re.search("[\0\r\x1b]", text)
    assert "injected" not in re.sub(r'"(\\.|[^"\\])*"', "", dot)
    assert [port["name"] for port in inspect(path)["inputs"]][:-1] == TEXTS[:-1]


EXTREMES = [0, 1, -1, 2, 3, -2, 7, 64, 255, 2**31 - 1, -(2**31), 2**40, 2**63 - 1, -(2**63)]


def change_tensor(rng, tensor):
    if tensor.dims and rng.random() < 0.3:
        dims = list(tensor.dims)
        rng.shuffle(dims)
        tensor.dims[:] = dims + [1] * rng.randrange(2)
    elif tensor.data_type == TensorProto.INT64 and 0 not in tensor.dims:
        values = numpy_helper.to_array(tensor).copy()
        values.flat[rng.randrange(values.size)] = rng.choice(EXTREMES)
        tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    else:
        tensor.data_type = rng.choice([1, 2, 3, 6, 7, 11, 12])


def change_node(rng, node, other):
    attribute = rng.choice(node.attribute) if node.attribute else onnx.AttributeProto()
    choice = rng.randrange(6)
    if choice == 0:
        node.op_type = other.op_type
    elif choice == 1 and node.input:
        node.input[rng.randrange(len(node.input))] = rng.choice([*other.input, *other.output, ""])
    elif choice == 2:
        del rng.choice([node.input, node.output, node.attribute])[-1:]
    elif attribute.ints:
        attribute.ints[rng.randrange(len(attribute.ints))] = rng.choice(EXTREMES)
    elif attribute.HasField("t"):
        change_tensor(rng, attribute.t)
    else:
        attribute.i = rng.choice(EXTREMES)


def mutated(rng, source):
    choice = rng.randrange(10)
    if choice == 0:
        return source[: rng.randrange(len(source))]
    if choice == 1:
        damaged = bytearray(source)
        for _ in range(rng.randint(1, 4)):
            damaged[rng.randrange(min(len(source), rng.choice([2000, 10**9])))] = rng.randrange(256)
        return bytes(damaged)
    model = onnx.load_from_string(source)
    graph = rng.choice(list(graphs_of(model.graph)))
    if choice == 2:
        model.opset_import[0].version = rng.randrange(31)
    elif choice == 3:
        axes = rng.choice(model.graph.input).type.tensor_type.shape.dim
        (rng.choice(axes) if axes else axes.add()).dim_value = rng.choice(EXTREMES)
    elif choice < 6 and graph.initializer:
        change_tensor(rng, rng.choice(graph.initializer))
    elif graph.node:
        change_node(rng, rng.choice(graph.node), rng.choice(graph.node))
    return model.SerializeToString()


def test_mutated_public_models(tmp_path):
    """ONNX2CPP_MUTATIONS=FIRST:END chooses the seeds."""
    sources = [onnx.load(path).SerializeToString() for path in public_models()]
    first, end = map(int, os.environ.get("ONNX2CPP_MUTATIONS", "0:120").split(":"))
    faults = []
    for seed in range(first, end):
        path = tmp_path / f"{seed}.onnx"
        path.write_bytes(mutated(random.Random(seed), sources[seed % len(sources)]))
        done = subprocess.run(
            ["timeout", "120", PROGRAM, path, "-o", tmp_path / "m.hxx"], capture_output=True, text=True
        )
        is_refusal = done.returncode == 1 and str(path) in done.stderr and "internal error" not in done.stderr
        if done.returncode == 0 or is_refusal:
            path.unlink()
        else:
            faults.append(f"{path}: status {done.returncode}: {done.stderr[:300]}")
    assert not faults, "\n".join(faults)


def long_model(path, nodes):
    ports = [[helper.make_tensor_value_info(f"t{n}", TensorProto.FLOAT, ["N", 3])] for n in (0, len(nodes))]
    graph = helper.make_graph(nodes, "g", *ports)
    return save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), path)


def test_a_long_chain_needs_no_deep_stack(tmp_path):
    def small_stack():
        resource.setrlimit(resource.RLIMIT_STACK, (1 << 19, 1 << 19))

    nodes = [helper.make_node(["Sin", "Neg"][n % 2], [f"t{n}"], [f"t{n + 1}"]) for n in range(20000)]
    run(
        long_model(tmp_path / "m.onnx", nodes),
        "-o",
        tmp_path / "m.hxx",
        "--backend",
        "cpu",
        preexec_fn=small_stack,
    )


def test_a_ladder_of_reused_values(tmp_path):
    nodes = [helper.make_node("Sub", [f"t{n}", f"t{max(n - 1, 0)}"], [f"t{n + 1}"]) for n in range(2001)]
    assert "matches" in run("verify", long_model(tmp_path / "m.onnx", nodes), "--size", "N=3").stdout
