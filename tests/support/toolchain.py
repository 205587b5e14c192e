"""Compilers and other tools, as users of the generated code run them."""

import os
import platform
import shutil
import subprocess
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
EXAMPLE_MODEL = REPOSITORY / "examples/demapper/demapper.onnx"
ALLOCATION_COUNTER = REPOSITORY / "tests/support/allocations.c"
RUNTIME_LIBRARIES = {"libc", "libm", "libgcc_s", "libstdc++", "ld-linux-x86-64", "ld-linux-aarch64"}
STRICT = ["-Wall", "-Wextra", "-Werror"]
NVCC_STRICT = ["-Werror=all-warnings", "-Xcompiler=-Wall,-Wextra,-Werror"]
ARM_COMPILER = "aarch64-linux-gnu-g++"
ARM_EMULATOR = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]


def shell(*command, status=0, environment=None, **options):
    """Runs a command, and requires its exit status. The result has `stdout` and `stderr`."""
    done = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        env=os.environ | (environment or {}),
        timeout=900,
        **options,
    )
    assert done.returncode == status, f"{' '.join(done.args)}\n{done.stdout[-6000:]}{done.stderr[-6000:]}"
    return done


def require_tools(*names):
    for name in names:
        if not shutil.which(name):
            pytest.skip(f"there is no {name}")


def require_x86():
    if platform.machine() != "x86_64":
        pytest.skip("this is no x86-64 machine")


def thread_sanitizer_launcher():
    """It can't map its shadow where addresses are randomized as widely as recent kernels do."""
    fixed = ["setarch", "-R"]
    return fixed if subprocess.run([*fixed, "true"], capture_output=True).returncode == 0 else []


def processor_has(feature):
    return feature in Path("/proc/cpuinfo").read_text().split()


def has_gpu():
    """And a compiler for it."""
    if not (shutil.which(os.environ.get("CUDACXX", "nvcc")) and shutil.which("nvidia-smi")):
        return False
    return subprocess.run(["nvidia-smi", "-L"], capture_output=True).stdout.startswith(b"GPU")


NEEDS_GPU = pytest.mark.skipif(not has_gpu(), reason="needs nvcc and a GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=NEEDS_GPU)]


def public_model(name):
    if not os.environ.get("ONNX2CPP_TEST_MODELS"):
        pytest.skip("ONNX2CPP_TEST_MODELS is not set")
    return Path(os.environ["ONNX2CPP_TEST_MODELS"]).resolve() / name / "model.onnx"


def exported_names(library):
    return {line.split()[-1] for line in shell("nm", "-D", "--defined-only", library).stdout.splitlines()}


def needed_libraries(binary):
    """Without their versions: libc, libm."""
    lines = shell("readelf", "-d", binary).stdout.splitlines()
    return {line.split("[")[1].split(".so")[0] for line in lines if "(NEEDED)" in line}
