"""Custom operators in generated code. NumPy and the example's standard operators give the expected values."""

import importlib.util
import json
import sys

import numpy as np
import onnx
import pytest

from tests.support.program import PROGRAM, parse, run, save
from tests.support.toolchain import NVCC_STRICT, REPOSITORY, STRICT, has_gpu, require_tools, shell

EXAMPLE = REPOSITORY / "examples/custom_op"
SOURCE = """\ufeff#pragma once
#include <algorithm>
#if defined(NEVER_DEFINED)
#  include <absent.h>
#endif

namespace mine {
template <class Value>
void pairs(const Value* x, Value* sums, int64_t* work, int64_t count, float scale, int64_t bias) {
  std::fill(work, work + count, bias);
  for (std::int64_t at = 0; at < count; ++at) sums[at] = (x[2 * at] + x[2 * at + 1]) * scale + work[at];
}
}

void status(const float16* x, bool* y, std::int64_t count) {
  for (std::int64_t at = 0; at < count; ++at) y[at] = x[at] > 0;
}

void unused() {}  // No line end follows."""
OPERATORS = [
    {
        "domain": "test",
        "type": "Pairs",
        "inputs": [{"name": "x", "type": "float32", "shape": ["rows", "width"]}],
        "outputs": [
            {"name": "sums", "type": "float32", "shape": ["rows", "ceil_div(width - 1, 2)"]},
            {"name": "work", "type": "int64", "shape": ["size(x) / 2"]},
        ],
        "attributes": [
            {"name": "scale", "type": "float32", "default": 0.5},
            {"name": "bias", "type": "int64"},
        ],
        "requires": ["width % 2 == 0"],
        "cpu": {
            "source": "mine.hpp",
            "function": "mine::pairs",
            "arguments": [
                "x",
                "sums",
                "work",
                "rows * (width / 2)",
                "scale",
                "-bias - 2 - 1 + max(3, -9) * 1",
            ],
        },
    },
    {
        "domain": 'test */ "\\\n#error',
        "type": "Positive",
        "inputs": [{"name": "x", "type": "float16"}],
        "outputs": [{"name": "y", "type": "bool", "shape": "x"}],
        "cpu": {"source": "mine.hpp", "function": "status", "arguments": ["x", "y", "size(x)"]},
    },
]
GRAPH = """g (float[n, m] x) => (float[n, ?] plain, float[1, 2] fixed, float[?, ?] kept, bool[n, m] signs)
        <float[1, 4] table = {1, 2, 3, 5}> {
    plain = test.Pairs <bias = 4> (x)
    fixed = test.Pairs <bias = -1, scale = 3.0> (table)
    half = Cast <to = 10> (x)
    signs = test.Positive (half)
    first = Constant <value_int = 0> ()
    keep = Gather <axis = 1> (signs, first)
    rows = Compress <axis = 0> (x, keep)
    kept = test.Pairs <bias = 0> (rows)
}"""


def declare(folder, source=SOURCE):
    folder.mkdir(exist_ok=True)
    (folder / "mine.hpp").write_text(source, encoding="utf-8")
    (folder / "ops.json").write_text(json.dumps({"version": 1, "operators": OPERATORS}))
    model = parse(GRAPH, '"" : 21, "test" : 1')
    model.graph.node[3].domain = OPERATORS[1]["domain"]
    model.opset_import.add(domain=OPERATORS[1]["domain"], version=1)
    return save(model, folder / "model.onnx"), "--custom-ops", folder / "ops.json", "--backend=cpu"


def test_results_equal_numpy(tmp_path):
    x = np.random.default_rng(0).integers(-9, 9, (7, 6)).astype(np.float32)
    sums = x[:, ::2] + x[:, 1::2]
    outputs = [sums / 2 - 4, np.float32([[10, 25]]), sums[x[:, 0] > 0] / 2, x > 0]
    for name, array in {"input_0": x, **{f"output_{k}": output for k, output in enumerate(outputs)}}.items():
        (tmp_path / f"{name}.pb").write_bytes(onnx.numpy_helper.from_array(array).SerializeToString())
    run("verify", *declare(tmp_path / "ops"), "--data", tmp_path, "--rtol=0", "--atol=0")


def test_versions_of_one_function_stay_apart_and_conditions_are_checked(tmp_path):
    run(*declare(tmp_path / "old"), "-o", tmp_path / "old.hxx")
    run(*declare(tmp_path / "new", SOURCE.replace("+ work", "- work")), "-o", tmp_path / "fresh.hxx")
    (tmp_path / "other.cpp").write_text('#include "old.hxx"\nvoid other() { old::Session().reserve(1, 2); }')
    (tmp_path / "main.cpp").write_text("""
        #include "old.hxx"
        #include "fresh.hxx"
        template <class Session> void show(std::size_t width) {
          float x[] = {2, 4, 6}, plain[1], fixed[2], kept[1];
          bool signs[3];
          std::size_t count = 0;
          Session().run(1, width, x, plain, fixed, kept, signs, count);
          std::printf("%g ", plain[0]);
        }
        int main() try {
          show<old::Session>(2), show<fresh::Session>(2), show<old::Session>(3);
        } catch (const old::Error& error) { std::puts(error.what()); }""")
    shell("c++", "-std=c++17", *STRICT, "main.cpp", "other.cpp", cwd=tmp_path)
    printed = shell(tmp_path / "a.out").stdout
    assert printed.startswith("-1 7 ") and "it requires width % 2 == 0" in printed


