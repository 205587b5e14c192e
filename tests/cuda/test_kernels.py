"""Which of the GPU's kernels a model gets, and that each compiles for the GPUs that can't be run here."""

import ctypes
import os
import re

import numpy as np
import onnx
import pytest

from tests.conformance.runners import GENERATOR
from tests.cuda.models import make_model
from tests.differential.harness import make_cases
from tests.differential.sample import Sample
from tests.support.toolchain import EXAMPLE_MODEL, NEEDS_GPU, NVCC_STRICT, require_tools, shell

NVCC = os.environ.get("CUDACXX", "nvcc")


def own_code(model, header, *options):
    shell(GENERATOR, model, "-o", header, "--backend", "cuda", "-q", *options)
    return re.sub(r"\s+", " ", header.read_text().partition("==== The GPU's kernels")[2])


@pytest.mark.parametrize(
    ("name", "in_all", "in_some"),
    [
        ("gpu_blocks.masked_attention", ["RowAttention", "TileAttention"], ["Blind::nan", "for_any_nan"]),
        ("gpu_blocks.attention_with_a_cache", ["RowAttention"], [r"attention\.take.*\} \{.*attention\.take"]),
        ("gpu_blocks.selections", ["cuda::select_smallest"], []),
        ("gpu_blocks.scatters_of_rows", ["scatter_rows"], []),
        (
            "gpu_blocks.heavy_perceptrons",
            [],
            [r"launch_teams[^;]*, true, ", r"launch_teams[^;]*, false, ", r"launch_teams[^;]*<="],
        ),
        ("gpu_blocks.wide_cells", [], [r"Team<threads, 1,", r"Team<threads, [2-8], \d+, true"]),
        ("gpu_blocks.byte_tiles", ["ByteArithmetic"], []),
        ("gpu_blocks.products_of_any_magnitude", ["Tf32"], ["Tf32Gemm", r"Tf32Product<[^>]*, [2-8], \d+>"]),
        ("gpu_blocks.products_of_subnormals", ["Tf32"], []),
        ("gpu_blocks.quotients_of_zeros", ["cuda::quotient"], []),
        ("gpu_blocks.quotients_at_ties", ["cuda::divided"], []),
        ("gpu_kernels.separable_convolutions", [], [r"at<float16>", r"first \+ [24] \*"]),
        (
            "gpu_kernels.bands_for_large_calls",
            [],
            [r"takes_small_way[^;]*launch_bands[^;]*; \} else", r"first \+ 1[34] \*"],
        ),
        (
            "gpu_kernels.chains_of_stencils",
            [],
            ["TensorBandProduct", "cuda::BandProduct", r"Bands bands\{1[23],"],
        ),
        ("gpu_blocks.attention_in_halves", ["HalfWeighing"], []),
        (
            "gpu_blocks.perceptrons_of_one_row",
            ["SliceProduct"],
            ["cluster_blocks = 8", "cluster_blocks = 1"],
        ),
        ("gpu_blocks.attention_as_an_operator", ["Blind::zero>"], []),
    ],
)
def test_the_seeded_models_reach_their_kernels(name, in_all, in_some, tmp_path):
    cases = make_cases([name], range(12), tmp_path)
    texts = [own_code(case.model_path, tmp_path / "model.hxx", *case.options) for case in cases]
    for pattern in in_all:
        assert all(re.search(pattern, text) for text in texts), pattern
    for pattern in in_some:
        assert any(re.search(pattern, text) for text in texts), pattern


def heavy_layer(rows):
    sample = Sample(np.random.default_rng(0))
    hidden = sample.node("MatMul", sample.input([rows, 256]), sample.constant(sample.array([256, 512])))
    sample.output(sample.node("Softmax", hidden))
    return sample.model()


def model_of_every_kernel():
    sample = Sample(np.random.default_rng(0))
    x = sample.input([3, 40, 16])
    weights = sample.node("Softmax", sample.node("MatMul", x, sample.input([3, 16, "keys"])))
    sample.output(sample.node("MatMul", weights, sample.input([3, "keys", 24])))
    sample.output(*sample.nodes(2, "TopK", sample.input([2, "count"]), sample.constant([5])))
    updates = [sample.input([9, 32]), sample.input(["updates", 1], np.int64), sample.input(["updates", 32])]
    sample.output(sample.node("ScatterND", *updates, reduction="add"))
    cell = [sample.constant(sample.array([1, 512, depth])) for depth in (3, 128)]
    sample.output(sample.node("LSTM", sample.input(["steps", 1, 3]), *cell, hidden_size=128))
    signed = sample.constant(sample.array([64, 24], np.int8, -127, 127))
    sample.output(sample.node("MatMulInteger", sample.input(["rows", 64], np.uint8), signed))
    signal = sample.input([1, 16, "times"])
    for _ in range(3):
        signal = sample.node(
            "Relu", sample.node("Conv", signal, sample.constant(sample.array([16, 16, 3])), pads=[1, 1])
        )
    sample.output(signal)
    sample.output(
        sample.node("MatMul", sample.input(["samples", 13]), sample.constant(sample.array([13, 200])))
    )
    return sample.model()


