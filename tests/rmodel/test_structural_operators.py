"""What no random comparison covers: invalid graphs, failing calls, and the sizes that lowering finds."""

import numpy as np
import pytest
from onnx import numpy_helper

from tests.conformance.cases import EXACT, Case, DataSet, write_data_sets
from tests.conformance.judge import Verdict
from tests.conformance.runners import interpret
from tests.support.program import inspect, parse, refusal, save

OPSETS = '"" : 24, "ai.onnx.ml" : 3'


def model(inputs, nodes, **constants):
    """A graph with the output y. Python's integers become int64."""
    made = parse(f"g ({inputs}) => (y) {{ {nodes} }}", OPSETS)
    made.graph.initializer.extend(numpy_helper.from_array(np.array(v), name) for name, v in constants.items())
    return made


def branch(then, otherwise):
    return f"If<then_branch = t () => (a) {{ a = {then} }}, else_branch = e () => (b) {{ b = {otherwise} }}>"


def loop(nodes, outputs="go, next"):
    return f"Loop<body = body (int64 i, bool go, value) => ({outputs}) {{ {nodes} }}>"


def stump(**changes):
    attributes = {
        "n_targets": 1,
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_modes": '["BRANCH_LEQ", "LEAF", "LEAF"]',
        "nodes_featureids": [1, 0, 0],
        "nodes_values": [0.5, 0.0, 0.0],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        "target_treeids": [0, 0],
        "target_nodeids": [1, 2],
        "target_ids": [0, 0],
        "target_weights": [3.0, 4.0],
    } | changes
    listed = ", ".join(f"{name} = {value}" for name, value in attributes.items())
    return model("float[n, 2] x", f"y = ai.onnx.ml.TreeEnsembleRegressor<{listed}>(x)")


def call(folder, made, wanted=0, options=(), **feeds):
    feeds = {name: np.asarray(value) for name, value in feeds.items()}
    write_data_sets(folder, [DataSet(feeds, [np.asarray(wanted)])])
    save(made, folder / "model.onnx")
    return interpret(Case("case", folder, EXACT, list(options)), folder)


def floats(*shape):
    return np.ones(shape, np.float32)


MATRIX = "float[2, 3] x"
GROWING_LOOP = loop("next = Concat<axis = 0>(value, value)")
SCANNING_LOOP = loop("next = Neg(value)", "go, next, value")