FILTER_SOURCE = """
#ifdef __CUDACC__
__host__ __device__
#endif
float tap_sum(const float* x, int64_t at, const int64_t* lags, const float* taps, int64_t count) {
  float sum = 0;
  for (int64_t tap = 0; tap < count; ++tap) sum += taps[tap] * x[at + lags[tap]];
  return sum;
}
void filter(const float* x, float* y, int64_t n, const int64_t* lags, const float* taps, int64_t count) {
  for (int64_t at = 0; at < n; ++at) y[at] = tap_sum(x, at, lags, taps, count);
}
#ifdef __CUDACC__
__global__ void kernel(const float* x, float* y, const int64_t* lags, const float* taps, int64_t count) {
  y[blockIdx.x] = tap_sum(x, blockIdx.x, lags, taps, count);
}
#endif
"""
FILTER = {
    "domain": "test",
    "type": "Filter",
    "inputs": [{"name": "x", "type": "float32", "shape": ["n"]}],
    "outputs": [{"name": "y", "type": "float32", "shape": ["n - crop[0] - crop[1]"]}],
    "attributes": [
        {"name": "lags", "type": "int64[]", "default": []},
        {"name": "taps", "type": "float32[]", "default": []},
        {"name": "crop", "type": "int64[]", "default": [1, 2]},
    ],
    "requires": ["size(lags) == size(taps)"],
    "cpu": {
        "source": "filter.hpp",
        "function": "filter",
        "arguments": ["x", "y", "n - crop[0] - crop[1]", "lags", "taps", "size(taps)"],
    },
    "cuda": {
        "source": "filter.hpp",
        "function": "kernel",
        "arguments": ["x", "y", "lags", "taps", "size(taps)"],
        "grid": ["n - crop[0] - crop[1]"],
        "block": [1],
    },
}
FILTERS = """g (float[n] x) => (three, one, none) {
    three = test.Filter <lags = [3, 0, 1], taps = [0.5, -2.0, 4.0]> (x)
    one = test.Filter <lags = [1], taps = [3.0], crop = [0, 1]> (x)
    none = test.Filter (x)
}"""


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_attributes_may_be_lists(tmp_path, device):
    if device == "cuda" and not has_gpu():
        pytest.skip("there is no GPU")
    (tmp_path / "filter.hpp").write_text(FILTER_SOURCE)
    (tmp_path / "ops.json").write_text(json.dumps({"version": 1, "operators": [FILTER]}))
    x = np.float32([1, 4, -2, 8, 5, 7, 0, 3])
    outputs = [x[3:] / 2 - 2 * x[:-3] + 4 * x[1:-2], 3 * x[1:], 0 * x[3:]]
    for name, array in {"input_0": x, **{f"output_{k}": output for k, output in enumerate(outputs)}}.items():
        save(onnx.numpy_helper.from_array(array), tmp_path / f"{name}.pb")
    model = save(parse(FILTERS, '"" : 21, "test" : 1'), tmp_path / "m.onnx")
    run("verify", model, "--custom-ops", tmp_path / "ops.json", "--data", tmp_path, "--device", device)


def test_the_example(tmp_path):
    environment = {"ONNX2CPP_EXECUTABLE": PROGRAM, "ONNX2CPP_BUILD_DIR": str(tmp_path), "CXXFLAGS": "-O0"}
    assert "equals the standard ones" in shell(EXAMPLE / "run", environment=environment).stdout


def test_a_cuda_kernel_compiles_without_warnings(tmp_path):
    require_tools("nvcc")
    shell(sys.executable, EXAMPLE / "models.py", tmp_path)
    run("custom.onnx", "-o", "model.hxx", "--custom-ops", EXAMPLE / "cuda.json", cwd=tmp_path)
    (tmp_path / "use.cu").write_text('#include "model.hxx"\nvoid use() { model::gpu::Session(); }')
    shell("nvcc", "-std=c++17", *NVCC_STRICT, "-c", "use.cu", cwd=tmp_path)


def test_kernels_on_the_gpu(tmp_path):
    require_tools("nvcc")
    if not has_gpu() or not importlib.util.find_spec("triton"):
        pytest.skip("it needs a GPU and Triton")
    capability = shell("nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader", "--id=0").stdout
    architecture = capability.strip().replace(".", "")
    shell(sys.executable, "-m", "tests.custom.gpu_cases", tmp_path, architecture, cwd=REPOSITORY)
    cases = REPOSITORY / "tests/custom/gpu_cases.cu"
    shell("nvcc", "-std=c++17", f"-arch=sm_{architecture}", "-I.", cases, cwd=tmp_path)
    shell(tmp_path / "a.out")
