"""--state against ONNX Runtime, which is fed its own outputs."""

import pickle

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.differential.harness import onnxruntime_session
from tests.support import program
from tests.support.toolchain import DEVICES, public_model

RNG = np.random.default_rng(0)

# Two layers of keys. A call appends to both, and each query attends to all so far.
GROWING = """g (float[2, B, 2, P, 4] past, float[B, 2, T, 4] x) => (present, y)
  <int64 zero = {0}, int64 one = {1}, int64[1] front = {0}> {
  past_0 = Gather(past, zero)
  keys_0 = Concat<axis = 2>(past_0, x)
  turned = Transpose<perm = [0, 1, 3, 2]>(keys_0)
  scores = MatMul(x, turned)
  shares = Softmax(scores)
  mixed = MatMul(shares, keys_0)
  past_1 = Gather(past, one)
  keys_1 = Concat<axis = 2>(past_1, mixed)
  y = ReduceMax<axes = [2]>(keys_1)
  first = Unsqueeze(keys_0, front)
  second = Unsqueeze(keys_1, front)
  present = Concat<axis = 0>(%s)
}"""
SCATTERED = """g (float[T, 3] x, float[8, 3] past, int64[T, 1] place) => (y, present) {
  before = ReduceMax(past)
  middle = ScatterND(past, place, x)
  total = ReduceL1(middle)
  present = ScatterND<reduction = "add">(middle, place, x)
  after = ReduceL2(present)
  %s
}"""
WINDOW = """g (float[T] x, float[P] past) => (y, present) <int64[1] start = {-5}, int64[1] end = {1000}> {
  all = Concat<axis = 0>(past, x)
  present = Slice(all, start, end)
  y = ReduceSum(all)
}"""
LAST_CHUNK = """g (float[T] x, float[P] past) => (y, present) {
  all = Concat<axis = 0>(past, x)
  present = Neg(x)
  y = ReduceSum(all)
}"""


def floats(*shape):
    return np.float32(RNG.normal(size=shape))


def attention_feed(length):
    return {"x": floats(3, 2, length, 4)}


def scatter_feed(length):
    return {"x": floats(length, 3), "place": RNG.permutation(8)[:length, None]}


def chunk_feed(length):
    return {"x": floats(length)}


# The graph, its inputs for a length, the first state's shape, and how the header updates the state.
MODELS = {
    "appended": (GROWING % "first, second", attention_feed, (2, 3, 2, 0, 4), "appended"),
    "layers change places": (GROWING % "second, first", attention_feed, (2, 3, 2, 0, 4), "anew"),
    "scattered": (SCATTERED % "y = Sum(before, total, after)", scatter_feed, (8, 3), "in_place"),
    "old values read late": (SCATTERED % "y = Sub(present, past)", scatter_feed, (8, 3), "anew"),
    "window": (WINDOW, chunk_feed, (0,), "anew"),
    "last chunk": (LAST_CHUNK, chunk_feed, (2,), "anew"),
}


@pytest.fixture(scope="module")
def onnx2cpp(tmp_path_factory):
    return program.package(tmp_path_factory.mktemp("cache"))


def parse(graph):
    model = program.parse(graph, '"" : 17')
    for output in model.graph.output:
        output.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    return model


