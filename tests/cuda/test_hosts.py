"""What the GPU's host code does about other libraries, other GPUs and old toolkits. No GPU is needed."""

import ctypes
import shutil

from tests.support import program
from tests.support.toolchain import REPOSITORY, STRICT, require_tools, shell

RESIDENT = """
#include "runtime/cuda/resident_budget.hpp"
using namespace onnx2cpp_runtime::cuda;
extern "C" int reside(int blocks) {
  static Mailbox mailboxes[8];
  static ResidentShare share(0, resident_budget(16), mailboxes, 8);
  return share.renew(1, 1, blocks);
}
"""
NEGATION = "g (float[2] x) => (y) { y = Neg(x) }"


def test_libraries_that_export_nothing_share_one_budget(tmp_path):
    (tmp_path / "resident.cpp").write_text(RESIDENT)
    (tmp_path / "exports.map").write_text("{ global: reside; local: *; };")
    flags = ["-std=c++17", *STRICT, f"-I{REPOSITORY}", "-shared", "-fPIC", "-Wl,--version-script=exports.map"]
    shell("g++", *flags, "resident.cpp", "-o", "first.so", cwd=tmp_path)
    shutil.copy(tmp_path / "first.so", tmp_path / "second.so")
    first, second = (ctypes.CDLL(str(tmp_path / name)) for name in ("first.so", "second.so"))
    assert [first.reside(6), second.reside(6)] == [6, 2]


def test_a_session_on_another_gpu_touches_only_that_one(tmp_path):
    require_tools("nvcc")
    here = REPOSITORY / "tests/cuda"
    shell(
        "cc",
        "-shared",
        "-fPIC",
        "-Wl,-soname,libcuda.so.1",
        here / "three_gpus.c",
        "-o",
        tmp_path / "libcuda.so.1",
    )
    flags = ["-std=c++17", f"-I{REPOSITORY}", "--cudart=none", f"-L{tmp_path}", "-l:libcuda.so.1"]
    shell("nvcc", "-x", "c++", here / "other_gpu.cu", *flags, "-o", tmp_path / "other_gpu")
    assert shell(
        tmp_path / "other_gpu", environment={"LD_LIBRARY_PATH": str(tmp_path)}
    ).stdout.splitlines() == [
        "inside: 1",
        "after: 0",
        "CUDA failed to select GPU 2: busy",
        "a destructor stays out: 1",
        "after: 0",
        "contexts: 0 1 0",
    ]


def test_an_old_toolkit_gets_one_message(tmp_path):
    require_tools("nvcc")
    program.run(program.save(NEGATION, tmp_path / "m.onnx"), "-o", tmp_path / "m.hxx")
    (tmp_path / "a.cu").write_text('#undef CUDART_VERSION\n#define CUDART_VERSION 11040\n#include "m.hxx"\n')
    errors = shell("nvcc", "-std=c++17", "-c", "a.cu", cwd=tmp_path, status=1).stderr
    assert errors.count("error:") == 1 and "needs CUDA 11.8 or newer" in errors


def test_the_command_line_refuses_an_old_toolkit(tmp_path):
    nvcc = tmp_path / "nvcc"
    nvcc.write_text("#!/bin/sh\necho 'Cuda compilation tools, release 11.4, V11.4.315'\n")
    nvcc.chmod(0o755)
    arguments = ["verify", program.save(NEGATION, tmp_path / "m.onnx"), "--device", "cuda"]
    assert "11.8 or newer, and" in program.refusal(*arguments, environment={"CUDACXX": str(nvcc)})
