"""onnx2cpp as other CMake projects use it. Every path has a space in it."""

import json
import shutil
import time

import onnx
import pytest

from tests.deployment.retraining import retrained
from tests.header.networks import Network
from tests.support import program, toolchain
from tests.support.toolchain import EXAMPLE_MODEL, REPOSITORY, shell

GENERATORS = ["Ninja", "Unix Makefiles"]
ODD_NAME = "my weights #1 $x.data"
NETWORK = Network.random([2, 64, 4])

C_PROGRAM = """
#include <stdio.h>
#include "net.h"
int main(void) {
  net_session* session;
  const float x[2] = {0, 0};
  float y[4];
  if (net_create(NET_CPU, &session) != 0 || net_run(session, 1, x, y) != 0) return puts(net_last_error());
  printf("%f", y[0]);
  net_destroy(session);
}
"""
CPP_PROGRAM = """
#include <cstdio>
#include "net.hxx"
int main() {
  const float x[2] = {0, 0};
  std::printf("%f", net::Session().infer(1, x)[0]);
}
"""
USE_IN_C = """
onnx2cpp_add_model(net MODEL "my model.onnx" C_API)
add_executable(app main.c)
target_link_libraries(app PRIVATE net)
"""
USE_IN_CPP = """
onnx2cpp_add_model(net MODEL "my model.onnx" ${EXTRA})
add_executable(app main.cpp)
target_link_libraries(app PRIVATE net)
"""
FIND = "find_package(onnx2cpp 0.1 REQUIRED)\n"


class Project:
    def __init__(self, folder, languages, body):
        self.source = folder / "a project"
        self.binary = folder / "its build"
        self.source.mkdir()
        head = f"cmake_minimum_required(VERSION 3.22)\nproject(parent LANGUAGES {languages})\n"
        (self.source / "CMakeLists.txt").write_text(head + body)
        (self.source / "main.c").write_text(C_PROGRAM)
        (self.source / "main.cpp").write_text(CPP_PROGRAM)
        self.model = program.save(NETWORK.model(), self.source / "my model.onnx")

    def configure(self, generator="Ninja", status=0, **variables):
        # Compiling is what these tests cost.
        variables = {"CMAKE_CXX_FLAGS": "-O0 -DONNX2CPP_UNOPTIMIZED"} | variables
        definitions = [f"-D{name}={value}" for name, value in variables.items()]
        return shell(
            "cmake", "-S", self.source, "-B", self.binary, "-G", generator, *definitions, status=status
        )

    def build(self, *options):
        return shell("cmake", "--build", self.binary, *options).stdout

    def check_result(self):
        printed = shell(self.binary / "app", cwd=self.binary).stdout
        assert float(printed) == pytest.approx(NETWORK(0 * NETWORK.layers[0][0].T)[0, 0], abs=1e-5)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Installed in one place, and moved to another."""
    folder = tmp_path_factory.mktemp("install")
    shell("cmake", "--install", program.BUILD, "--prefix", folder / "first", "--component", "program")
    shell("cmake", "--install", program.BUILD, "--prefix", folder / "first", "--component", "libraries")
    return (folder / "first").rename(folder / "moved prefix")


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A git repository with the working tree's files."""
    toolchain.require_tools("git")
    folder = tmp_path_factory.mktemp("git") / "a checkout"
    shutil.copytree(
        REPOSITORY, folder, ignore=shutil.ignore_patterns(".*", "__pycache__", program.BUILD.name, "build")
    )
    shell("git", "init", "--quiet", "--initial-branch=main", cwd=folder)
    shell("git", "add", ".", cwd=folder)
    shell(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@localhost",
        "commit",
        "--quiet",
        "-m",
        "Copy",
        cwd=folder,
    )
    return folder


def bring_in(method, checkout):
    if method == "add_subdirectory":
        return f'add_subdirectory("{checkout}" onnx2cpp)\n'
    declare = f'FetchContent_Declare(onnx2cpp GIT_REPOSITORY "{checkout.as_uri()}" GIT_TAG main)'
    return f"include(FetchContent)\n{declare}\nFetchContent_MakeAvailable(onnx2cpp)\n"


@pytest.mark.parametrize("generator", GENERATORS)
def test_a_c_project_finds_a_moved_package(prefix, tmp_path, generator):
    project = Project(tmp_path, "C", FIND + USE_IN_C)
    project.configure(generator, CMAKE_PREFIX_PATH=prefix)
    project.build()
    project.check_result()


@pytest.mark.parametrize(
    "method, generator", list(zip(["add_subdirectory", "FetchContent"] * 2, sorted(GENERATORS * 2)))
)
def test_a_c_project_takes_the_sources_and_a_built_generator(checkout, tmp_path, method, generator):
    project = Project(tmp_path, "C", bring_in(method, checkout) + USE_IN_C)
    project.configure(generator, ONNX2CPP_EXECUTABLE=program.PROGRAM)
    project.build()
    project.check_result()


