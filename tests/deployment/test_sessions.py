"""Swapping and state through C++: threads, bad files, and what must compile."""

from pathlib import Path

import pytest

from tests.deployment.stream import stream
from tests.support import program, toolchain
from tests.support.toolchain import ALLOCATION_COUNTER, DEVICES, EXAMPLE_MODEL, REPOSITORY, STRICT, shell

SOURCE = Path(__file__).with_name("session_cases.cpp")
FLAGS = ["-std=c++17", "-O1", "-I.", f"-I{REPOSITORY}"]
OPTIONS = ["--swappable", "--state", "sum=next", "--isa", "avx2", "--c-api"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sessions")
    for gain, name in ((2, "stream"), (3, "other"), (5, "other")):
        model = program.save(stream(gain), folder / "model.onnx")
        program.run(model, "-o", f"{name}.hxx", "--weights", f"{gain}.weights", *OPTIONS, cwd=folder)
    shell("cc", "-c", f"-I{REPOSITORY}", ALLOCATION_COUNTER, "-o", "counter.o", cwd=folder)
    return folder


def cases_for(device, folder):
    if not (folder / device).exists() and device == "cpu":
        shell("g++", *FLAGS, *STRICT, "-pthread", SOURCE, "counter.o", "-o", device, cwd=folder)
    elif not (folder / device).exists():
        shell(
            "nvcc",
            *FLAGS,
            "-arch=sm_80",
            *toolchain.NVCC_STRICT,
            "-x",
            "cu",
            "-c",
            SOURCE,
            "-o",
            "cuda.o",
            cwd=folder,
        )
        shell("nvcc", "-arch=sm_80", "cuda.o", "counter.o", "-o", device, cwd=folder)
    return folder / device


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("case", ["switches_under_calls", "two_halves"])
def test_case(case, device, folder):
    shell(cases_for(device, folder), case, cwd=folder)


def test_the_cases_and_the_c_interface_compile_for_the_gpu(folder):
    toolchain.require_tools("nvcc")
    cases_for("cuda", folder)
    shell("nvcc", *FLAGS, "-arch=sm_80", *toolchain.NVCC_STRICT, "-x", "cu", "-c", "stream.cpp", cwd=folder)


def test_a_swappable_demapper_compiles_for_the_gpu(tmp_path):
    toolchain.require_tools("nvcc")
    program.run(EXAMPLE_MODEL, "-o", "net.hxx", "--weights", "w", "--swappable", "--c-api", cwd=tmp_path)
    shell("nvcc", *FLAGS, "-arch=sm_80", *toolchain.NVCC_STRICT, "-x", "cu", "-c", "net.cpp", cwd=tmp_path)


@pytest.mark.parametrize("compiler", ["clang++", "x86_64-w64-mingw32-g++-posix"])
def test_the_c_interface_compiles_with(compiler, folder):
    toolchain.require_tools(compiler)
    shell(compiler, *FLAGS, *STRICT, "-c", "stream.cpp", cwd=folder)


def test_thread_sanitizer_finds_nothing(folder):
    sanitize = ["-g", "-fsanitize=thread"]
    shell("cc", *sanitize, "-c", f"-I{REPOSITORY}", ALLOCATION_COUNTER, "-o", "idle.o", cwd=folder)
    shell("g++", *FLAGS, *sanitize, "-pthread", SOURCE, "idle.o", "-o", "watched", cwd=folder)
    fixed = toolchain.thread_sanitizer_launcher()
    for case in ("switches_under_calls", "two_halves"):
        assert shell(*fixed, folder / "watched", case, cwd=folder).stderr == ""


@pytest.mark.parametrize("device", DEVICES)
def test_a_bad_file_is_explained_and_changes_nothing(device, folder):
    good, other = (folder / "5.weights").read_bytes(), (folder / "2.weights").read_bytes()
    program.run(EXAMPLE_MODEL, "-o", "foreign.hxx", "--weights", "foreign.weights", "--swappable", cwd=folder)
    half = len(good) // 2
    files = [
        (b"", "cut off"),
        (good[:100], "cut off"),
        (good[:-1], "cut off"),
        (good + b"\0", "damaged"),
        (good[:half] + other[half:], "damaged, or still being written"),
        (good[:half] + bytes(len(good) - half), "damaged, or still being written"),
        (good[:16] + b"9" + good[17:], "another version of the generator: 9"),
        ((folder / "foreign.weights").read_bytes(), "the graph, the options or a constant"),
        ((folder / "model.onnx").read_bytes(), "isn't a weights file"),
    ]
    for number, (contents, _) in enumerate(files):
        (folder / f"bad{number}").write_bytes(contents)
    causes = {f"bad{number}": cause for number, (_, cause) in enumerate(files)}
    causes |= {"absent": "No such file", ".": "Is a directory"}
    lines = shell(cases_for(device, folder), "refusals", *causes, cwd=folder).stdout.splitlines()
    for line, (path, cause) in zip(lines, causes.items(), strict=True):
        assert line.startswith(f"weights file '{path}': ") and cause in line
