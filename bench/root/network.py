"""Writes a seeded network to the current folder: as model.onnx, and as layers.txt for SOFIE."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx

WIDTHS = (16, 64, 64, 1)

model = onnx.parser.parse_model(f"""
    <ir_version: 8, opset_import: ["" : 17]>
    network (float[n, {WIDTHS[0]}] x) => (float[n, {WIDTHS[-1]}] y) {{
        s0 = Gemm (x, w0, b0)
        h0 = Relu (s0)
        s1 = Gemm (h0, w1, b1)
        h1 = Relu (s1)
        y = Gemm (h1, w2, b2)
    }}""")
random = np.random.default_rng(0)
lines = []
for layer, (depth, columns) in enumerate(pairwise(WIDTHS)):
    lines.append(f"{depth} {columns}")
    for name, shape in {f"w{layer}": (depth, columns), f"b{layer}": (columns,)}.items():
        values = random.normal(scale=depth**-0.5, size=shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
        lines.append(" ".join(f"{value:.9g}" for value in values.flat))
Path("model.onnx").write_bytes(model.SerializeToString())
Path("layers.txt").write_text("\n".join(lines))
