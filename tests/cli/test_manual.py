"""The examples in the pages on the command line, the C interface, the library and Python, as they stand."""

import os
import re
import sys
from pathlib import Path

import pytest

from tests.support import program
from tests.support.toolchain import REPOSITORY, needed_libraries, shell


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / "docs" / page).read_text(), re.DOTALL)


@pytest.fixture
def follow(tmp_path):
    """Runs commands in a folder that has the repository's examples."""
    (tmp_path / "examples").symlink_to(REPOSITORY / "examples")
    path = f"{Path(program.PROGRAM).parent}:{os.environ['PATH']}"
    environment = program.QUICK_COMPILER | {"PATH": path, "LD_LIBRARY_PATH": "."}
    return lambda commands: shell("sh", "-ec", commands, cwd=tmp_path, environment=environment).stdout


def test_the_command_line(follow):
    assert re.search(r"demap on 3276 .*\n  p50 ", follow(examples("cli.md", "sh")[0]))


def test_the_c_interface(follow, tmp_path):
    (tmp_path / "main.c").write_text(examples("c-interface.md", "c")[0])
    assert follow(examples("c-interface.md", "sh")[0] + "./a.out") == ""


def test_the_library(follow, tmp_path):
    if program.IS_SANITIZED:
        pytest.skip("sanitized libraries link only into sanitized programs")
    for component in ("program", "libraries"):
        shell("cmake", "--install", program.BUILD, "--prefix", tmp_path / "prefix", "--component", component)
    commands = examples("library.md", "sh")[0].replace("/where/onnx2cpp/is/installed", '"$PWD/prefix"')
    assert follow(commands).split()[-3:] == ["11", "4", "0"]
    assert "protobuf" not in str(needed_libraries(tmp_path / "build/library/make_header"))

    includes, statements = examples("library.md", "cpp")[0].split("\n\n")
    (tmp_path / "main.cpp").write_text(f"{includes}\nint main() {{\n{statements}}}\n")
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.22)
        project(user LANGUAGES CXX)
        find_package(onnx2cpp REQUIRED)
        add_executable(user main.cpp)
        target_link_libraries(user PRIVATE onnx2cpp::parser onnx2cpp::codegen)
    """)
    program.save("g (float[batch] x) => (y) { y = Neg(x) }", tmp_path / "model.onnx")
    follow('cmake -B build/user -DCMAKE_PREFIX_PATH="$PWD/prefix"; cmake --build build/user; build/user/user')
    assert "float32[8]" in (tmp_path / "model.hxx").read_text()


def test_python(tmp_path):
    program.package(tmp_path)
    code = examples("python.md", "python")[0] + "print(llrs.shape)"
    assert shell(sys.executable, "-c", code, cwd=REPOSITORY).stdout == "(1, 4)\n"
