"""One binary for many processors, other systems, and what a reviewer looks for in a header."""

import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.differential.harness import onnxruntime_session
from tests.differential.sample import Sample
from tests.support import program, toolchain
from tests.support.toolchain import ARM_COMPILER, ARM_EMULATOR, STRICT, shell

MINGW = "x86_64-w64-mingw32-g++-posix"
WINE = Path("/usr/lib/wine/wine64")
ROWS, DEPTH, COLUMNS = 9, 32, 24
MAIN = f"""
#if defined(_WIN32)
#include <windows.h>
#endif
#include "net.cpp"
int main() {{
  float x[{ROWS * DEPTH}], y[{ROWS * COLUMNS}];
  for (int at = 0; at < {ROWS * DEPTH}; ++at) x[at] = static_cast<float>(at % 17) / 8;
  net_session* session = nullptr;
  if (net_create_with(NET_CPU, "threads=2", &session) != 0 || net_run(session, x, y) != 0) return 1;
  net_destroy(session);
  std::printf("%s", net::Session::isa());
  for (const float value : y) std::printf(" %.9g", value);
}}
"""


def quantized_model(rows, depth, columns):
    sample = Sample(np.random.default_rng(0))
    steps = sample.constant(0.125), sample.constant(3, np.uint8)
    x = sample.node(
        "DequantizeLinear", sample.node("QuantizeLinear", sample.input([rows, depth]), *steps), *steps
    )
    weights = sample.constant(sample.array([depth, columns], np.int8, -70, 70))
    y = sample.node("MatMul", x, sample.node("DequantizeLinear", weights, sample.constant(2.0**-7)))
    sample.output(sample.node("Softmax", y))
    model = sample.model()
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    return model


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    toolchain.require_x86()
    folder = tmp_path_factory.mktemp("platforms")
    program.save(quantized_model(ROWS, DEPTH, COLUMNS), folder / "net.onnx")
    program.run("net.onnx", "-o", "net.hxx", "--c-api", "--isa", "avx2,avx512,dotprod", cwd=folder)
    (folder / "main.cpp").write_text(MAIN)
    return folder


def compiled(folder, name, *command):
    shell(*command, "-std=c++17", "main.cpp", "-o", name, cwd=folder)
    return folder / name


def level_that_ran(folder, *command, **options):
    level, *values = shell(*command, **options).stdout.split()
    x = np.float32(np.arange(ROWS * DEPTH) % 17 / 8).reshape(ROWS, DEPTH)
    session = onnxruntime_session(folder / "net.onnx")
    (wanted,) = session.run(None, {session.get_inputs()[0].name: x})
    np.testing.assert_allclose(np.float32(values), wanted.ravel(), rtol=1e-5)
    return level


def best_level():
    flags = {"avx512_vnni": "avx512_vnni", "avx512": "avx512vl", "avx_vnni": "avx_vnni", "avx2": "avx2"}
    return next((level for level, flag in flags.items() if toolchain.processor_has(flag)), "default")


@pytest.mark.parametrize(
    "command",
    [
        ["g++", *STRICT],
        ["clang++", "-O1", *STRICT],
        ["nvcc", "-x", "cu", "-arch=sm_87", *toolchain.NVCC_STRICT],
    ],
    ids=lambda command: command[0],
)
def test_one_binary_takes_the_best_level_of_each_processor(folder, command):
    toolchain.require_tools(command[0], "qemu-x86_64")
    binary = compiled(folder, command[0], *command)
    assert level_that_ran(folder, binary) == best_level()
    for processor, level in [("qemu64", "default"), ("SandyBridge", "default"), ("Haswell", "avx2")]:
        assert level_that_ran(folder, "qemu-x86_64", "-cpu", processor, binary) == level


def test_arms_dot_product_is_taken_where_it_exists(folder):
    toolchain.require_tools(ARM_COMPILER, ARM_EMULATOR[0])
    binary = compiled(folder, "arm", ARM_COMPILER, "-O1", *STRICT)
    for processor, level in [("cortex-a53", "default"), ("cortex-a76", "dotprod")]:
        assert level_that_ran(folder, *ARM_EMULATOR, "-cpu", processor, binary) == level


def test_an_unknown_level_is_refused(folder):
    assert "--isa takes avx2" in program.refusal(
        folder / "net.onnx", "-o", folder / "other.hxx", "--isa", "sse9"
    )


def test_mingws_program_runs_under_wine(folder):
    toolchain.require_tools(MINGW, str(WINE))
    binary = compiled(folder, "net.exe", MINGW, "-O1", "-static", *STRICT)
    environment = {"WINEPREFIX": str(folder / "wine"), "WINEDEBUG": "-all"}
    assert level_that_ran(folder, WINE, binary, environment=environment) == best_level()


@pytest.mark.parametrize("target", ["x86_64-windows-gnu", "aarch64-macos"])
def test_clang_compiles_it_for_other_systems(folder, target, monkeypatch):
    """Zig's wheel is a Clang with those systems' headers."""
    pytest.importorskip("ziglang")
    monkeypatch.setenv("ZIG_GLOBAL_CACHE_DIR", str(folder / "zig"))
    command = [sys.executable, "-m", "ziglang", "c++", "-target", target, "-O1", "-c", *STRICT]
    assert b"net_create_with" in compiled(folder, f"{target}.o", *command).read_bytes()


def test_msvc_is_told_about_clang_cl(folder):
    command = ["g++", "-std=c++17", "-D_MSC_VER=1940", "-E", "-o", "/dev/null", "main.cpp"]
    [message] = [
        line for line in shell(*command, cwd=folder, status=1).stderr.splitlines() if "error:" in line
    ]
    assert "clang-cl" in message


def test_each_file_opens_with_its_licence(folder):
    for name in ("net.hxx", "net.h", "net.cpp"):
        assert "SPDX-License-Identifier: Apache-2.0" in (folder / name).read_text().partition("\n")[0]


def test_a_debug_build_has_optimized_kernels(folder):
    def bytes_of_products(*flags):
        made = compiled(folder, "debug.o", "g++", "-c", "-march=x86-64-v4", *flags)
        lines = shell("nm", "-C", "-S", "--defined-only", made).stdout.splitlines()
        return sum(int(line.split()[1], 16) for line in lines if "blocks::strip<" in line)

    assert 0 < bytes_of_products() < bytes_of_products("-DONNX2CPP_UNOPTIMIZED") / 2


def test_a_cpu_build_holds_quantized_weights_once(tmp_path):
    model = program.save(quantized_model(2, 1024, 1024), tmp_path / "large.onnx")
    program.run("build", model, "-o", tmp_path / "liblarge.so")
    assert (tmp_path / "liblarge.so").stat().st_size < 1.2 * model.stat().st_size + 100_000