@pytest.mark.parametrize("method", ["add_subdirectory", "FetchContent"])
def test_the_sources_bring_a_generator_but_no_tests_and_no_flags(checkout, tmp_path, method):
    """Reads the plan of the build, since building the generator again would take minutes."""
    project = Project(tmp_path, "CXX", "include(CTest)\n" + bring_in(method, checkout) + USE_IN_CPP)
    project.configure(CMAKE_EXPORT_COMPILE_COMMANDS="ON")
    commands = {
        entry["file"]: entry["command"]
        for entry in json.loads((project.binary / "compile_commands.json").read_text())
    }
    assert not [file for file in commands if "/tests/" in file]
    own_flags = [word for word in commands[str(project.source / "main.cpp")].split() if word.startswith("-")]
    own_flags.remove("-DONNX2CPP_UNOPTIMIZED")  # The project sets it.
    assert {flag[:2] for flag in own_flags} <= {"-I", "-O", "-o", "-c", "-s"} and "-O0" in own_flags
    cache = (project.binary / "CMakeCache.txt").read_text()
    assert "CMAKE_BUILD_TYPE:STRING=\n" in cache and "BUILD_TESTING:BOOL=ON" in cache
    plan = shell("ninja", "-C", project.binary, "-t", "commands", "app").stdout
    assert plan.index("onnx2cpp_cli.dir") < plan.index("my model.onnx")
    shell("sh", "-c", next(line for line in plan.splitlines() if "embed_files.cmake" in line))


@pytest.mark.parametrize("generator", GENERATORS)
def test_the_header_is_made_again_exactly_when_something_changed(prefix, tmp_path, generator):
    (tmp_path / "it's R&D").mkdir()
    project = Project(
        tmp_path / "it's R&D", "CXX", FIND + 'onnx2cpp_add_model(net MODEL "my model.onnx" ${EXTRA})'
    )
    own_generator = shutil.copy(program.PROGRAM, tmp_path)
    onnx.save(
        NETWORK.model(),
        project.model,
        save_as_external_data=True,
        location=ODD_NAME,
        size_threshold=0,
    )
    project.configure(generator, CMAKE_PREFIX_PATH=prefix, ONNX2CPP_EXECUTABLE=own_generator)
    header = project.binary / "net.onnx2cpp/net.hxx"

    def regenerates():
        is_made = "Generating net.hxx" in project.build()
        assert "Generating" not in project.build()
        time.sleep(0.02)  # File times move in ticks.
        return is_made

    assert regenerates()
    project.configure(generator)
    assert not regenerates()
    project.model.touch()
    assert regenerates()
    shell("touch", own_generator)
    assert regenerates()

    weights, before = project.source / ODD_NAME, header.read_text()
    weights.write_bytes(weights.read_bytes()[4:] + bytes(4))
    assert regenerates() and header.read_text() != before
    before = header.read_text()
    project.configure(generator, EXTRA="OPTIONS;--bits;2")
    assert regenerates() and header.read_text() != before


@pytest.mark.parametrize(
    "extra, library", [("WEIGHTS;net.weights", "libc"), ("BLAS;OPTIONS;--gemm;library", "libopenblas")]
)
def test_the_target_carries_what_its_options_need(prefix, tmp_path, extra, library):
    project = Project(tmp_path, "CXX", FIND + USE_IN_CPP)
    project.configure(CMAKE_PREFIX_PATH=prefix, EXTRA=extra)
    project.build()
    project.check_result()
    assert library in toolchain.needed_libraries(project.binary / "app")
    assert (project.binary / "net.weights").exists() == ("WEIGHTS" in extra)


@pytest.mark.parametrize(
    "call, reason",
    [
        ("net", "MODEL <file> is required"),
        ("net MODEL a GPU", "unknown arguments: GPU"),
        ("net MODEL a OPTIONS --c-api", "C_API"),
    ],
)
def test_a_wrong_call_says_why(prefix, tmp_path, call, reason):
    project = Project(tmp_path, "CXX", f"{FIND}onnx2cpp_add_model({call})")
    assert reason in project.configure(CMAKE_PREFIX_PATH=prefix, status=1).stderr


