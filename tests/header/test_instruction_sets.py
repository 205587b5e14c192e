"""The kernels that differ most between instruction sets, in one model, on each set."""

import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.differential.harness import onnxruntime_session
from tests.differential.sample import Sample
from tests.support import toolchain
from tests.support.program import run
from tests.support.toolchain import ARM_COMPILER, ARM_EMULATOR

# The compiler, its flags, and what the processor must have.
BUILDS = {
    "sse2": ("g++", "-O1 -march=x86-64", "sse2"),
    "avx2": ("g++", "-O2 -march=x86-64-v3", "avx2"),
    "avx_vnni": ("g++", "-O1 -march=x86-64-v3 -mavxvnni", "avx_vnni"),
    "avx512": ("g++", "-O1 -march=x86-64-v4", "avx512vl"),
    "neon": (ARM_COMPILER, "-O1 -march=armv8-a", ""),
    "neon_dot": (ARM_COMPILER, "-O1 -march=armv8.2-a+dotprod", ""),
    "clang": ("clang++", "-O1 -march=native", ""),
    "clang_baseline": ("clang++", "-O1", ""),
    "sanitizers": ("g++", "-O0 -march=native -fsanitize=address,undefined -fno-sanitize-recover=all", ""),
    "nvcc_avx512": ("nvcc", "-x cu -arch=sm_87 -Xcompiler=-march=x86-64-v4", "avx512vl"),
    "nvcc_avx2": ("nvcc", "-x cu -arch=sm_87 -Xcompiler=-march=x86-64-v3", "avx2"),
}


def sample_model():
    sample = Sample(np.random.default_rng(0))
    image = sample.input([1, 20, 21, 19])
    for taps in (3, 5):
        weights = sample.constant(sample.array([20, 20, taps, taps], low=-0.1, high=0.1))
        image = sample.node("Conv", image, weights, pads=[taps // 2] * 4)
    stored = sample.node(
        "DequantizeLinear",
        sample.input([1, 3, 9, 9], np.int8, -128, 127),
        sample.constant(0.5),
        sample.constant(-7, np.int8),
    )
    counts = sample.node(
        "DequantizeLinear",
        sample.constant(sample.array([20, 3, 3, 3], np.int8, -128, 127)),
        sample.constant(0.25),
    )
    narrow = sample.node("MatMul", sample.input([45, 4]), sample.constant(sample.array([4, 8])))
    for filters, channels in ((8, 20), (3, 8)):
        weights = sample.constant(sample.array([filters, channels, 3, 3], low=-0.1, high=0.1))
        image = sample.node("Conv", image, weights, pads=[1] * 4)
    image = sample.node("MatMul", image, sample.input([19, 21]))
    nibbles = sample.array([256, 70], np.int8, -7, 7) * sample.array([70], low=0.01, high=0.02)
    packed = [sample.node("MatMul", sample.input([rows, 256]), sample.constant(nibbles)) for rows in (1, 5)]
    chosen, _ = sample.nodes(2, "TopK", sample.input([3, 77]), sample.constant([9]))
    steps = sample.constant(0.015625), sample.constant(5, np.uint8)

    def rounded(x):
        return sample.node("DequantizeLinear", sample.node("QuantizeLinear", x, *steps), *steps)

    pixels = rounded(sample.input([1, 3, 4, 22]))
    light = sample.node(
        "DequantizeLinear",
        sample.constant(sample.array([28, 3, 3, 3], np.int8, -60, 60)),
        sample.constant(0.0625),
    )
    skipped = sample.node(
        "DequantizeLinear", sample.input([1, 2, 20, 28], np.uint8, 0, 99), sample.constant(0.0123)
    )
    skipped = sample.node("Transpose", skipped, perm=[0, 3, 1, 2])
    sums = rounded(sample.node("Add", rounded(sample.node("Conv", pixels, light)), skipped))
    taps = sample.node(
        "DequantizeLinear",
        sample.constant(sample.array([28, 1, 3, 3], np.int8, -128, 127)),
        sample.constant(2.0**-8),
    )
    sums = rounded(sample.node("Conv", sums, taps, pads=[1] * 4, group=28))
    sums = rounded(sample.node("MaxPool", sums, kernel_shape=[3, 3], pads=[1] * 4))
    sums = sample.node("Conv", sums, sample.constant(sample.array([8, 28, 1, 1], np.int8), np.float32))
    sample.output(image, sample.node("Conv", stored, counts, pads=[1] * 4), narrow, *packed, chosen, sums)
    model = sample.model()
    for output in model.graph.output:
        output.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    return model, sample.feeds()[0]


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    model, feeds = sample_model()
    onnx.save(model, folder / "model.onnx")
    run(folder / "model.onnx", "-o", folder / "model.hxx", "--backend", "cpu")
    for name, array in feeds.items():
        array.tofile(folder / name)
    return (
        folder,
        [folder / name for name in feeds],
        onnxruntime_session(folder / "model.onnx").run(None, feeds),
    )


def test_the_model_has_those_kernels(case, tmp_path):
    text = (case[0] / "model.hxx").read_text()
    for call in (
        "Convolution<3, 3,",
        "Convolution<5, 5,",
        "ByteMatMul<uint8_t, 5, Listed>{",
        "ByteMatMul<float, bytes::unrounded>{",
        "ByteFilter<3, 3, 1, 1, 28, RequantizedSums<5>>",
        "store_largest(t_",
        "bytes::FixedPointSum{",
        "for_transposed(t_",
        "NarrowMatMul<8, 2,",
        "NarrowMatMul<3, 4,",
        "store_tile<8>",
        "multiply_packed<70>",
        "select_few(int64_t",
        "simd::store_interleaved(",
    ):
        assert call in text
    run(case[0] / "model.onnx", "-o", tmp_path / "direct.hxx", "--convolution", "direct")
    assert "winograd" not in (tmp_path / "direct.hxx").read_text()


@pytest.mark.parametrize("build", BUILDS)
def test_results(case, build, tmp_path):
    folder, inputs, wanted = case
    compiler, flags, feature = BUILDS[build]
    emulator = ARM_EMULATOR if compiler == ARM_COMPILER else []
    toolchain.require_tools(compiler, *emulator[:1])
    warnings = toolchain.NVCC_STRICT if compiler == "nvcc" else toolchain.STRICT
    source, program = Path(__file__).parent / "one_call.cpp", tmp_path / "program"
    toolchain.shell(compiler, "-std=c++17", *flags.split(), *warnings, f"-I{folder}", source, "-o", program)
    if feature and not toolchain.processor_has(feature):
        pytest.skip(f"compiled, but this processor has no {feature}")

    command = [*emulator, program, "2", *inputs, *(str(want.nbytes) for want in wanted)]
    values = np.frombuffer(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout, np.float32)
    floats, exact, *others = np.split(values, np.cumsum([want.size for want in wanted[:-1]]))
    np.testing.assert_allclose(floats, wanted[0].ravel(), rtol=0, atol=3e-6 * np.abs(wanted[0]).max())
    np.testing.assert_array_equal(exact, wanted[1].ravel())
    for got, want in zip(others, wanted[2:], strict=True):
        np.testing.assert_allclose(got, want.ravel(), rtol=0, atol=1e-5)
