"""Weight files, BLAS and threads, on a network that is large enough for each to matter."""

import numpy as np
import pytest

from tests.header.driver import Driver, ModelError, blank
from tests.header.networks import Network
from tests.support import program
from tests.support.toolchain import STRICT, needed_libraries, shell

NETWORK = Network.random([200, 384, 50])
VARIANTS = {
    "automatic": [],
    "builtin": ["--gemm", "builtin"],
    "library": ["--gemm", "library"],
    "external": ["--weights", "external.weights"],
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("options")
    program.save(NETWORK.model(), folder / "model.onnx")
    for name, options in VARIANTS.items():
        program.run("model.onnx", "-o", f"{name}.hxx", *options, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def driver(folder):
    flags = ["-O1", "-march=native", *STRICT, "-fopenmp", "-DONNX2CPP_USE_CBLAS", "-lopenblas"]
    return Driver(folder, [folder / f"{name}.hxx" for name in VARIANTS], "g++", flags)


def check(driver, name, count, **options):
    x = np.random.default_rng(count).normal(size=(count, NETWORK.inputs)).astype(np.float32)
    (y,) = driver.run(name, [count], [x], [blank((count, NETWORK.outputs))], **options)
    np.testing.assert_allclose(y, NETWORK(x), rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("name", ["automatic", "builtin", "library"])
@pytest.mark.parametrize("count", [0, 1, 13, 1001])
def test_every_choice_of_gemm_gives_the_same_results(driver, name, count):
    check(driver, name, count)


@pytest.mark.parametrize("name, calls_blas", [("automatic", False), ("builtin", False), ("library", True)])
def test_only_gemm_library_has_something_to_link(folder, name, calls_blas):
    source = folder / f"{name}_user.cpp"
    source.write_text(
        f'#include "{name}.hxx"\nvoid use(float* data) {{ {name}::Session().run(9, data, data + 1800); }}\n'
    )
    macro = ["-DONNX2CPP_USE_CBLAS"] if name == "builtin" else []
    library = source.with_suffix(".so")
    shell(
        "g++",
        "-std=c++17",
        *macro,
        "-shared",
        "-fPIC",
        source,
        "-Wl,--as-needed",
        "-lopenblas",
        "-o",
        library,
    )
    assert ("libopenblas" in needed_libraries(library)) == calls_blas


@pytest.mark.parametrize("count", [1, 2, 1001])
@pytest.mark.parametrize("threads", [2, 5])
def test_threads_change_no_result(driver, count, threads):
    check(driver, "builtin", count, threads=threads)


def test_only_a_session_with_threads_starts_any(driver, monkeypatch):
    monkeypatch.setenv("OMP_DISPLAY_AFFINITY", "true")
    monkeypatch.setenv("OMP_AFFINITY_FORMAT", "team of %N")
    check(driver, "builtin", 1001)
    assert "team of" not in driver.messages.replace("team of 1\n", "")
    check(driver, "builtin", 1001, threads=3)
    assert "team of 3" in driver.messages


def test_the_weights_file_is_found_by_its_name_or_by_the_option(driver, folder, tmp_path):
    assert (folder / "external.hxx").stat().st_size < (
        folder / "automatic.hxx"
    ).stat().st_size - 4 * 200 * 384
    check(driver, "external", 13, cwd=folder)
    check(driver, "external", 13, cwd=tmp_path, weights=folder / "external.weights")
    assert driver.allocations == 0


DAMAGE = {
    "missing": None,
    "empty": lambda data: b"",
    "cut short": lambda data: data[:-1],
    "too long": lambda data: data + b"\0",
    "one bit changed": lambda data: data[:9999] + bytes([data[9999] ^ 1]) + data[10000:],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_any_other_weights_file_is_refused_by_name(driver, folder, tmp_path, damage):
    if DAMAGE[damage]:
        (tmp_path / "other.weights").write_bytes(DAMAGE[damage]((folder / "external.weights").read_bytes()))
    with pytest.raises(ModelError, match=r"other\.weights"):
        check(driver, "external", 1, weights=tmp_path / "other.weights")


def test_the_same_model_and_options_give_the_same_bytes(folder, tmp_path):
    program.save(NETWORK.model(), tmp_path / "renamed.onnx")
    program.run(
        tmp_path / "renamed.onnx", "-o", tmp_path / "automatic.hxx", environment={"MALLOC_PERTURB_": "77"}
    )
    assert (tmp_path / "automatic.hxx").read_bytes() == (folder / "automatic.hxx").read_bytes()
