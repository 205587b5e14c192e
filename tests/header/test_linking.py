"""Headers as parts of larger programs: across files, compilers, flags and shared libraries."""

import ctypes
import re

import numpy as np
import pytest

from tests.header.networks import Network
from tests.support import program, toolchain
from tests.support.toolchain import EXAMPLE_MODEL, REPOSITORY, STRICT, shell

NETWORK = Network.random([2, 16, 4])

MAKER = """
#include "net.hxx"
net::Session make(const float* x, float* y) {
  net::Session session;
  session.reserve(40);
  session.run(20, x, y);
  return session;
}
"""
USER = """
#include <cstdio>
#include "net.hxx"
net::Session make(const float* x, float* y);
int main(int argc, char**) {
  float x[80], y[160];
  for (int index = 0; index < 80; ++index) x[index] = index / 16.0F - 2;
  net::Session session = argc > 1 ? net::Session() : make(x, y);
  if (argc > 1) session.run(20, x, y);
  session.run(20, x + 40, y + 80);
  for (const float value : y) std::printf("%.9g ", value);
}
"""
LIBRARY = """
#include "net.hxx"
extern "C" void compute(const float* x, float* y) { net::Session().run(1, x, y); }
"""


def write(folder, name, text):
    (folder / name).write_text(text)
    return folder / name


def generate(folder, model, name="net"):
    folder.mkdir(exist_ok=True)
    program.run(program.save(model, folder / "model.onnx"), "-o", folder / f"{name}.hxx")


def check_printed(*command):
    x = np.arange(80).reshape(40, 2) / 16 - 2
    np.testing.assert_allclose(np.float64(shell(*command).stdout.split()), NETWORK(x).ravel(), atol=1e-5)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Has the header, and a file that uses it without optimization or AVX: nothing there is inlined."""
    toolchain.require_x86()
    folder = tmp_path_factory.mktemp("linking")
    generate(folder, NETWORK.model())
    write(folder, "maker.cpp", MAKER)
    shell("g++", "-std=c++17", "-march=x86-64", "-c", write(folder, "user.cpp", USER), cwd=folder)
    return folder


@pytest.mark.parametrize(
    "compiler",
    [
        "g++ -std=c++20 -march=native",
        "clang++ -std=c++17 -march=native -ffast-math",
        "nvcc -std=c++17 -x cu -Xcompiler=-march=native",
    ],
)
def test_a_session_crosses_files_of_different_compilers_and_flags(folder, compiler):
    tool = compiler.split()[0]
    toolchain.require_tools(tool)
    shell(*compiler.split(), "-c", "maker.cpp", cwd=folder)
    linker = ["nvcc"] if tool == "nvcc" else ["g++"]
    for objects in (["maker.o", "user.o"], ["user.o", "maker.o"]):
        shell(*linker, *objects, "-o", "mixed", cwd=folder)
        check_printed(folder / "mixed")


def test_a_file_never_runs_the_code_of_a_wider_instruction_set(folder):
    toolchain.require_tools("qemu-x86_64")
    shell("g++", "-std=c++17", "-march=x86-64-v4", "-c", "maker.cpp", cwd=folder)
    shell("g++", "maker.o", "user.o", "-o", "mixed", cwd=folder)
    check_printed("qemu-x86_64", "-cpu", "Nehalem", folder / "mixed", "alone")


def test_libraries_of_one_name_keep_their_own_weights(tmp_path):
    other = Network([(-weights, bias) for weights, bias in NETWORK.layers])
    x = np.float32([[0.5, -1]])
    for name, network in (("first", NETWORK), ("second", other)):
        generate(tmp_path / name, network.model())
        library = tmp_path / name / "library.so"
        shell(
            "g++",
            "-std=c++17",
            "-shared",
            "-fPIC",
            write(tmp_path / name, "library.cpp", LIBRARY),
            "-o",
            library,
        )
        y = np.zeros((1, 4), np.float32)
        ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL).compute(x.ctypes, y.ctypes)
        np.testing.assert_allclose(y, network(x), atol=1e-5)


def test_the_typed_calls_build_into_a_small_program_with_nothing_to_link(tmp_path):
    program.run(EXAMPLE_MODEL, "-o", tmp_path / "demapper.hxx")
    source = REPOSITORY / "tests/header/typed_calls.cpp"
    shell("g++", "-std=c++17", "-O2", "-s", *STRICT, "-Wpedantic", "-I.", source, "-o", "typed", cwd=tmp_path)
    assert re.fullmatch(r"0110 0 2048 256 [0-9a-f]{16}\n", shell(tmp_path / "typed").stdout)
    assert (tmp_path / "typed").stat().st_size < 100_000
    assert toolchain.needed_libraries(tmp_path / "typed") <= toolchain.RUNTIME_LIBRARIES


def test_infer_gives_several_outputs_as_a_tuple_at_their_true_sizes(tmp_path):
    generate(
        tmp_path,
        """g (float[n] x) => (int64[1,m] places, bool[n] signs) {
          places = NonZero(x)
          signs = Cast<to = 9>(x)
        }""",
    )
    source = """
        #include <cstdio>
        #include "net.hxx"
        int main() {
          const float x[] = {0, 3, 0, -1};
          const auto [places, signs] = net::Session().infer(4, x);
          for (const std::int64_t place : places) std::printf("%d ", static_cast<int>(place));
          for (const bool sign : signs) std::printf("%d", sign);
        }"""
    shell("g++", "-std=c++17", *STRICT, write(tmp_path, "main.cpp", source), "-o", tmp_path / "main")
    assert shell(tmp_path / "main").stdout == "1 3 0101"


@pytest.mark.parametrize("compiler", ["g++", "nvcc -x cu"])
def test_the_programs_own_names_meet_none_of_the_headers(tmp_path, compiler):
    toolchain.require_tools(compiler.split()[0])
    model = "g (float[n, 8] x, float[8, 40] w) => (y) { p = MatMul(x, w) y = Softmax(p) }"
    program.run(program.save(model, tmp_path / "m.onnx"), "-o", tmp_path / "net.hxx")
    names = "struct Frame {}; struct MatMul; enum Storage {}; int at, multiply; namespace simd {}"
    (tmp_path / "user.cpp").write_text(
        f'{names}\n#include "net.hxx"\nusing namespace net;\nSession s;\nFrame f;\n'
    )
    shell(*compiler.split(), "-std=c++17", "-c", "user.cpp", cwd=tmp_path)
