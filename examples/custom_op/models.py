"""Usage: models.py FOLDER. Writes one network twice: as custom.onnx, and as standard.onnx."""

import sys
from pathlib import Path

import numpy as np
import onnx

CUSTOM = "normal = example.RmsNorm <epsilon = 0.01> (hidden, gain)"
STANDARD = """
    squares = Mul (hidden, hidden)
    mean = ReduceMean <axes = [1]> (squares)
    epsilon = Constant <value_float = 0.01> ()
    padded = Add (mean, epsilon)
    root = Sqrt (padded)
    unit = Div (hidden, root)
    normal = Mul (unit, gain)
"""


def network(normalization: str) -> bytes:
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17, "example" : 1]>
        network (float[n, 24] x) => (float[n, 8] y) {{
            sums = MatMul (x, first)
            hidden = Relu (sums)
            {normalization}
            y = MatMul (normal, second)
        }}""")
    random = np.random.default_rng(1)
    for name, shape in {"first": (24, 160), "gain": (160,), "second": (160, 8)}.items():
        weights = random.normal(scale=0.3, size=shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    return bytes(model.SerializeToString())


if __name__ == "__main__":
    for name, normalization in {"custom": CUSTOM, "standard": STANDARD}.items():
        Path(sys.argv[1], f"{name}.onnx").write_bytes(network(normalization))
