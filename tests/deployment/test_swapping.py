"""--swappable: one header for any weights, and ONNX Runtime's results with each."""

import pickle

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.conformance.cases import Case
from tests.conformance.runners import Toolchain, failures, run_compiled
from tests.deployment.retraining import retrained
from tests.differential.harness import all_generators, make_cases, onnxruntime_session
from tests.support import program
from tests.support.toolchain import DEVICES, EXAMPLE_MODEL, NEEDS_GPU, public_model

LAYERS = """g (float[N, 16, 12, 12] image) => (float[N, 4] scores) <int64[2] rows = {-1, 64}> {
  first = Conv<pads = [1, 1, 1, 1]>(image, filter_a, bias_a)
  sloped = PRelu(first, slope)
  second = Conv<pads = [1, 1, 1, 1]>(sloped, filter_b, bias_b)
  normal = BatchNormalization(second, scale, shift, mean, variance)
  clipped = Clip(normal, , limit)
  pooled = AveragePool<kernel_shape = [6, 6], strides = [6, 6]>(clipped)
  flat = Reshape(pooled, rows)
  dense = Gemm(flat, matrix, bias_c)
  scores = Mul(dense, temperature)
}"""
SHAPES = {
    **dict.fromkeys(["filter_a", "filter_b"], (16, 16, 3, 3)),
    **dict.fromkeys(["bias_a", "bias_b", "scale", "shift", "mean", "variance"], (16,)),
    **{"slope": (1,), "limit": (), "matrix": (64, 4), "bias_c": (4,), "temperature": ()},
}
RNG = np.random.default_rng(0)
# Values that a compiler could make use of.
VALUES = {
    "zeros": np.zeros,
    "ones": np.ones,
    "random": lambda shape: RNG.uniform(-0.3, 0.3, shape),
    "pruned": lambda shape: RNG.uniform(-0.3, 0.3, shape) * RNG.integers(0, 2, shape),
    "steps": lambda shape: RNG.integers(-7, 8, shape) / 16,
    "large biases": lambda shape: RNG.uniform(-0.3, 0.3, shape) * (1e4 if len(shape) == 1 else 1),
}


@pytest.fixture(scope="module")
def onnx2cpp(tmp_path_factory):
    return program.package(tmp_path_factory.mktemp("cache"))


def layers(values):
    model = program.parse(LAYERS)
    for name, shape in SHAPES.items():
        array = np.asarray(values(shape), np.float32)
        model.graph.initializer.append(
            numpy_helper.from_array(abs(array) + 1 if name == "variance" else array, name)
        )
    return model


def header_of(model, folder, *options):
    source = program.save(model, folder / "retrained.onnx")
    program.run(source, "-o", "net.hxx", "--weights", "net.weights", "--swappable", *options, cwd=folder)
    return (folder / "net.hxx").read_bytes()


def test_no_value_shows_in_the_header(tmp_path):
    assert len({header_of(layers(values), tmp_path) for values in VALUES.values()}) == 1


@pytest.mark.parametrize("device", DEVICES)
def test_a_build_from_zeros_takes_any_weights(onnx2cpp, device):
    compiled = onnx2cpp.compile(layers(np.zeros), device, swappable=True)
    image = np.float32(RNG.normal(size=(2, 16, 12, 12)))
    for name, values in VALUES.items():
        model = layers(values)
        compiled.load_weights(model)
        [expected] = onnxruntime_session(model.SerializeToString()).run(None, {"image": image})
        np.testing.assert_allclose(
            compiled(image)[0], expected, atol=2e-5 * abs(expected).max(), err_msg=name
        )


def test_public_models_keep_their_headers(tmp_path):
    for path in program.public_models():
        model = onnx.load(path)
        assert header_of(model, tmp_path) == header_of(retrained(model), tmp_path), path


