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
