"""--outputs, the refusals that advise it, and verify --dump."""

import shlex

import numpy as np
import pytest
from onnx import numpy_helper

from tests.support.program import inspect, parse, refusal, run, save

OPSETS = '"" : 21, "test" : 1'
CHAIN = """g (float[n] x) => (y, z) {
  hidden = Neg(x)
  y = Exp(hidden)
  z = Abs(x)
}"""


def renamed(model, old, new):
    for node in model.graph.node:
        for names in (node.input, node.output):
            names[:] = [new if name == old else name for name in names]
    return model


def outputs_of(*arguments):
    return [port["name"] for port in inspect(*arguments)["outputs"]]


def test_any_tensors_in_any_order(tmp_path):
    model = save(renamed(parse(CHAIN), "hidden", "z,y"), tmp_path / "m.onnx")
    assert outputs_of(model, "--outputs", "y,z") == ["y", "z"]
    assert outputs_of(model, "--outputs", "z,y,x", "--outputs", "z") == ["z,y", "x", "z"]
    nodes = [kernel["nodes"] for kernel in inspect(model, "--outputs", "z")["plans"][0]["kernels"]]
    assert nodes == [["z"]]


@pytest.mark.parametrize(
    "names, cause",
    [("hiden", "did you mean 'hidden'"), ("y,y", "'y' twice"), ("a", "only inside node 'y' (If)")],
)
def test_wrong_names(tmp_path, names, cause):
    graph = """g (float[2] x, bool c) => (y) {
      hidden = Neg(x)
      y = If(c) <then_branch = t () => (a) { a = Abs(hidden) }, else_branch = e () => (b) { b = Neg(x) }>
    }"""
    assert cause in refusal("inspect", save(graph, tmp_path / "m.onnx"), "--outputs", names)


@pytest.mark.parametrize(
    "graph, advised",
    [
        ("g (float[2] x) => (a, b, c) { a = Neg(x) b = test.Odd(a) c = Abs(x) }", ["a", "c"]),
        ("g (float[2] x) => (seq(float[2]) a, b) { a = SequenceConstruct(x) b = Neg(x) }", ["b"]),
        ("g (float[2, 2] x, int64[1] axes) => (a, b) { a = Neg(x) b = ReduceSum(x, axes) }", ["a"]),
        (
            """g (float[2] x) => (y) <float[2] w = {1, 2}> {
              h = Neg(x) k = Abs(w) skip = Abs(x) odd = test.Odd(h, k) y = Add(odd, skip) }""",
            ["it's $h", "skip"],
        ),
    ],
)
def test_a_refusal_prints_the_outputs_that_cure_it(tmp_path, graph, advised):
    model = save(renamed(parse(graph, OPSETS), "h", "it's $h"), tmp_path / "m.onnx")
    advice = shlex.split(refusal("inspect", model).partition(", add --outputs ")[2])
    assert outputs_of(model, "--outputs", *advice) == advised


@pytest.mark.parametrize(
    "graph, options",
    [
        ("g (float[2] x) => (a, b) { a = test.Odd(x) b = Neg(a) }", []),
        ("g (float[] x) => (a, b) { a = Neg(x) b = test.Odd(a) }", []),
        (CHAIN, ["--demapper"]),
    ],
)
def test_no_refusal_advises_it_in_vain(tmp_path, graph, options):
    assert "--outputs" not in refusal("inspect", save(parse(graph, OPSETS), tmp_path / "m.onnx"), *options)


def test_verify_dumps_what_was_computed_and_judges_what_has_a_file(tmp_path):
    graph = """g (float[n] x) => (odd, z) {
      hidden = Neg(x)
      odd = test.Odd(hidden)
      z = Abs(x)
      brain = Cast <to = 16> (x)
      eight = Cast <to = 17> (x)
      four = Cast <to = 22> (x)
      places = NonZero(x)
      sum = ReduceSum <keepdims = 0> (x)
    }"""
    model = save(renamed(parse(graph, OPSETS), "hidden", "../hidden"), tmp_path / "m.onnx")
    x = np.float32([-2, 0, 3])
    for name, array in {"input_0": x, "output_0": x, "output_1": np.abs(x)}.items():
        save(numpy_helper.from_array(array), tmp_path / f"{name}.pb")
    folder = tmp_path / "dump"
    chosen = "z,../hidden,brain,eight,four,places,sum"
    arguments = ["verify", model, "--data", tmp_path, "--outputs", chosen, "--dump", folder]
    report = run(*arguments).stdout
    assert "  z: matches" in report and "  ../hidden, against the interpreter: matches" in report
    expected = {"x": x, "z": np.abs(x), "_._hidden": -x, "brain": x, "eight": x, "four": np.int8(x)}
    expected |= {"places": np.int64([[0, 2]]), "sum": np.float32(1)}
    assert {path.stem for path in folder.iterdir()} == set(expected)
    for name, array in expected.items():
        np.testing.assert_array_equal(np.load(folder / f"{name}.npy"), array, strict=True)
    assert inspect(model, "--outputs", "z", "--const", f"x=@{folder}/x.npy")["outputs"][0]["shape"] == [3]

    np.save(folder / "z.npy", [7])
    error = refusal("verify", model, "--outputs", "brain,z", "--dump", folder)
    assert "z.npy: writing it would overwrite" in error and np.load(folder / "z.npy") == 7