@pytest.mark.parametrize("device", DEVICES)
def test_a_requantized_model_matches(onnx2cpp, device):
    path = public_model("keywords_qdq")
    feed = Case("keywords", path.parent).data_sets[0].inputs
    compiled, model = onnx2cpp.compile(path, device, swappable=True), retrained(onnx.load(path))
    [before] = compiled(**feed)
    compiled.load_weights(model)
    [expected] = onnxruntime_session(model.SerializeToString()).run(None, feed)
    assert abs(before - expected).max() > 0.03
    np.testing.assert_allclose(compiled(**feed)[0], expected, atol=0.012)


@pytest.mark.parametrize(
    "toolchain", [Toolchain.cpu(), pytest.param(Toolchain.gpu(), marks=NEEDS_GPU)], ids=["cpu", "gpu"]
)
def test_random_models_are_right(toolchain, tmp_path):
    families = ("cpu_products.", "classical.", "quantiz")
    cases = make_cases([name for name in all_generators() if name.startswith(families)], range(1), tmp_path)
    for number, case in enumerate(cases):
        case.options += ["--swappable", "--weights", f"{number}.weights"]
    assert not failures(run_compiled(cases, tmp_path / "bundle", toolchain))


def test_a_constant_that_decides_structure_cannot_change(onnx2cpp):
    def power(exponent):
        return program.parse(f"g (float[3] x) => (y) <float e = {{{exponent}}}> {{ y = Pow(x, e) }}")

    compiled = onnx2cpp.compile(power(2), swappable=True)
    with pytest.raises(onnx2cpp.Error, match="weights of the model: .* a constant that the header holds"):
        compiled.load_weights(power(3))
    assert compiled([1, 2, 3])[0].tolist() == [1, 4, 9]


def test_the_value_that_replaces_nan_cannot_change(onnx2cpp):
    def guard(value):
        body = "bad = IsNaN(x)  y = Where(bad, v, x)"
        return program.parse(f"g (float[2] x) => (y) <float v = {{{value}}}> {{ {body} }}")

    compiled = onnx2cpp.compile(guard(0), swappable=True)
    with pytest.raises(onnx2cpp.Error, match="a constant that the header holds"):
        compiled.load_weights(guard(3))
    assert compiled([np.nan, 2])[0].tolist() == [0, 2]


def scaled_demapper(factor):
    model = onnx.load(EXAMPLE_MODEL)
    for tensor in model.graph.initializer[-2:]:
        tensor.CopyFrom(
            numpy_helper.from_array(numpy_helper.to_array(tensor) * np.float32(factor), tensor.name)
        )
    return model


@pytest.mark.parametrize("device", DEVICES)
def test_the_weighting_of_demap_follows_the_weights(onnx2cpp, device):
    """A model's own scale doesn't show in weighted LLRs, and one with wrong signs has none."""
    compiled = onnx2cpp.compile(scaled_demapper(-1), device, swappable=True, session={"launch": "resident"})
    arguments = np.int16(RNG.integers(-300, 300, (64, 2))), np.full((64, 2), 160, np.int16)
    results = []
    for factor in (1, 8):
        with pytest.raises(onnx2cpp.Error, match="can't weight.*--flip-bits"):
            compiled.demap(*arguments)
        compiled.load_weights(scaled_demapper(factor))
        results.append((compiled.demap(*arguments), compiled.demap(*arguments, 64 / factor)))
        copied = pickle.loads(pickle.dumps(compiled)) if factor == 8 else None
        compiled.load_weights(scaled_demapper(-1))
    np.testing.assert_array_equal(results[0], results[1])
    np.testing.assert_array_equal(copied.demap(*arguments), results[0][0])
    feed = {"y": np.float32(arguments[0] / 160)}
    np.testing.assert_allclose(
        results[0][1], 64 * onnxruntime_session(EXAMPLE_MODEL).run(None, feed)[0], atol=0.51
    )


def test_swappable_needs_a_file(onnx2cpp, tmp_path):
    assert "needs --weights" in program.refusal(
        EXAMPLE_MODEL, "-o", tmp_path / "a.hxx", "--swappable", status=2
    )
