"""The demapper plugin, built with OAI's flags and called by the gNB's stand-in."""

import re
import shutil

import numpy as np
import pytest

from tests.header.networks import Network
from tests.support import program, toolchain
from tests.support.toolchain import ALLOCATION_COUNTER, EXAMPLE_MODEL, REPOSITORY, STRICT, shell

OAI_FLAGS = ["-O2", "-fPIC", "-fno-strict-aliasing", "-march=native", *STRICT]
# A copy in the working folder, since nvcc splits the linker's arguments at spaces.
EXPORTS = "--version-script=oai-demapper.map"
# Every size once, and then each modulation on each of eight workers, and on one more thread after shutdown.
CALLS_BEFORE_SHUTDOWN = 3277 + 8 * 4


def build(folder, model, options=(), flags=()):
    """Leaves standin, plugin.so and direct.so in the folder."""
    program.run(model, "-o", folder / "direct.hxx", "--c-api", "--oai-demapper", *options)
    shutil.copy(REPOSITORY / "cmake/oai-demapper.map", folder)
    compile_library = ["g++", "-std=gnu++17", *OAI_FLAGS, *flags, "-shared"]
    shell(*compile_library, "direct.cpp", "-o", "direct.so", cwd=folder)
    shell(*compile_library, "direct_oai.cpp", "-s", "-Xlinker", EXPORTS, "-o", "plugin.so", cwd=folder)
    sources = [REPOSITORY / "tests/gnb/standin.c", ALLOCATION_COUNTER]
    shell("gcc", "-std=gnu11", *OAI_FLAGS, *flags, f"-I{REPOSITORY}", *sources, "-o", folder / "standin")
    return folder


def sweep(folder, bits=4, scale=0, plugin="./plugin.so", launcher=(), status=0, **settings):
    environment = {f"ONNX2CPP_{name}": value for name, value in settings.items()}
    command = [*launcher, "./standin", "sweep", plugin, "./direct.so", bits, scale]
    return shell(*command, cwd=folder, environment=environment, status=status)


