"""Usage: python -m tests.custom.gpu_cases FOLDER ARCHITECTURE. Writes the headers of gpu_cases.cu."""

import json
import shutil
import sys
from pathlib import Path

import triton
import triton.language as tl

from examples.custom_op.ahead_of_time import compile_kernel
from tests.support.program import parse, run, save

RAMP_SIGNATURE = ["*fp32:16", "*fp32:16", "i32", "fp32", "i64"]
RAMP_SOURCE = """
template <class Real>
__global__ void ramp(const Real* x, Real* y, std::int64_t rows, std::int64_t columns, float scale,
                     std::int64_t offset) {
  extern __shared__ float staged[];
  const std::int64_t row = blockIdx.z * 4 + threadIdx.y, column = blockIdx.x * 32 + threadIdx.x;
  if (row >= rows || column >= columns) return;
  volatile float& last = staged[16383 - threadIdx.y * 32 - threadIdx.x];
  last = x[row * columns + column];
  y[row * columns + column] = last * scale + (offset + row);
}
"""
RAMP = "test.Ramp <scale = 2.0, offset = -3>"
ALONE = f"g (float[r, c] x) => (float[r, c] y) {{ y = {RAMP} (x) }}"
LOOPED = f"""g (float[r, c] x) => (float[r, c] y) {{
    shape = Shape <end = 1> (x)
    trips = Squeeze (shape)
    y = Loop (trips, , x) <body = step (int64 i, bool go, float[r, c] a) => (bool again, float[r, c] b) {{
        again = Identity (go)
        b = {RAMP} (a)
    }}>
}}"""
FILTERED = f"""g (float[r, c] x, bool[r] keep) => (float[k, c] y) {{
    kept = Compress <axis = 0> (x, keep)
    y = {RAMP} (kept)
}}"""
PRODUCT = "g (float[128, 64] a, float[64, 128] b) => (float[128, 128] y) { y = test.Product (a, b) }"


@triton.jit
def ramp(x, y, columns, scale, offset):
    row = tl.program_id(1)
    column = tl.program_id(0) * 512 + tl.arange(0, 512)
    values = tl.load(x + row * columns + column, mask=column < columns)
    tl.store(y + row * columns + column, values * scale + (offset + row), mask=column < columns)


@triton.jit
def product(a, b, y):
    wide, deep = tl.arange(0, 128), tl.arange(0, 64)
    left = tl.load(a + wide[:, None] * 64 + deep[None, :])
    right = tl.load(b + deep[:, None] * 128 + wide[None, :])
    tl.store(y + wide[:, None] * 128 + wide[None, :], tl.dot(left, right))


def tensor(name, *shape):
    return {"name": name, "type": "float32", "shape": shape}


def ramp_operator(**implementation):
    return {
        "type": "Ramp",
        "inputs": [tensor("x", "rows", "columns")],
        "outputs": [tensor("y", "rows", "columns")],
        "attributes": [{"name": "scale", "type": "float32"}, {"name": "offset", "type": "int64"}],
    } | implementation


def triton_ramp(binary, signature=RAMP_SIGNATURE):
    return ramp_operator(
        triton={
            "binary": binary,
            "metadata": Path(binary).stem + ".json",
            "arguments": ["x", "y", "columns", "scale", "offset"],
            "signature": signature,
            "grid": ["ceil_div(columns, 512)", "rows"],
        }
    )


CUDA_RAMP = ramp_operator(
    cuda={
        "source": "ramp.cuh",
        "function": "ramp",
        "arguments": ["x", "y", "rows", "columns", "scale", "offset"],
        "grid": ["ceil_div(columns, 32)", 1, "ceil_div(rows, 4)"],
        "block": [32, 4],
        "shared_bytes": 65536,
    }
)
TRITON_PRODUCT = {
    "type": "Product",
    "inputs": [tensor("a", 128, 64), tensor("b", 64, 128)],
    "outputs": [tensor("y", 128, 128)],
    "triton": {
        "binary": "product.cubin",
        "metadata": "product.json",
        "arguments": ["a", "b", "y"],
        "signature": ["*fp32:16"] * 3,
        "grid": [1],
    },
}
CASES = {
    "from_cubin": (ALONE, triton_ramp("ramp.cubin")),
    "from_ptx": (ALONE, triton_ramp("ramp.ptx")),
    "from_source": (ALONE, CUDA_RAMP),
    "looped": (LOOPED, CUDA_RAMP),
    "filtered": (FILTERED, triton_ramp("ramp.cubin")),
    "product": (PRODUCT, TRITON_PRODUCT),
    "other_gpu": (ALONE, triton_ramp("other.cubin")),
    "other_signature": (ALONE, triton_ramp("bare.cubin", [*RAMP_SIGNATURE[:4], "i32"])),
}


def write_headers(folder, architecture):
    compile_kernel(ramp, RAMP_SIGNATURE, {}, architecture, folder / "ramp")
    compile_kernel(ramp, RAMP_SIGNATURE, {}, 90 if architecture < 90 else 80, folder / "other")
    compile_kernel(product, ["*fp32:16"] * 3, {}, architecture, folder / "product")
    # With Triton's own metadata alone, only the session can find a wrong signature.
    metadata = json.loads((folder / "ramp.json").read_text())
    del metadata["compiled_signature"]
    (folder / "bare.json").write_text(json.dumps(metadata))
    shutil.copy(folder / "ramp.cubin", folder / "bare.cubin")
    (folder / "ramp.cuh").write_text(RAMP_SOURCE)
    for name, (graph, operator) in CASES.items():
        declarations = folder / "operators.json"
        declarations.write_text(json.dumps({"version": 1, "operators": [operator | {"domain": "test"}]}))
        model = save(parse(graph, '"" : 21, "test" : 1'), folder / "model.onnx")
        run(model, "-o", folder / f"{name}.hxx", "--backend=cuda", "--custom-ops", declarations)


if __name__ == "__main__":
    write_headers(Path(sys.argv[1]), int(sys.argv[2]))