@pytest.mark.parametrize("architecture", [75, 87, 90, 110, 121])
def test_every_kernel_compiles(architecture, tmp_path):
    require_tools(NVCC)
    if f"sm_{architecture}" not in shell(NVCC, "--list-gpu-code").stdout.split():
        pytest.skip("this toolkit doesn't know that GPU")
    onnx.save(model_of_every_kernel(), tmp_path / "model.onnx")
    text = own_code(tmp_path / "model.onnx", tmp_path / "model.hxx", "--precision", "fp16")
    for kernel in (
        "TileAttention",
        "select_smallest",
        "scatter_rows",
        "launch_teams",
        "ByteArithmetic",
        "HalfWeighing",
        "TensorBandProduct",
        "Tf32Product",
    ):
        assert kernel in text
    onnx.save(make_model("policy"), tmp_path / "policy.onnx")
    assert "cluster_blocks = 8" in own_code(tmp_path / "policy.onnx", tmp_path / "policy.hxx")
    onnx.save(heavy_layer(128), tmp_path / "heavy.onnx")
    assert "Tf32Gemm" in own_code(tmp_path / "heavy.onnx", tmp_path / "heavy.hxx")
    (tmp_path / "main.cu").write_text("""
        #include "heavy.hxx"
        #include "model.hxx"
        #include "policy.hxx"
        int main() { heavy::gpu::Session(), model::gpu::Session(), policy::gpu::Session(); }
    """)
    shell(NVCC, "-std=c++17", *NVCC_STRICT, f"-arch=sm_{architecture}", "-cubin", "main.cu", cwd=tmp_path)


def test_a_threads_weights_stay_out_of_its_local_memory(tmp_path):
    require_tools(NVCC)
    sample = Sample(np.random.default_rng(0))
    x = sample.input([100_000, 2])
    for shape in ([2, 64], [64, 64], [64, 6]):
        weights = sample.array(shape)
        weights[1, :3] = np.inf, -np.inf, np.nan
        x = sample.node("Relu", sample.node("MatMul", x, sample.constant(weights)))
    sample.output(x)
    onnx.save(sample.model(), tmp_path / "model.onnx")
    assert "multiply_row" in own_code(tmp_path / "model.onnx", tmp_path / "model.hxx", "--no-demapper")
    (tmp_path / "main.cu").write_text('#include "model.hxx"\nint main() { model::gpu::Session(); }')
    report = shell(NVCC, "-std=c++17", *NVCC_STRICT, "-Xptxas=-v", "-cubin", "main.cu", cwd=tmp_path).stderr
    assert max(map(int, re.findall(r"(\d+) bytes stack frame", report))) < 1000


@pytest.mark.parametrize(("rows", "is_general"), [(1, False), (128, True), (20_000, False)])
def test_blocks_share_heavy_weights_where_rows_are_few(rows, is_general, tmp_path):
    onnx.save(heavy_layer(rows), tmp_path / "model.onnx")
    assert ("Tf32Gemm" in own_code(tmp_path / "model.onnx", tmp_path / "model.hxx")) == is_general


@pytest.mark.parametrize(
    ("name", "options", "answer"),
    [
        ("shifted", [], "its kernel stays"),
        ("reversed", [], "its graph waits"),
        ("branch", [], "its graph waits"),
        ("wide", ["--gemm", "library"], "no, since it launches kernels that can't be called off"),
    ],
)
def test_inspect_says_whether_a_model_can_be_resident(name, options, answer, tmp_path):
    onnx.save(make_model(name), tmp_path / "model.onnx")
    assert f"\n  resident: {answer}" in shell(GENERATOR, "inspect", tmp_path / "model.onnx", *options).stdout


def test_the_host_follows_a_branch_that_may_skip_many_launches(tmp_path):
    steps = " ".join(
        f"s{step} = ReduceSum(z{step}) z{step + 1} = Sub(z{step}, s{step})" for step in range(30)
    )
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 21]>
        lopsided (float[n] z0, bool is_long) => (float[n] y) {{
            y = If(is_long) <then_branch = long () => (float[n] z30) {{ {steps} }},
                             else_branch = short () => (float[n] z) {{ z = Neg(z0) }}>
        }}""")
    onnx.save(model, tmp_path / "model.onnx")
    assert (
        "resident: no, since the host must read"
        in shell(GENERATOR, "inspect", tmp_path / "model.onnx").stdout
    )


@NEEDS_GPU
def test_buffers_are_registered_from_c(tmp_path):
    shell(GENERATOR, "build", EXAMPLE_MODEL, "--device", "cuda", "-o", tmp_path / "libm1.so")
    library = ctypes.CDLL(str(tmp_path / "libm1.so"))
    session, registration = ctypes.c_void_p(), ctypes.c_void_p()
    assert library.m1_create(1, ctypes.byref(session)) == 0
    symbols = np.random.default_rng(0).integers(1, 400, (2, 5000, 2), np.int16)
    staged, in_place = np.zeros((2, 5000, 4), np.int16)

    def demap(llrs):
        pointers = [ctypes.c_void_p(array.ctypes.data) for array in (*symbols, llrs)]
        assert library.m1_demap(session, ctypes.c_size_t(5000), *pointers, ctypes.c_float(16)) == 0

    def register(address):
        size = ctypes.c_size_t(in_place.nbytes)
        return library.m1_register_buffer(session, ctypes.c_void_p(address), size, ctypes.byref(registration))

    demap(staged)
    assert register(None) != 0 and not registration
    assert register(in_place.ctypes.data) == 0 and registration
    demap(in_place)
    library.m1_destroy(session)
    library.m1_unregister_buffer(registration)
    assert staged.any() and np.array_equal(in_place, staged)
