"""The header's results and guarantees, under each compiler, instruction set and flag that it supports."""

import os
from dataclasses import dataclass

import numpy as np
import pytest

from tests.header.driver import UNTOUCHED, Driver, ModelError, blank
from tests.header.networks import Network, extreme_symbols, to_int16, typical_symbols
from tests.support import program, toolchain
from tests.support.toolchain import ARM_COMPILER, ARM_EMULATOR, STRICT

SIZES = (0, 1, 7, 64, 513, 3276, 45864)
INPUT_SCALE = 0.625

DEMAPPERS = {
    "half_input": Network.random([2, 32, 32, 4], "Relu", np.float16),
    "four_inputs": Network.random([4, 24, 6], "Tanh"),
    "narrow": Network.random([4, 5, 2], "LeakyRelu", np.float16),
    "wide": Network.random([2, 96, 17, 10], "Elu"),
    "padded": Network.random([2, 16, 8], "Sigmoid"),
}
FIXED_POINT = Network.random([3, 8, 5])
OPTIONS = {
    "padded": ["--bits", 6, "--input-scale", INPUT_SCALE],
    "fixed_point": ["--int16", "x:6", "--int16", "y:12"],
}
GRAPHS = {
    "identity": "g (float[n,4] x) => (float[n,4] y) { y = Identity(x) }",
    "roots": "g (float[n,4] x) => (float[n,4] y) { y = Sqrt(x) }",
    "delay_line": """g (float[n,1] x, float[n,8] state) => (float[n,8] next, float[n,1] y)
        <int64[1] zero = {0}, int64[1] one = {1}, int64[1] seven = {7}> {
          kept = Slice(state, zero, seven, one)
          next = Concat<axis = 1>(x, kept)
          y = ReduceSum(state, one)
        }""",
    "lookup": """g (float[a] table, int64[b] places, float[c] offsets) => (float[b] y) {
          found = Gather(table, places)
          y = Add(found, offsets)
        }""",
}
# Compiling is what these tests cost, so only a build that has kernels of its own gets every model.
FEW = ("half_input", "identity", "roots", "lookup")


@dataclass
class Build:
    compiler: str
    flags: str
    has_every_model: bool = False
    needs: str = ""


BUILDS = {
    "sse2": Build("g++", "-O2 -march=x86-64", True, "sse2"),
    "avx2": Build("g++", "-O2 -march=x86-64-v3", True, "avx2"),
    "avx512": Build("g++", "-O2 -march=x86-64-v4", True, "avx512vl"),
    "neon": Build(ARM_COMPILER, "-O2 -march=armv8-a", True),
    "clang": Build("clang++", "-O2 -march=native", True),
    "sanitizers": Build(
        "g++", "-O0 -march=native -fsanitize=address,undefined -fno-sanitize-recover=all", True
    ),
    "fast_math": Build("g++", "-O3 -march=native -ffast-math"),
    "clang_fast_math": Build("clang++", "-O2 -march=native -ffast-math"),
    "no_exceptions": Build("g++", "-O1 -fno-exceptions -fno-rtti"),
    "nvcc": Build("nvcc", "-O2 -x cu -arch=sm_87 -Xcompiler=-march=native"),
}


@pytest.fixture(scope="module")
def headers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("headers")
    models = {
        name: network.model() for name, network in (DEMAPPERS | {"fixed_point": FIXED_POINT}).items()
    } | GRAPHS
    for name, model in models.items():
        path = program.save(model, folder / f"{name}.onnx")
        program.run(path, "-o", folder / f"{name}.hxx", *OPTIONS.get(name, []))
    if os.environ.get("ONNX2CPP_TEST_MODELS"):
        program.run(toolchain.public_model("demapper"), "-o", folder / "kit.hxx")
    return {header.stem: header for header in sorted(folder.glob("*.hxx"))}


@pytest.fixture(scope="module")
def drivers(headers, tmp_path_factory):
    """Gives a build's driver, compiling it at the first request."""
    built = {}

    def driver_of(name):
        build = BUILDS[name]
        emulator = ARM_EMULATOR if build.compiler == ARM_COMPILER else []
        toolchain.require_tools(build.compiler, *emulator[:1])
        if build.needs:
            toolchain.require_x86()
        if name not in built:
            built[name] = None
            chosen = [path for model, path in headers.items() if build.has_every_model or model in FEW]
            warnings = toolchain.NVCC_STRICT if build.compiler == "nvcc" else STRICT
            built[name] = Driver(
                tmp_path_factory.mktemp(name),
                chosen,
                build.compiler,
                build.flags.split() + warnings,
                emulator,
            )
        assert built[name], "the driver didn't compile"
        return built[name]

    return driver_of


@pytest.fixture
def driver(drivers, build):
    if BUILDS[build].needs and not toolchain.processor_has(BUILDS[build].needs):
        pytest.skip(f"this processor has no {BUILDS[build].needs}")
    return drivers(build)


