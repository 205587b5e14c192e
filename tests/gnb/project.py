"""Builds a plugin as a user's CMake project does."""

from tests.support import program
from tests.support.toolchain import REPOSITORY, STRICT, shell


def build_plugin(folder, command, flags="-O1 -march=native", toolchain_file=None):
    """Gives the build folder."""
    (folder / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        project(gnb LANGUAGES CXX)
        include("{REPOSITORY}/cmake/onnx2cpp-models.cmake")
        {command}
    """)
    settings = [f"-DCMAKE_{language}_FLAGS={flags} {' '.join(STRICT)}" for language in ("C", "CXX")]
    settings.append(f"-DONNX2CPP_EXECUTABLE={program.PROGRAM}")
    if toolchain_file:
        settings += ["--toolchain", toolchain_file]
    shell("cmake", "-S", folder, "-B", folder / "build", "-GNinja", *settings)
    shell("cmake", "--build", folder / "build")
    return folder / "build"