def test_one_line_makes_a_plugin_for_every_gpu_of_the_arm_boards(prefix, tmp_path):
    toolchain.require_tools("nvcc")
    known = shell("nvcc", "--list-gpu-code").stdout.split()
    architectures = [number for number in ("87", "110", "121") if f"sm_{number}" in known]
    project = Project(
        tmp_path, "C", f'{FIND}onnx2cpp_add_oai_demapper(demapper_aot MODEL "{EXAMPLE_MODEL}" CUDA)'
    )
    project.configure(
        CMAKE_PREFIX_PATH=prefix, CMAKE_CUDA_ARCHITECTURES=";".join(architectures), CMAKE_CUDA_FLAGS="-O0"
    )
    project.build()
    plugin = project.binary / "libdemapper_aot.so"
    assert len(toolchain.exported_names(plugin)) == 4
    assert toolchain.needed_libraries(plugin) <= toolchain.RUNTIME_LIBRARIES
    assert all(f"-arch sm_{number} ".encode() in plugin.read_bytes() for number in architectures)


def test_the_installed_library_generates_what_the_program_does(prefix, tmp_path):
    if program.IS_SANITIZED:
        pytest.skip("the libraries need a sanitizer's runtime")
    body = "find_package(onnx2cpp REQUIRED COMPONENTS libraries)\nadd_executable(app main.cpp)\n"
    project = Project(
        tmp_path, "CXX", body + "target_link_libraries(app PRIVATE onnx2cpp::parser onnx2cpp::codegen)"
    )
    headers = sorted(path.relative_to(prefix / "include/onnx2cpp") for path in prefix.rglob("*.hpp"))
    assert {header.parts[:-1] for header in headers} == {("codegen",), ("parser",), ("rmodel", "graph")}
    main = """int main(int, char** words) {
      onnx2cpp::generate(onnx2cpp::RModelParser_ONNX().parse(words[1]), "net.hxx");
    }"""
    (project.source / "main.cpp").write_text("".join(f"#include <{header}>\n" for header in headers) + main)
    project.configure(CMAKE_PREFIX_PATH=prefix)
    project.build()
    shell(project.binary / "app", project.model, cwd=project.binary)
    program.run(project.model, "-o", tmp_path / "net.hxx")
    assert (project.binary / "net.hxx").read_bytes() == (tmp_path / "net.hxx").read_bytes()


@pytest.mark.parametrize("kind, generator", list(zip(["DEB", "TGZ"], GENERATORS)))
def test_a_project_builds_against_an_unpacked_package(tmp_path, kind, generator):
    toolchain.require_tools(*(["dpkg-deb", "dpkg-shlibdeps", "file"] if kind == "DEB" else []))
    shell(
        "cpack",
        "--config",
        program.BUILD / "CPackConfig.cmake",
        "-G",
        kind,
        "-B",
        tmp_path / "packages",
        cwd=tmp_path,
    )
    unpacked = tmp_path / "un packed"
    if kind == "DEB":
        (package,) = (tmp_path / "packages").glob("*.deb")
        assert "libprotobuf" in shell("dpkg-deb", "--field", package, "Depends").stdout
        shell("dpkg-deb", "--extract", package, unpacked)
    else:
        (package,) = (tmp_path / "packages").glob("*.tar.gz")
        unpacked.mkdir()
        shell("tar", "-xf", package, "-C", unpacked)
    (root,) = unpacked.iterdir()
    assert {path.name for path in root.iterdir()} == {"bin", "include", "lib", "share"}
    project = Project(tmp_path, "C", FIND + USE_IN_C)
    project.configure(generator, CMAKE_PREFIX_PATH=root)
    project.build()
    project.check_result()


@pytest.mark.parametrize(("flags", "has_levels"), [("-O0", True), ("-O0 -msse4.2", False)])
def test_a_c_interface_gets_levels_unless_the_project_names_a_processor(prefix, tmp_path, flags, has_levels):
    toolchain.require_x86()
    project = Project(tmp_path, "C", FIND + USE_IN_C)
    project.configure(CMAKE_PREFIX_PATH=prefix, CMAKE_CXX_FLAGS=flags)
    assert ("--isa avx2,avx512" in (project.binary / "build.ninja").read_text()) == has_levels


@pytest.mark.parametrize("generator", GENERATORS)
@pytest.mark.parametrize(("languages", "use"), [("C", USE_IN_C), ("CXX", USE_IN_CPP)], ids=["C", "C++"])
def test_retraining_a_swappable_model_compiles_nothing(prefix, tmp_path, generator, languages, use):
    use = use.replace('.onnx"', '.onnx" WEIGHTS net.weights', 1).replace(")", " OPTIONS --swappable)", 1)
    project = Project(tmp_path, languages, FIND + use)
    program.save(retrained(NETWORK.model(), amount=0.5), project.model)
    project.configure(generator, CMAKE_PREFIX_PATH=prefix)
    project.build()
    program.save(NETWORK.model(), project.model)
    printed = project.build()
    assert "Generating" in printed and "Building" not in printed and "Linking" not in printed
    project.check_result()
    assert "Generating" not in project.build()