def assert_equal_to_direct_calls(done):
    assert (
        done.stdout
        == f"{CALLS_BEFORE_SHUTDOWN + 4} calls, 0 cold and 0 warm allocations, largest difference 0\n"
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return build(tmp_path_factory.mktemp("plugin"), EXAMPLE_MODEL)


def test_it_equals_direct_calls_and_prints_only_at_start_and_end(folder):
    done = sweep(folder)
    assert_equal_to_direct_calls(done)
    start, shutdown, at_exit = done.stderr.splitlines()
    fingerprint = re.search(r'fingerprint = "(\w+)"', (folder / "direct.hxx").read_text())[1]
    assert fingerprint in start and start.endswith("LLRs weighted for the decoder, on the CPU")
    assert f" {CALLS_BEFORE_SHUTDOWN} calls, 0 on the GPU, 24 fallbacks" in shutdown
    assert f" {CALLS_BEFORE_SHUTDOWN + 4} calls, 0 on the GPU, 27 fallbacks" in at_exit
    p50, p99, longest = map(float, re.findall(r"([\d.]+) us", at_exit))
    assert 0 < p50 <= p99 <= longest


def test_it_is_small_and_exports_only_the_entry_points(folder):
    names = {f"demapper_{name}" for name in ("init", "init_thread", "shutdown", "compute_llr")}
    assert toolchain.exported_names(folder / "plugin.so") == names
    assert toolchain.needed_libraries(folder / "plugin.so") <= toolchain.RUNTIME_LIBRARIES
    assert (folder / "plugin.so").stat().st_size < 200_000


def test_the_scale_comes_from_the_environment(folder):
    assert_equal_to_direct_calls(sweep(folder, scale=16.5, LLR_SCALE="16.5", DEVICE="cpu", LAUNCH="stream"))
    assert not sweep(folder, scale=16.5).stdout.endswith(" 0\n")


@pytest.mark.parametrize(
    "setting, value",
    [
        *(("LLR_SCALE", value) for value in ("0", "-16", "16x", "1,5", "nan", "inf", "1e99", " ")),
        ("DEVICE", "gpu"),
        ("LAUNCH", "Graph"),
    ],
)
def test_a_bad_setting_is_named_and_init_fails(folder, setting, value):
    reason, failure = sweep(folder, status=1, **{setting: value}).stderr.splitlines()
    assert f"ONNX2CPP_{setting}='{value}'" in reason
    assert failure == "demapper_init failed"


def test_a_cpu_build_says_that_it_cannot_use_cuda(folder):
    done = sweep(folder, DEVICE="cuda")
    assert_equal_to_direct_calls(done)
    assert done.stderr.count("built without CUDA") == 1


def test_a_cuda_build_serves_from_the_gpu_or_says_once_why_not(folder):
    toolchain.require_tools("nvcc")
    flags = ["-std=c++17", "-O2", "-arch=sm_80", "-Xcompiler=-fPIC,-march=native", *toolchain.NVCC_STRICT]
    shell(
        "nvcc",
        *flags,
        "-shared",
        "-x",
        "cu",
        "direct_oai.cpp",
        "-Xlinker",
        EXPORTS,
        "-o",
        "cuda.so",
        cwd=folder,
    )
    if toolchain.has_gpu():
        for launch in ("graph", "stream", "resident"):
            done = sweep(folder, plugin="./cuda.so", DEVICE="cuda", LAUNCH=launch)
            assert re.search(r"largest difference [01]\n", done.stdout) and " 3285 on the GPU" in done.stderr
            # The driver allocates now and then when it launches, but far less than once a slot.
            assert int(re.search(r"(\d+) warm", done.stdout)[1]) < 30
    without_gpu = ["env", "CUDA_VISIBLE_DEVICES="]
    done = sweep(folder, plugin="./cuda.so", launcher=without_gpu)
    assert_equal_to_direct_calls(done)
    assert done.stderr.count("the GPU can't be used") == 1


def test_it_has_no_data_race(tmp_path):
    """On a model of 4 inputs and 6 bits, and a small one, because the sanitizer is slow."""
    model = program.save(Network.random([4, 4, 8]).model(), tmp_path / "model.onnx")
    build(tmp_path, model, ["--bits", 6], ["-O1", "-fsanitize=thread"])
    launcher = toolchain.thread_sanitizer_launcher()
    assert_equal_to_direct_calls(sweep(tmp_path, bits=6, scale=256, launcher=launcher, LLR_SCALE="256"))
    # Its weights are random, so it is no demapper that the plugin could weight.
    assert "Set ONNX2CPP_LLR_SCALE" in sweep(tmp_path, bits=6, launcher=launcher, status=1).stderr


@pytest.mark.parametrize(
    "widths, options, reason",
    [
        ([2, 8], [], "--bits 8"),
        ([4, 10], ["--bits", 10], "not 10"),
        ([3, 4], [], "demapper"),
        ([2, 4], ["--backend", "cuda"], "--backend cuda"),
    ],
)
def test_a_model_that_the_gnb_cannot_use_is_refused(tmp_path, widths, options, reason):
    model = program.save(Network.random(widths).model(), tmp_path / "model.onnx")
    assert reason in program.refusal(model, "-o", tmp_path / "net.hxx", "--oai-demapper", *options)
    assert list(tmp_path.iterdir()) == [model]


def captures():
    """Three noiseless records, with the LLRs of OAI's own rule. Two of those get the wrong sign."""
    random = np.random.default_rng(0)
    files = ["0.000000001\n", "0.000000001\n"]
    for modulation, count in (("QAM16", 24), ("QPSK", 12), ("QAM16", 36)):
        symbols = random.choice([-240, -80, 80, 240], (count, 2))
        tables = [symbols, symbols]
        if modulation == "QAM16":
            tables = [
                np.hstack([symbols, np.full_like(symbols, 160)]),
                np.hstack([symbols, 160 - abs(symbols)]),
            ]
            tables[1][0, 0] *= -1
        for index, table in enumerate(tables):
            rows = "".join(" ".join(map(str, row)) + "\n" for row in table)
            files[index] += f"1234.000000789\n{modulation}\n{count}\n{rows}"
    return files


def replay(folder, tmp_path, texts, status=0):
    paths = [tmp_path / "demapper_in.txt", tmp_path / "demapper_out.txt"]
    for path, text in zip(paths, texts):
        path.write_bytes(text.encode())
    return shell("./standin", "replay", "./plugin.so", *paths, cwd=folder, status=status)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\n\n", " \r\n\r\n"])
def test_a_capture_is_replayed(folder, tmp_path, line_end):
    done = replay(folder, tmp_path, [text.replace("\n", line_end) for text in captures()])
    assert done.stdout.startswith("3 records, 1 fallbacks; signs agree on 238 of 240 LLRs")


@pytest.mark.parametrize("cut", [2, 100])
@pytest.mark.parametrize("file", [0, 1])
def test_a_last_record_that_is_cut_off_is_left_out(folder, tmp_path, file, cut):
    texts = captures()
    texts[file] = texts[file][:-cut]
    assert replay(folder, tmp_path, texts).stdout.startswith(
        "2 records, 1 fallbacks; signs agree on 95 of 96 LLRs"
    )


def test_a_damaged_capture_is_refused_at_its_line(folder, tmp_path):
    inputs, outputs = captures()
    done = replay(folder, tmp_path, [inputs.replace("160 160", "160 99999", 1), outputs], status=1)
    assert "demapper_in.txt:5: expected a 16-bit integer" in done.stderr
