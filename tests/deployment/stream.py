"""A streaming model with results that can be worked out by hand. As a program, it writes one to a file."""

import sys

import numpy as np
import onnx

WIDTH = 64


def stream(gain):
    """y = x * gain^2, by way of two products. The state sums x."""
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 21]>
      g (float[1, {WIDTH}] x, float[1, {WIDTH}] sum) => (float[1, {WIDTH}] y, float[1, {WIDTH}] next) {{
        hidden = MatMul(x, first)
        positive = Relu(hidden)
        y = MatMul(positive, second)
        next = Add(sum, x)
      }}""")
    for name in ("first", "second"):
        model.graph.initializer.append(
            onnx.numpy_helper.from_array(gain * np.eye(WIDTH, dtype=np.float32), name)
        )
    return model


if __name__ == "__main__":
    onnx.save(stream(2), sys.argv[1])