def check_stream(compiled, reference, feeds, state, names, tolerance=1e-5):
    """Gives ONNX Runtime's state after the last frame."""
    for feed in feeds:
        outputs = dict(
            zip((output.name for output in reference.get_outputs()), reference.run(None, feed | state))
        )
        state = {name: outputs[output] for name, output in names.items()}
        for port, got in zip(compiled.outputs, compiled(**feed), strict=True):
            np.testing.assert_allclose(got, outputs[port.name], rtol=1e-4, atol=tolerance, strict=True)
    for name, got in compiled.read_state().items():
        np.testing.assert_allclose(got, state[name], rtol=1e-3, atol=10 * tolerance, strict=True)
    return state


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", MODELS)
def test_a_stream_can_be_followed_restored_and_reset(name, device, onnx2cpp, tmp_path):
    graph, feed_of, first_shape, update = MODELS[name]
    model, names = parse(graph), {"past": "present"}
    program.run(program.save(model, tmp_path / "m.onnx"), "-o", tmp_path / "m.hxx", "--state", "past=present")
    assert f"StateUpdate::{update}, " in (tmp_path / "m.hxx").read_text()
    compiled, reference = (
        onnx2cpp.compile(model, device, state=names),
        onnxruntime_session(model.SerializeToString()),
    )
    assert [port.name for port in compiled.outputs] == ["y"]

    def follow(state, lengths):
        return check_stream(compiled, reference, map(feed_of, lengths), state, names)

    zeros = {"past": np.zeros(first_shape, np.float32)}
    earlier = follow(zeros, [2, 1, 1, 7, 1])
    follow(earlier, [3] * 20)
    compiled.write_state(earlier)
    later = follow(earlier, [1, 2])
    compiled = pickle.loads(pickle.dumps(compiled))
    follow(later, [4])
    compiled.reset()
    follow(zeros, [2, 5])


def test_a_refused_call_leaves_the_state(onnx2cpp):
    compiled = onnx2cpp.compile(parse(MODELS["appended"][0]), state={"past": "present"})
    compiled(floats(3, 2, 2, 4))
    before = compiled.read_state()["past"]
    with pytest.raises(
        onnx2cpp.Error, match=r"'past' has another shape than this call needs; reset\(\) first"
    ):
        compiled(floats(1, 2, 2, 4))
    with pytest.raises(ValueError, match="the state 'past' has the shape"):
        compiled.write_state({"past": floats(3, 3, 2, 2, 4)})
    np.testing.assert_array_equal(compiled.read_state()["past"], before)
    compiled.reset()
    assert compiled(floats(1, 2, 2, 4))[0].shape == (1, 2, 1, 4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("name", "names"),
    [
        ("gtcrn", {f"{kind}_cache": f"{kind}_cache_out" for kind in ("conv", "tra", "inter")}),
        ("silero_vad", {"state": "stateN"}),
    ],
)
def test_public_models_over_1000_frames(name, names, device, onnx2cpp):
    path = public_model(name)
    reference = onnxruntime_session(path)
    given = {
        port.name: numpy_helper.to_array(onnx.load_tensor(path.parent / f"test_data_set_0/input_{number}.pb"))
        for number, port in enumerate(reference.get_inputs())
    }
    zeros = {name: np.zeros_like(given.pop(name)) for name in names}
    signal, like = next(iter(given.items()))
    feeds = (given | {signal: floats(*like.shape) * like.std()} for _ in range(1000))
    check_stream(onnx2cpp.compile(path, device, state=names), reference, feeds, zeros, names, 1e-4)


def test_verify_and_bench_start_from_zeros(tmp_path):
    model = program.save(parse(MODELS["appended"][0]), tmp_path / "m.onnx")
    assert "matches" in program.run("verify", model, "--state", "past=present").stdout
    assert "p50" in program.run("bench", model, "--state", "past = present", "--size", "B=1,T=1").stdout


@pytest.mark.parametrize(
    ("graph", "options", "cause"),
    [
        (WINDOW, ["pst=present"], "no input 'pst'"),
        (WINDOW, ["past=all"], "no output 'all'"),
        (WINDOW, ["past=present", "--state", "x=present"], "names the output 'present' twice"),
        (WINDOW, ["past=present", "--const", "past=1"], "--const and --state both name 'past'"),
        (WINDOW, ["past=present", "--outputs", "all"], "the size of the output 'all' follows the state's"),
        ("g (float[3] s) => (n) { n = Shape(s) }", ["s=n"], "is float32[3], but the output is int64[1]"),
        ("g (float[N] s) => (n) { n = Neg(s) }", ["s=n"], "no other input decides the size of 's'"),
        (
            "g (int64[1, N] s) => (n) <int64[1] z = {0}> { r = Squeeze(s, z) n = NonZero(r) }",
            ["s=n"],
            "depends on data",
        ),
    ],
)
def test_refusals(graph, options, cause, tmp_path):
    model = program.save(graph, tmp_path / "m.onnx")
    assert cause in program.refusal(model, "-o", tmp_path / "m.hxx", "--state", *options)
