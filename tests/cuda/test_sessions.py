"""Compiles the CUDA cases wherever nvcc exists, and runs them wherever a GPU does."""

import ctypes
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import onnx
import pytest

from tests.conformance.runners import GENERATOR
from tests.cuda.layers import write_layers
from tests.cuda.models import GRAPHS, make_model

HERE = Path(__file__).parent
REPOSITORY = HERE.parents[1]
NVCC = shutil.which(os.environ.get("CUDACXX", "nvcc"))
SOURCES = [HERE / "main.cu", *sorted(HERE.glob("*_cases.cu"))]
CASES = [name for source in SOURCES for name in re.findall(r"^GPU_CASE\((\w+)\)", source.read_text(), re.M)]
NO_GPU_STATUS = 77

pytestmark = pytest.mark.skipif(NVCC is None, reason="nvcc is not installed")


def generate(model, header, *options):
    subprocess.run([GENERATOR, model, "-o", header, "--backend", "cuda", "--quiet", *options], check=True)


def build(output, *arguments):
    flags = shlex.split(os.environ.get("CUDAFLAGS", "-arch=sm_80"))
    flags += ["-std=c++17", "-Werror=all-warnings", "-Xcompiler=-Wall,-Wextra,-Werror"]
    subprocess.run(
        [NVCC, *flags, f"-I{REPOSITORY}", f"-I{output.parent}", *arguments, "-o", output], check=True
    )


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cuda")
    demapper = REPOSITORY / "examples/demapper/demapper.onnx"
    if public := os.environ.get("ONNX2CPP_TEST_MODELS"):
        demapper = Path(public) / "demapper/model.onnx"
    write_layers(demapper, folder / "demapper.layers")
    generate(demapper, folder / "demapper.hxx")
    generate(demapper, folder / "demapper_half.hxx", "--precision", "fp16")
    for name in GRAPHS:
        onnx.save(make_model(name), folder / f"{name}.onnx")
        gemm = "library" if name in ("wide", "library_branch") else "auto"
        generate(folder / f"{name}.onnx", folder / f"{name}.hxx", "--gemm", gemm)

    build(folder / "cases", *SOURCES, "-lcublas")
    return folder / "cases"


def run_case(program, name, **environment):
    status = subprocess.run(
        [program, name], cwd=program.parent, env=os.environ | environment, timeout=120
    ).returncode
    if status == NO_GPU_STATUS:
        pytest.skip("there is no GPU")
    assert status == 0


@pytest.mark.parametrize("name", CASES)
def test_case(program, name):
    # A launch that shares a resident kernel's hardware queue might wait for it, however much room there is.
    run_case(program, name, **({"CUDA_DEVICE_MAX_CONNECTIONS": "32"} if name.endswith("gpu_free") else {}))


@pytest.mark.parametrize("setting", ["CUDA_DEVICE_MAX_CONNECTIONS", "CUDA_LAUNCH_BLOCKING"])
def test_resident_models_where_launches_wait_for_each_other(program, setting):
    run_case(program, "eight_threads_call_two_resident_models", **{setting: "1"}, ONNX2CPP_SOAK_CALLS="8000")


def test_shared_libraries_launch_their_own_kernels(program):
    first, second = program.parent / "first.so", program.parent / "second.so"
    build(first, HERE / "library.cu", "--shared", "-Xcompiler=-fPIC")
    shutil.copy(first, second)
    exported = subprocess.run(
        ["nm", "-DC", "--defined-only", first], check=True, capture_output=True, text=True
    )
    assert "look_up" in exported.stdout
    assert not re.search(r"Engine::create|Transfer|gpu_code", exported.stdout)
    results = [ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL).look_up(1) for library in (first, second)]
    if results == [-1, -1]:
        pytest.skip("there is no GPU")
    assert results == [20, 20]
