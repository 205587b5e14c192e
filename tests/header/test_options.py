"""Weight files, BLAS and threads, on a network that is large enough for each to matter."""

import ctypes

import numpy as np
import pytest
from onnx import TensorProto, helper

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
    flags = ["-O1", "-march=native", *STRICT, "-DONNX2CPP_USE_CBLAS", "-lopenblas"]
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


@pytest.mark.parametrize("has_blas", [False, True])
def test_a_large_product_of_two_inputs_goes_to_blas_where_the_macro_says_so(tmp_path, has_blas):
    shapes = {"left": ["n", 512], "right": [512, 520], "y": ["n", 520]}
    ports = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in shapes.items()]
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["left", "right"], ["y"])], "g", ports[:2], ports[2:]
    )
    program.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), tmp_path / "model.onnx"
    )
    program.run("model.onnx", "-o", "product.hxx", cwd=tmp_path)
    source = tmp_path / "user.cpp"
    source.write_text(
        '#include "product.hxx"\n'
        'extern "C" void use(std::size_t n, float* a, float* b, float* y) {\n'
        "  product::Session().run(n, a, b, y);\n}\n"
    )
    library = tmp_path / "user.so"
    flags = ["-DONNX2CPP_USE_CBLAS", "-Wl,--as-needed", "-lopenblas"] if has_blas else []
    shell("g++", "-std=c++17", *STRICT, "-shared", "-fPIC", source, *flags, "-o", library)
    assert ("libopenblas" in needed_libraries(library)) == has_blas

    random = np.random.default_rng(0)
    left, right = (random.normal(size=size).astype(np.float32) for size in [(70, 512), (512, 520)])
    y = blank((70, 520))
    ctypes.CDLL(str(library)).use(ctypes.c_size_t(70), *(array.ctypes for array in (left, right, y)))
    np.testing.assert_allclose(y, left.astype(np.float64) @ right, atol=5e-4)


@pytest.mark.parametrize("count", [1, 2, 1001])
@pytest.mark.parametrize("threads", [2, 5])
def test_threads_change_no_result(driver, count, threads):
    check(driver, "builtin", count, threads=threads)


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
