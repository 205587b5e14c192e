"""Usage: rms_norm.py FOLDER ARCHITECTURE. Compiles the Triton kernel that FOLDER/triton.json declares."""

import json
import sys
from pathlib import Path

import triton
import triton.language as tl
from ahead_of_time import compile_kernel  # type: ignore[import-not-found]


@triton.jit  # type: ignore[untyped-decorator]
def rms_norm(x, gain, y, width, epsilon, lanes: tl.constexpr):  # type: ignore[no-untyped-def]
    columns = tl.arange(0, lanes)
    inside = columns < width
    row = tl.program_id(0).to(tl.int64) * width + columns
    values = tl.load(x + row, mask=inside, other=0.0)
    scale = tl.rsqrt(tl.sum(values * values) / width + epsilon)
    tl.store(y + row, values * scale * tl.load(gain + columns, mask=inside), mask=inside)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    declared = json.loads((folder / "triton.json").read_text())["operators"][0]["triton"]
    compile_kernel(rms_norm, declared["signature"], {"lanes": 256}, int(sys.argv[2]), folder / "rms_norm")
