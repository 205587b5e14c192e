"""The small models of the CUDA cases."""

import numpy as np
import onnx.parser
from onnx import numpy_helper

GRAPHS = {
    "shifted": "(uint8[n, 3] x, uint8[3] shift) => (uint8[n, 3] y) { y = Add(x, shift) }",
    "reversed": """(float[n] x) => (float[n] y) {
        backwards = Slice(x, minus_one, far, zero, minus_one)
        sum = ReduceSum(x)
        y = Sub(backwards, sum)
    }""",
    "draws": "(float[n] x) => (float[n] y) { y = RandomUniformLike(x) }",
    "extended": """(float[n] x, optional(float[m]) past) => (float[k] y) {
        has_past = OptionalHasElement(past)
        y = If(has_past) <
            then_branch = later () => (z) {
                earlier = OptionalGetElement(past)
                z = Concat<axis = 0>(earlier, x)
            },
            else_branch = first () => (z) { z = Neg(x) }>
    }""",
    "lookup": "(int64[n] x) => (float[n] y) { y = Gather(table, x) }",
    "positives": """(float[n] x) => (float[m] y) {
        wanted = Greater(x, nothing)
        y = Compress(x, wanted)
    }""",
    "branch": """(float[n] x) => (float[n] y) {
        sum = ReduceSum<keepdims = 0>(x)
        positive = Greater(sum, nothing)
        large = Greater(sum, one)
        z = If(positive) <
            then_branch = outer () => (float[n] u) {
                u = If(large) <
                    then_branch = swapped () => (float[n] v) {
                        pairs = Reshape(x, in_pairs)
                        turned = Slice(pairs, minus_one, far, minus_one, minus_one)
                        shape = Shape(x)
                        v = Reshape(turned, shape)
                    },
                    else_branch = squared () => (float[n] v) { v = Mul(x, x) }>
            },
            else_branch = negated () => (float[n] u) { u = Neg(x) }>
        y = Slice(z, minus_one, far, zero, minus_one)
    }""",
    "library_branch": """(float[n, 40] x) => (float[n, 40] y) {
        sum = ReduceSum<keepdims = 0>(x)
        positive = Greater(sum, nothing)
        y = If(positive) <
            then_branch = summed () => (float[n, 40] z) { z = MatMul(x, triangle) },
            else_branch = negated () => (float[n, 40] z) { z = Neg(x) }>
    }""",
    "countdown": """(float[n] x, int64 trips) => (float[n] y) {
        y = Loop(trips, always, x) <body = step (int64 i, bool go, float[n] a) => (bool more, float[n] b) {
            more = Identity(go)
            backwards = Slice(a, minus_one, far, zero, minus_one)
            b = Sub(backwards, one)
        }>
    }""",
    "wide": """(float[n, 40] x) => (float[n, 40] y) {
        sums = Gemm(x, triangle, ones)
        y = Relu(sums)
    }""",
    "policy": """(float[1, 256] x) => (float[1, 256] y) {
        sums = MatMul(x, large_triangle)
        positive = Relu(sums)
        y = MatMul(positive, large_triangle)
    }""",
    "tenfold": f"""({", ".join(f"float[n] x{port}" for port in range(10))})
            => ({", ".join(f"float[n] y{port}" for port in range(10))}) {{
        {" ".join(f"y{port} = Slice(x{9 - port}, minus_one, far, zero, minus_one)" for port in range(10))}
    }}""",
}

CONSTANTS = {
    "minus_one": np.array([-1]),
    "in_pairs": np.array([-1, 2]),
    "zero": np.array([0]),
    "far": np.array([np.iinfo(np.int64).min]),
    "always": np.array(True),
    "nothing": np.array(0, np.float32),
    "one": np.array(1, np.float32),
    "table": np.array([10, 20, 30], np.float32),
    "triangle": np.triu(np.ones((40, 40), np.float32)),
    "large_triangle": np.triu(np.ones((256, 256), np.float32)),
    "ones": np.ones(40, np.float32),
}


def make_model(name):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {name} {GRAPHS[name]}')
    model.graph.initializer.extend(numpy_helper.from_array(value, key) for key, value in CONSTANTS.items())
    return model
