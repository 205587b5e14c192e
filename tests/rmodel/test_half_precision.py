"""A float16 stays in float32 between nodes, until the model casts it or gives it out."""

import numpy as np
import pytest

from tests.conformance.cases import EXACT, Case, DataSet, write_data_sets
from tests.conformance.runners import Toolchain, failures, run_compiled, run_interpreted
from tests.support.program import parse, save

# The square of the first overflows a float16, that of the second vanishes, and that of the third is rounded.
X = np.float16([1024, 2**-14, 1 + 2**-10])
SQUARES = X.astype(np.float32) ** 2
with np.errstate(over="ignore"):
    ROUNDED = SQUARES.astype(np.float16)

GRAPHS = {
    "nodes": ("float16", "y = Sqrt(s)", X),
    "moves": ("float16", "t = Concat<axis = 0>(s, s) u = Gather(t, rows) y = Div(u, x)", X),
    "scatter": ("float16", "t = ScatterElements(x, order, s) u = Gather(t, order) y = Sqrt(u)", X),
    "loop": (
        "float16",
        "t = Loop(two, , s) <body = b (int64 i, bool go, float16[3] v) => (more, w) {"
        " more = Identity(go) w = Neg(v) }> y = Sqrt(t)",
        X,
    ),
    "folded": (
        "float16",
        "c = Cast<to = 10>(big) t = Mul(c, c) u = Div(t, c) v = Div(u, c) y = Mul(x, v)",
        X,
    ),
    "widened": ("float", "y = Cast<to = 1>(s)", SQUARES),
    "cast": (
        "float",
        "t = Cast<to = 1>(s) u = Cast<to = 10>(t) y = Cast<to = 1>(u)",
        ROUNDED.astype(np.float32),
    ),
    "output": ("float16", "y = Identity(s)", ROUNDED),
    "bits": ("uint16", "y = BitCast<to = 4>(s)", ROUNDED.view(np.uint16)),
}
CONSTANTS = "int64[3] rows = {3, 1, 5}, int64[3] order = {2, 0, 1}, int64 two = {2}, float big = {1024}"


@pytest.fixture
def cases(tmp_path):
    for name, (result, nodes, wanted) in GRAPHS.items():
        write_data_sets(tmp_path / name, [DataSet({"x": X}, [wanted])])
        graph = f"g (float16[3] x) => ({result}[3] y) <{CONSTANTS}> {{ s = Mul(x, x) {nodes} }}"
        save(parse(graph, '"" : 26'), tmp_path / name / "model.onnx")
    return [Case(name, tmp_path / name, EXACT) for name in GRAPHS]


@pytest.mark.parametrize("passes", [[], ["--passes", "cuda"]])
def test_on_the_interpreter(cases, passes, tmp_path):
    assert not failures(run_interpreted(cases, tmp_path, passes))


def test_compiled(cases, tmp_path):
    assert not failures(run_compiled(cases, tmp_path / "bundle", Toolchain.cpu()))