REFUSED = [
    (model(MATRIX, "y = Add(x, z)"), ["'z'", "Add", "defines"]),
    (model(MATRIX, "z = Neg(x)"), ["defines the output 'y'"]),
    (model(MATRIX, "y = Gather(x)"), ["inputs is 1, but must be 2"]),
    (model(MATRIX, "y, z = Neg(x)"), ["no output at position 1"]),
    (
        model(f"{MATRIX}, bool c", f"f = Fancy(x) y = {branch('ImageDecoder(f)', 'Fancy(x)')}(c)"),
        ["Fancy, at node 'f' and 1 more", "ImageDecoder, at node 'a': encoded images"],
    ),
    (model(MATRIX, "y = Reshape(x, s)", s=[4, -1]), ["node 'y' (Reshape) on float32[2, 3], int64[2]"]),
    (
        model("float[n, 6] x", "s = Shape<end = 1>(x) t = Concat<axis = 0>(s, c) y = Reshape(x, t)", c=[5]),
        ["as many"],
    ),
    (model(MATRIX, "y = Reshape(x, s)", s=[-1, -1]), ["one extent may be -1"]),
    (model(MATRIX, "y = Reshape(x, s)", s=[2**62 + 3, 2, 2**62 + 1]), ["limit"]),
    (model("int64[2] s", "y = ConstantOfShape(s)"), ["--max y=", "--const s="]),
    (model(MATRIX, "y = Unsqueeze(x, axes)", axes=range(31)), ["limit of 32"]),
    (model(MATRIX, "y = Squeeze(x, axes)", axes=[1]), ["extent 1"]),
    (model(MATRIX, "y = Transpose<perm = [0]>(x)"), ["all 2 axes"]),
    (model(MATRIX, "y = Slice(x, one, one, one, zero)", one=[1], zero=[0]), ["must not be 0"]),
    (model(MATRIX, "y, z = Split(x, parts)", parts=[1, 2]), ["add up"]),
    (model(MATRIX, "t = Transpose(x) y = Concat<axis = 0>(x, t)"), ["must have the shape"]),
    (model(MATRIX, "y = Pad(x, pads)", pads=[-2, 0, -1, 0]), ["cropped by more"]),
    (model(MATRIX, "y = Pad(x, pads)", pads=[2**63 - 1, 0, 2**63 - 1, 0]), ["too large"]),
    (model(MATRIX, "y = Gather(x, at)", at=[0, -3]), ["index -3"]),
    (model(MATRIX, "y = GatherND(x, at)", at=[0, 0, 0]), ["at most 2"]),
    (model(MATRIX, "y, z = TopK(x, k)", k=[4]), ["K must be"]),
    (model("", "y = Range(one, one, zero)", one=1, zero=0), ["must not be 0"]),
    (model(MATRIX, "y = SequenceConstruct(x)"), ["sequence outputs"]),
    (model(MATRIX, "s = SequenceConstruct(x) y = SequenceAt(s, one)", one=1), ["outside the sequence"]),
    (model(f"{MATRIX}, bool c", f"y = {branch('Neg(x)', 'Shape(x)')}(c)"), ["types must agree"]),
    (model(f"{MATRIX}, bool c", f"y = {branch('Neg(x)', 'ReduceSum<keepdims = 0>(x)')}(c)"), ["--const"]),
    (model(f"{MATRIX}, bool c, int64[1] s", f"y = {branch('Neg(x)', 'Squeeze(x, s)')}(c)"), ["--const s="]),
    (model(f"{MATRIX}, int64 m", f"y = {GROWING_LOOP}(m, , x)"), ["--max y=", "--const m="]),
    (model(f"{MATRIX}, int64 m", f"z, y = {SCANNING_LOOP}(m, , x)"), ["--max y="]),
    (model(MATRIX, f"y = {loop('next = Neg(value)')}(m, , x)", m=2**63 - 1), ["never ends"]),
    (model("float[1, 2, 3] x", "y = GRU(x, w, w)", w=floats(1, 8, 3)), ["W must have the shape [1, 9, 3]"]),
    (stump(nodes_truenodeids=[0, 0, 0]), ["cycle"]),
    (stump(nodes_falsenodeids=[7, 0, 0]), ["tree 0 has no node 7"]),
    (stump(nodes_featureids=[2, 0, 0]), ["index 2"]),
    (stump(target_ids=[0, 1]), ["target 1"]),
    (stump(nodes_treeids=[0, 0]), ["'nodes_treeids' has 2 entries"]),
]


@pytest.mark.parametrize(("made", "fragments"), REFUSED, ids=[fragments[0] for _, fragments in REFUSED])
def test_a_refusal_names_its_cause(tmp_path, made, fragments):
    message = refusal("inspect", save(made, tmp_path / "model.onnx"))
    assert [fragment for fragment in fragments if fragment not in message] == [], message


WINDOW = model("float[4] x, int64[1] at", "end = Add(at, two) y = Slice(x, at, end)", two=[2])
HALF_BROKEN = model(f"{MATRIX}, bool c", f"y = {branch('Neg(x)', 'MatMul(x, x)')}(c)")
FAILING_CALLS = [
    (model("float[n] x, int64[1] at", "y = Gather(x, at)"), {"x": floats(3), "at": [3]}),
    (model("float[n] x, int64[1] at", "y = Gather(x, at)"), {"x": floats(0), "at": [0]}),
    (model("float[n] x", "y = Gather(x, at)", at=[1, 3]), {"x": floats(3)}),
    (model("float[2] x, int64[2] at", "y = ScatterElements(x, at, x)"), {"x": floats(2), "at": [0, -3]}),
    (model("float[4] x, int64[1] s", "y = Reshape(x, s)"), {"x": floats(4), "s": [3]}),
    (HALF_BROKEN, {"x": floats(2, 3), "c": False}),
]