all_builds = pytest.mark.parametrize("build", BUILDS)
full_builds = pytest.mark.parametrize(
    "build", [name for name, build in BUILDS.items() if build.has_every_model]
)


def check_demap(driver, name, network, sizes, bits=None, input_scale=1):
    bits = bits or network.outputs
    for symbols, magnitudes in [*map(typical_symbols, sizes), extreme_symbols()]:
        want = network.demap(symbols, magnitudes, input_scale=input_scale)[:, :bits]
        got = driver.demap(name, symbols, magnitudes, bits)
        np.testing.assert_allclose(got, want, rtol=0, atol=1, err_msg=f"{name}, n = {len(symbols)}")
        assert driver.allocations == 0
        if network.inputs == 2:
            assert not got[(magnitudes <= 0).any(axis=1)].any()


@all_builds
def test_it_compiles_without_warnings(drivers, build):
    drivers(build)


@all_builds
def test_demap_is_within_one_step_of_float64(driver):
    check_demap(driver, "half_input", DEMAPPERS["half_input"], SIZES[:-1])


@full_builds
def test_the_public_demapper_is_within_one_step_of_float64(driver):
    check_demap(driver, "kit", Network.load(toolchain.public_model("demapper")), SIZES)


@full_builds
@pytest.mark.parametrize("name", ["four_inputs", "narrow", "wide"])
def test_demap_takes_any_widths_and_activations(driver, name):
    check_demap(driver, name, DEMAPPERS[name], (1, 7, 513))


@full_builds
def test_bits_and_input_scale(driver):
    check_demap(driver, "padded", DEMAPPERS["padded"], (1, 513), bits=6, input_scale=INPUT_SCALE)


@all_builds
@pytest.mark.parametrize("scale", [128, -128, 384, 1e30])
def test_llrs_round_to_even_and_saturate_exactly(driver, scale):
    values = np.resize(np.arange(-32768, 32768).astype(np.int16), (16385, 4))
    got = driver.demap("identity", values[:, :2], values[:, 2:], 4, scale)
    np.testing.assert_array_equal(got, to_int16(values / 256 * scale))


@all_builds
def test_nan_gives_an_llr_of_zero(driver):
    values = np.resize(np.array([-1, 1024, -32768, 256, -4], np.int16), (37, 4))
    got = driver.demap("roots", values[:, :2], values[:, 2:], 4)
    np.testing.assert_array_equal(got, 16 * np.sqrt(np.maximum(values, 0)))


@all_builds
def test_run_matches_float64_at_every_small_size(driver):
    network = DEMAPPERS["half_input"]
    for count in (0, 1, 2, 3, 5, 8, 15, 17, 33, 100):
        x = np.random.default_rng(count).normal(size=(count, 2)).astype(np.float16)
        (y,) = driver.run("half_input", [count], [x], [blank((count, 4))])
        np.testing.assert_allclose(y, network(x), rtol=1e-5, atol=1e-5)
        assert driver.allocations == 0


@full_builds
def test_int16_inputs_and_outputs(driver):
    x = np.random.default_rng(0).integers(-2000, 2000, (301, 3)).astype(np.int16)
    want = to_int16(FIXED_POINT(x / 2**6) * 2**12)
    assert want.min() == -32767 or want.max() == 32767
    (y,) = driver.run("fixed_point", [len(x)], [x], [blank(want.shape, np.int16)])
    np.testing.assert_allclose(y, want, rtol=0, atol=1)


@full_builds
@pytest.mark.parametrize("count", [1, 50])
def test_an_output_may_be_the_buffer_of_an_input(driver, count):
    x = -np.arange(count, dtype=np.float32).reshape(count, 1)
    state = np.arange(count * 8, dtype=np.float32).reshape(count, 8)
    following, y = driver.run("delay_line", [count], [x, state], [1, 0])
    np.testing.assert_array_equal(following, np.hstack([x, state[:, :7]]))
    np.testing.assert_array_equal(y, state.sum(axis=1, keepdims=True))
    assert driver.allocations == 0


def look_up(driver, places, offsets):
    inputs = [np.float32([10, 20, 30]), np.int64(places), np.float32(offsets)]
    return driver.run("lookup", [len(array) for array in inputs], inputs, [blank(len(places))])[0]


@pytest.mark.parametrize("build", [name for name in BUILDS if name != "no_exceptions"])
def test_bad_sizes_and_indices_throw(driver):
    assert list(look_up(driver, [2, -3], [1])) == [31, 11]
    with pytest.raises(ModelError, match="must broadcast") as thrown:
        look_up(driver, [0, 1], [1, 2, 3])
    assert set(thrown.value.outputs[0].tobytes()) == {UNTOUCHED}
    for place in (3, -4, 2**40):
        with pytest.raises(ModelError, match="range"):
            look_up(driver, [0, place], [1, 2])


@pytest.mark.parametrize("build", ["no_exceptions"])
def test_without_exceptions_an_error_prints_and_aborts(driver):
    with pytest.raises(ChildProcessError, match="status -6: .*range"):
        look_up(driver, [3], [1])
