"""The demo on this machine, and the examples and the plugin cross-compiled for Arm and run under qemu."""

import math

import numpy as np
import pytest
import soundfile

from tests.gnb import link
from tests.header.networks import Network
from tests.support import program, toolchain
from tests.support.toolchain import ARM_COMPILER, ARM_EMULATOR, REPOSITORY, shell


def check_error_rates(printed, symbols=250000):
    """Against the closed form for the nearest point of Gray-coded 16-QAM. log-MAP differs little from it."""
    snr_db, *rates = np.float64([line.split() for line in printed.split("\n\n")[0].splitlines()[2:]]).T
    distance = np.sqrt(10 ** (snr_db / 10) / 5)
    tail = np.vectorize(lambda x: math.erfc(x / math.sqrt(2)) / 2)
    theory = (3 * tail(distance) + 2 * tail(3 * distance) - tail(5 * distance)) / 4
    assert len(snr_db) == 10 and len(rates) == 3
    for rate in rates:
        assert (abs(rate - theory) <= 0.03 * theory + 4 * np.sqrt(theory / (4 * symbols))).all(), printed


def check_information(printed):
    for table, fades in zip(printed.split("\n\n")[1:3], (False, True), strict=True):
        for snr_db, generated, formula, scaled in np.float64([row.split() for row in table.splitlines()[2:]]):
            sent = link.transmit(4, snr_db, fades)
            assert abs(formula - link.information(sent, link.formula(sent))) < 0.01, printed
            assert generated > formula - 0.012 and generated > scaled, printed


def test_the_demo_prints_the_error_rates_and_information_of_theory():
    printed = shell(
        REPOSITORY / "scripts/demo", environment={"ONNX2CPP_BUILD_DIR": str(program.BUILD)}
    ).stdout
    check_error_rates(printed)
    check_information(printed)
    assert "Latency on the CPU" in printed


def test_the_streaming_example_denoises_both_halves():
    done = shell(
        REPOSITORY / "examples/streaming/run", environment={"ONNX2CPP_BUILD_DIR": str(program.BUILD)}
    )
    assert "502 frames: p50" in done.stdout
    work = program.BUILD / "streaming"
    clean, noisy, denoised = (
        soundfile.read(work / f"{name}.wav")[0] for name in ("clean", "noisy", "denoised")
    )
    before, after = (((sound - clean).reshape(2, -1) ** 2).sum(axis=1) for sound in (noisy, denoised))
    assert (after < before / 3).all()
    weights = [line.split()[2] for line in (work / "latency.txt").read_text().splitlines()[1:]]
    assert weights.index(weights[-1]) == 251 and "<svg" in (work / "latency.svg").read_text()


@pytest.fixture(scope="module")
def cross_build(tmp_path_factory):
    toolchain.require_tools(ARM_COMPILER, ARM_EMULATOR[0])
    prefix = tmp_path_factory.mktemp("prefix")
    shell("cmake", "--install", program.BUILD, "--prefix", prefix, "--component", "program")

    def build(source, binary, *definitions):
        shell(
            *(
                "cmake",
                "-S",
                source,
                "-B",
                binary,
                "--toolchain",
                REPOSITORY / "cmake/aarch64-toolchain.cmake",
            ),
            *(f"-DCMAKE_PREFIX_PATH={prefix}", f"-DONNX2CPP_EXECUTABLE={program.PROGRAM}", *definitions),
            *(
                "-DCMAKE_BUILD_TYPE=None",
                f"-DCMAKE_CXX_FLAGS=-O2 -march=armv8-a {' '.join(toolchain.STRICT)}",
            ),
        )
        shell("cmake", "--build", binary)

    return build


def test_the_demapper_example_runs_on_arm(cross_build, tmp_path):
    cross_build(REPOSITORY / "examples/demapper", tmp_path)
    check_error_rates(shell(*ARM_EMULATOR, tmp_path / "simulate", 10000).stdout, 10000)


def test_the_plugin_runs_on_arm(cross_build, tmp_path):
    model = program.save(Network.random([2, 4, 4]).model(), tmp_path / "small.onnx")
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        project(gnb LANGUAGES C)
        add_subdirectory("{REPOSITORY}" onnx2cpp)
        onnx2cpp_add_oai_demapper(arm MODEL "{model}")
        onnx2cpp_add_model(direct MODEL "{model}" C_API)
        add_library(direct_calls SHARED "{toolchain.ALLOCATION_COUNTER}")
        target_link_libraries(direct_calls PRIVATE -Wl,--whole-archive direct -Wl,--no-whole-archive)
        add_executable(standin "{REPOSITORY}/tests/gnb/standin.c" "{toolchain.ALLOCATION_COUNTER}")
        target_compile_options(standin PRIVATE -O2)
        include_directories("{REPOSITORY}")
    """)
    cross_build(tmp_path, tmp_path / "build")
    arguments = ["./standin", "sweep", "./libdemapper_arm.so", "./libdirect_calls.so", 4, 256, 37]
    done = shell(*ARM_EMULATOR, *arguments, cwd=tmp_path / "build", environment={"ONNX2CPP_LLR_SCALE": "256"})
    assert done.stdout.endswith(" 0 cold and 0 warm allocations, largest difference 0\n")