@pytest.mark.parametrize(("made", "feeds"), FAILING_CALLS)
def test_a_call_fails_rather_than_guess(tmp_path, made, feeds):
    inspect(save(made, tmp_path / "accepted.onnx"))
    assert call(tmp_path, made, **feeds).verdict == Verdict.REFUSED


@pytest.mark.parametrize(("at", "wanted"), [(1, [1, 2]), (3, [3]), (-2, []), (-4, [0, 1]), (9, [])])
def test_a_window_clips(tmp_path, at, wanted):
    x = np.arange(4, dtype=np.float32)
    assert call(tmp_path, WINDOW, np.float32(wanted), x=x, at=[at]).verdict == Verdict.PASSED


def test_a_branch_that_cannot_be_lowered_leaves_the_other(tmp_path):
    assert call(tmp_path, HALF_BROKEN, -floats(2, 3), x=floats(2, 3), c=True).verdict == Verdict.PASSED


@pytest.mark.parametrize(("trips", "verdict"), [(2, Verdict.PASSED), (3, Verdict.REFUSED)])
def test_a_loop_may_not_exceed_its_bound(tmp_path, trips, verdict):
    made = model("float[1] x, int64 m", f"z, y = {SCANNING_LOOP}(m, , x)")
    wanted = np.array([[1], [-1], [1]], np.float32)[:trips]
    assert call(tmp_path, made, wanted, ["--max", "y=2"], x=floats(1), m=trips).verdict == verdict


def test_nodes_that_no_output_needs_are_skipped(tmp_path):
    made = model("float[2] x", "z = Fancy(x) y = Neg(x)")
    assert call(tmp_path, made, -floats(2), x=floats(2)).verdict == Verdict.PASSED


@pytest.mark.parametrize(
    ("declared", "values", "order"),
    [
        ("float[5] x", np.array([0.0, np.nan, -np.inf, -0.0, 1e-45], np.float32), [1, 4, 0, 3, 2]),
        ("uint64[5] x", np.array([1, 2**63, 0, 2**64 - 1, 2**63 + 1], np.uint64), [3, 4, 1, 0, 2]),
    ],
)
def test_top_k_orders_every_value(tmp_path, declared, values, order):
    assert (
        call(tmp_path, model(declared, "z, y = TopK(x, k)", k=[5]), order, x=values).verdict == Verdict.PASSED
    )


def test_thousands_of_parts_concatenate(tmp_path):
    made = model("float[n] x, float[1] z", f"y = Concat<axis = 0>({', '.join(['x, z'] * 1500)})")
    wanted = np.tile(np.array([1, 1, 0], np.float32), 1500)
    assert call(tmp_path, made, wanted, x=floats(2), z=0 * floats(1)).verdict == Verdict.PASSED


LAST_HALF = """first = Gather(x, zero) both = Concat<axis = 0>(x, x) all = Add(both, first)
    n = Shape(x) start = Sub(n, one) stop = Add(start, n) y = Slice(all, start, stop)"""
ROLL = "a = Slice(x, two, end) b = Slice(x, zero, two) y = Concat<axis = 0>(a, b)"


@pytest.mark.parametrize(
    ("made", "shape"),
    [
        (model("float[n] x", "y = Slice(x, zero, end)", zero=[0], end=[2**31 - 1]), ["n"]),
        (model("float[n] x", ROLL, zero=[0], two=[2], end=[2**63 - 1]), ["n"]),
        (model("float[n] x", "a = Slice(x, zero, one) y = Sub(x, a)", zero=[0], one=[1]), ["n"]),
        (model("float[n, 6] x", "y = Reshape(x, s)", s=[-1, 2, 3]), ["n", 2, 3]),
        (model("float[n] x", LAST_HALF, zero=0, one=[1]), ["n"]),
    ],
)
def test_sizes_stay_simple(tmp_path, made, shape):
    assert inspect(save(made, tmp_path / "model.onnx"))["outputs"][0]["shape"] == shape
