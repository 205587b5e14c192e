"""A session's own threads, on a model that gives them work in every way."""

import numpy as np
import pytest

from tests.differential.sample import Sample
from tests.support import program
from tests.support.toolchain import ALLOCATION_COUNTER, REPOSITORY, STRICT, shell, thread_sanitizer_launcher

SOURCE = REPOSITORY / "tests/header/pool_cases.cpp"
FLAGS = ["-std=c++17", "-O1", "-march=native", *STRICT, "-I.", f"-I{REPOSITORY}"]


def model():
    sample = Sample(np.random.default_rng(0))

    def weights(*shape):
        return sample.constant(sample.array(shape, low=-0.1, high=0.1))

    x, rows = sample.input(["n", 14, 32]), sample.input(["n", 1], np.int64)
    x = sample.node("Unsqueeze", sample.node("Transpose", x, perm=[2, 0, 1]), sample.constant([0]))
    for inputs in (32, 256):
        x = sample.node("Conv", x, weights(inputs, 1, 3, 3), group=inputs, pads=[1] * 4)
        x = sample.node("Conv", x, weights(256, inputs, 1, 1))
    x = sample.node(
        "Transpose", sample.node("ReduceMax", x, sample.constant([3]), keepdims=0), perm=[2, 0, 1]
    )
    x = sample.node(
        "LSTM", x, weights(2, 512, 256), weights(2, 512, 128), hidden_size=128, direction="bidirectional"
    )
    x = sample.node("MatMul", sample.node("Reshape", x, sample.constant([-1, 256])), weights(256, 256))
    counts = sample.array([256, 256], np.int8, -7, 7) * sample.array([256], low=0.01, high=0.02)
    x = sample.node("MatMul", x, sample.constant(counts))
    sample.output(
        sample.node("Sub", *(sample.node("ScatterND", x, rows, x, reduction=how) for how in ("add", "max")))
    )
    made = sample.model()
    made.graph.output[0].type.tensor_type.elem_type = 1
    return made


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pool")
    program.run(program.save(model(), folder / "net.onnx"), "-o", folder / "net.hxx", "--backend", "cpu")
    shell("cc", "-c", f"-I{REPOSITORY}", ALLOCATION_COUNTER, "-o", "counter.o", cwd=folder)
    shell("g++", *FLAGS, SOURCE, "counter.o", "-o", "cases", cwd=folder)
    return folder


def printed(folder, case):
    return shell("timeout", 120, folder / "cases", case).stdout.strip()


def test_the_model_shares_work_in_every_way(folder):
    calls = (folder / "net.hxx").read_text().partition("==== The CPU's kernels")[2]
    for way in ("Sweep sweep(", "multiply_shared<", "multiply_packed<"):
        assert way in calls
    assert calls.count("side_by_side(") == 2


def test_threads_change_no_bit_in_any_rounding_mode(folder):
    assert printed(folder, "same_bits") == "0 0 0 0"


def test_threads_work_in_calls_alone_and_allocate_nothing(folder):
    assert printed(folder, "costs") == "0 allocations, helped, idle"


@pytest.mark.parametrize("case", ["crowded", "real_time"])
def test_sixteen_threads_get_by_on_one_core(folder, case):
    if (found := printed(folder, case)) == "not permitted":
        pytest.skip("this process may not choose its core or its priority")
    assert found == "0"


def test_a_session_outlives_its_threads_in_a_forked_process(folder):
    assert printed(folder, "forked") == "0"


def test_failures_reach_the_caller(folder):
    causes = ["no failure", *["must be a list"] * 4, "may not use", "from 1 to", "out of range", "no failure"]
    for line, cause in zip(printed(folder, "failures").splitlines(), causes, strict=True):
        assert cause in line


def test_thread_sanitizer_finds_nothing(folder):
    sanitize = ["-g", "-fsanitize=thread"]
    shell("cc", *sanitize, "-c", f"-I{REPOSITORY}", ALLOCATION_COUNTER, "-o", "idle.o", cwd=folder)
    shell("g++", *FLAGS, *sanitize, SOURCE, "idle.o", "-o", "watched", cwd=folder)
    fixed = thread_sanitizer_launcher()
    done = shell(*fixed, folder / "watched", "same_bits")
    assert (done.stdout, done.stderr) == ("0 0 0 0\n", "")
