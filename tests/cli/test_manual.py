"""The manual's examples, as they stand. Those that are a script or a folder have tests of their own."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.differential.harness import onnxruntime_session
from tests.differential.sample import Sample
from tests.gnb.test_receiver import toy_model
from tests.support import program
from tests.support.toolchain import EXAMPLE_MODEL, REPOSITORY, needed_libraries, require_tools, shell

README = "../README.md"

# What the snippets take for granted.
PRELUDE = """
#include <vector>
#include "demapper.hxx"
namespace model = demapper;
extern std::size_t n, bytes;
extern std::int64_t* label;
extern float *y, *output_1;
extern std::int16_t *symbols, *magnitudes, *llrs, *d_symbols, *d_magnitudes, *d_llrs;
extern struct Frame {
  unsigned GetNSlots();
  template <class Column> void DefineSlot(const char*, Column, std::vector<const char*>) {}
} frame;
#ifdef __CUDACC__
extern cudaStream_t stream;
extern demapper::gpu::Session gpu;
#endif
"""


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / "docs" / page).read_text(), re.DOTALL)


def write_snippets(folder, name, snippets):
    """Each becomes the body of a function, beside the example demapper's header."""
    program.run(EXAMPLE_MODEL, "-o", folder / "demapper.hxx")
    text = "".join(f"void example{number}() {{\n{code}}}\n" for number, code in enumerate(snippets))
    includes = "".join(re.findall(r"#include.*\n", text))
    (folder / name).write_text(PRELUDE + includes + re.sub(r"#include.*\n", "", text))
    return folder / name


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


def test_snippets_for_the_cpu(tmp_path):
    snippets = [examples(README, "cpp")[0].split("demapper::gpu")[0], *examples("header.md", "cpp")]
    shell(
        "g++",
        "-std=c++17",
        "-fsyntax-only",
        write_snippets(tmp_path, "a.cpp", snippets + examples("root.md", "cpp")),
    )


def test_snippets_for_the_gpu(tmp_path):
    require_tools("nvcc")
    source = write_snippets(tmp_path, "a.cu", examples(README, "cpp") + examples("gpu.md", "cpp"))
    shell("nvcc", "-std=c++17", "-arch=compute_80", "--cuda", source, cwd=tmp_path)


def test_the_remote_client(tmp_path):
    if not Path("/usr/include/ucp").exists():
        pytest.skip("there is no UCX")
    source = write_snippets(tmp_path, "a.cpp", examples("remote.md", "cpp"))
    shell(
        "g++", "-std=c++17", "-fsyntax-only", f"-I{REPOSITORY}/examples/remote", "-I.", source, cwd=tmp_path
    )


def test_cmake_projects(follow, tmp_path):
    shell("cmake", "--install", program.BUILD, "--prefix", tmp_path / "prefix", "--component", "program")
    (tmp_path / "models").mkdir()
    for path in ("demapper.onnx", "models/demapper.onnx"):
        shutil.copy(EXAMPLE_MODEL, tmp_path / path)
    (tmp_path / "gnb.cpp").write_text('#include "demapper.hxx"\nint main() {}')
    usage = examples(README, "cmake")[0]
    assert re.sub(" +#.*", "", examples("cmake.md", "cmake")[0]) == usage
    program.save(toy_model(), tmp_path / "nrx_oai.onnx")
    plugin = examples("gnb.md", "cmake")[0].replace(" CUDA", "")
    plugin = plugin.replace("../openairinterface5g", f'"{REPOSITORY}/tests/gnb/stand_in_oai"')
    (tmp_path / "CMakeLists.txt").write_text(f"{plugin}add_executable(gnb gnb.cpp)\n{usage}")
    follow('cmake -B build -DCMAKE_PREFIX_PATH="$PWD/prefix"; cmake --build build; build/gnb')
    assert (tmp_path / "build/libdemapper_aot.so").exists()
    assert (tmp_path / "build/libreceiver_aot.so").exists()


def test_the_custom_operator_is_that_of_the_example():
    example = (REPOSITORY / "examples/custom_op/triton.json").read_text()
    assert json.loads(examples("custom-operators.md", "json")[0]) == json.loads(example)


def test_the_generator_of_random_models():
    names = {"Sample": Sample, "generator": lambda function: function}
    exec(examples("conformance.md", "python")[0], names)
    names["softmax_of_rows"](sample := Sample(np.random.default_rng(0)))
    session = onnxruntime_session(sample.model().SerializeToString())
    assert [len(session.run(None, feed)[0]) for feed in sample.feeds()] == [1, 17, 64]


def test_the_code_in_contributing_is_that_of_the_files_it_names():
    excerpts = [code.split("\n", 1) for code in examples("../CONTRIBUTING.md", "cpp")]
    assert excerpts
    for comment, code in excerpts:
        source = (REPOSITORY / comment.removeprefix("// ")).read_text()
        assert all(part.strip() in source for part in code.split("// ...")), comment


def test_the_options_are_those_of_the_help():
    helps = [
        program.run(*command.split(), "--help").stdout
        for command in ("", "inspect", "build", "verify", "bench")
    ]
    documented = set(re.findall(r"--[a-z][a-z0-9-]+", (REPOSITORY / "docs/cli.md").read_text()))
    assert documented == set(re.findall(r"--[a-z][a-z0-9-]+", "".join(helps))) - {"--help", "--output"}


def test_links_lead_somewhere():
    for page in [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page}: {path}"
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], (
                page
            )
