"""What no random comparison covers: invalid nodes, and values worked out from the specification."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from tests.conformance.cases import EXACT, Case, DataSet, Tolerance, write_data_sets
from tests.conformance.judge import Verdict
from tests.conformance.runners import interpret

INF, NAN = np.inf, np.nan


def floats(*shape):
    return np.ones(shape, np.float32)


def single(values):
    return np.array(values, np.float32)


def typed(bits, element_type):
    return np.array(bits, np.uint8).view(helper.tensor_dtype_to_np_dtype(element_type))


def run(folder, operator, operands, wanted, tolerance, opset=29, **attributes):
    """Arrays are inputs, and lists are constants."""
    names = [f"x{position}" if operand is not None else "" for position, operand in enumerate(operands)]
    domain, _, op_type = operator.rpartition(".")
    node = helper.make_node(op_type, names, ["y"], domain=domain, **attributes)
    graph = helper.make_graph([node], "case", [], [])
    graph.output.add(name="y")
    feeds = {}
    for name, operand in zip(names, operands, strict=True):
        if isinstance(operand, list):
            graph.initializer.append(onnx.numpy_helper.from_array(np.array(operand), name))
        elif operand is not None:
            element = helper.np_dtype_to_tensor_dtype(operand.dtype)
            graph.input.append(helper.make_tensor_value_info(name, element, operand.shape))
            feeds[name] = operand
    write_data_sets(folder, [DataSet(feeds, [wanted])])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)]), folder / "model.onnx")
    return interpret(Case(operator, folder, tolerance), folder)


IMAGE, KERNEL = floats(1, 4, 5, 5), floats(2, 4, 3, 3)

INVALID = [
    ("Add", [floats(2), np.ones(2, np.int32)], {}, "float32 and int32"),
    ("Add", [floats(2), floats(3)], {}, "must broadcast"),
    ("Add", [typed([1], TensorProto.FLOAT8E5M2)] * 2, {}, "has the type float8e5m2"),
    ("Sqrt", [np.ones(2, np.int32)], {}, "must be a float"),
    ("And", [floats(2), floats(2)], {}, "must be bool"),
    ("BitShift", [np.ones(2, np.uint8)] * 2, {"direction": "UP"}, "one of: LEFT, RIGHT"),
    ("Clip", [floats(2), floats(2)], {}, "min must have one element"),
    ("Cast", [floats(2)], {"to": TensorProto.STRING}, "strings"),
    ("BitCast", [floats(2)], {"to": TensorProto.INT16}, "differ in width"),
    ("Dropout", [floats(2), single(1.5), np.array(True)], {}, "below 1"),
    ("MatMul", [floats(2, 3), floats(4, 2)], {}, "3 and 4, must be equal"),
    ("MatMul", [floats(), floats(2)], {}, "rank 1 or more"),
    ("Gemm", [floats(1, 3), floats(3, 2), floats(2, 2)], {}, "must broadcast to"),
    ("Det", [floats(2, 3)], {}, "square"),
    ("Einsum", [floats(2, 3)], {"equation": "ii"}, "diagonal"),
    ("Einsum", [floats(2, 3)], {"equation": "ij->k"}, "one of the inputs'"),
    ("Einsum", [floats(2, 3)], {"equation": "i"}, "doesn't fit rank 2"),
    ("Einsum", [floats(2, 3)], {"equation": "ij,jk"}, "2 terms for 1 inputs"),
    ("ReduceSum", [floats(2, 3), [1, -1]], {}, "listed twice"),
    ("ArgMax", [floats(2, 0)], {"axis": 1}, "empty axis"),
    ("Softmax", [floats(2, 3)], {"axis": 2}, "out of range for rank 2"),
    ("Conv", [IMAGE, KERNEL], {"strides": [0, 1]}, "'strides' holds 0"),
    ("Conv", [IMAGE, KERNEL], {"pads": [1, 1]}, "must have 4 values"),
    ("Conv", [IMAGE, KERNEL], {"group": 0}, "must be positive"),
    ("Conv", [IMAGE, KERNEL], {"group": 2}, "has 4 channels"),
    ("Conv", [IMAGE, floats(3, 2, 3, 3)], {"group": 2}, "into 2 groups"),
    ("Conv", [IMAGE, KERNEL], {"kernel_shape": [2, 2]}, "kernel_shape"),
    ("Conv", [IMAGE, KERNEL], {"dilations": [4, 4]}, "must fit"),
    ("Conv", [IMAGE, floats(1, 4, 6, 6)], {}, "must fit"),
    ("Conv", [IMAGE, KERNEL], {"auto_pad": "SAME"}, "SAME_UPPER"),
    ("Conv", [IMAGE, KERNEL, floats(3)], {}, "the bias must have the shape"),
    ("ConvTranspose", [IMAGE, floats(4, 1, 1, 1)], {"pads": [3, 3, 3, 3]}, "exceed the output"),
    ("MaxPool", [IMAGE], {}, "'kernel_shape' is missing"),
    ("MaxUnpool", [floats(1, 1, 1), np.array([[[2]]])], {"kernel_shape": [2]}, "out of range"),
    ("BatchNormalization", [IMAGE, *[floats(3)] * 4], {}, "must have the shape"),
    ("GroupNormalization", [IMAGE, floats(4), floats(4)], {"num_groups": 3}, "must divide"),
    ("NegativeLogLikelihoodLoss", [floats(1, 3), np.array([3])], {}, "out of range"),
    ("Resize", [IMAGE], {}, "exactly one of"),
    ("Resize", [IMAGE, None, [1.0, 1.0, 0.0, 1.0]], {}, "must be positive"),
    ("Resize", [IMAGE, None, None, [2, 2]], {}, "2 sizes for 4 axes"),
    ("RoiAlign", [IMAGE, floats(1, 4), np.array([1])], {}, "out of range"),
    ("DFT", [floats(1, 8, 3)], {}, "last axis must be 1"),
    ("STFT", [floats(1, 8, 1), [0], None, [4]], {}, "must be positive"),
    ("DequantizePacked", [np.zeros(66, np.uint8)], {"format": "gguf:iq2_xxs", "shape": [256]}, "one of"),
    ("DequantizePacked", [np.zeros(19, np.uint8)], {"format": "gguf:q4_0", "shape": [32]}, "shape [18]"),
    ("Unpack", [np.zeros(3, np.uint8), [5]], {"bits": 3}, "as many words"),
    ("Pack", [np.zeros(3, np.uint8)], {"radix": 3, "group_size": 40}, "2^63"),
    ("SwiGLU", [floats(2), floats(1)], {}, "must have the shape"),
    ("GroupedMatMul", [floats(1, 1), floats(2, 1, 1), np.array([[-1]])], {}, "out of range"),
    ("Attention", [floats(1, 3, 2, 2), floats(1, 2, 2, 2), floats(1, 2, 2, 2)], {}, "must divide"),
]


@pytest.mark.parametrize(("operator", "operands", "attributes", "message"), INVALID)
def test_an_invalid_node_is_refused(operator, operands, attributes, message, tmp_path):
    result = run(tmp_path, operator, operands, floats(), EXACT, **attributes)
    assert result.verdict == Verdict.REFUSED
    assert message in result.detail


def exponents(*codes):
    return typed(codes, TensorProto.FLOAT8E8M0)


POWERS = single([0, 2.0**-127, 1, 1.25, 1.5, 3e38, INF, NAN])
TO_EXPONENT = {"to": TensorProto.FLOAT8E8M0}
RAMP = single([[[0, 1, 2, 3, 4]]])
ALIGNED = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
UNIGRAMS = {
    **{"min_gram_length": 1, "max_gram_length": 1, "max_skip_count": 0, "ngram_counts": [0]},
    **{"pool_int64s": [1, 2, 3], "ngram_indexes": [2, 0, 1], "weights": [1.0, 10.0, 100.0]},
}
FAR_GRID = single([[[[INF, 0], [-1e30, 0], [0, 0]]]])

VALUES = [
    ("Cast", [POWERS], TO_EXPONENT, exponents(0, 0, 127, 128, 128, 254, 254, 255)),
    ("Cast", [POWERS], {**TO_EXPONENT, "round_mode": "down"}, exponents(0, 0, 127, 127, 127, 254, 254, 255)),
    (
        "Cast",
        [POWERS],
        {**TO_EXPONENT, "round_mode": "nearest", "saturate": 0},
        exponents(255, 0, 127, 127, 128, 255, 255, 255),
    ),
    # Rounding to float32 first would make this a tie, and give 1.
    (
        "Cast",
        [np.array([1.0625 + 1e-12])],
        {"to": TensorProto.FLOAT8E4M3FN},
        typed([0x39], TensorProto.FLOAT8E4M3FN),
    ),
    (
        "BitCast",
        [np.array([0x7C01], np.uint16).view(np.float16)],
        {"to": TensorProto.UINT16},
        np.array([0x7C01], np.uint16),
    ),
    (
        "BitCast",
        [typed([0xF, 0x2], TensorProto.FLOAT4E2M1)],
        {"to": TensorProto.INT4},
        typed([0xF, 0x2], TensorProto.INT4),
    ),
    (
        "Add",
        [floats(2, 2), single([1, 2])],
        {"opset": 6, "broadcast": 1, "axis": 0},
        single([[2, 2], [3, 3]]),
    ),
    ("Gemm", [np.array([[2**60 + 1]]), np.array([[1]])], {"alpha": 2.0}, np.array([[2**61 + 2]])),
    ("ReduceLogSumExp", [single([[-INF, -INF], [INF, 0]]), [1]], {"keepdims": 0}, single([-INF, INF])),
    (
        "GroupNormalization",
        [single([[[0], [2]]]), single([3]), single([1])],
        {"opset": 18, "num_groups": 1, "epsilon": 0.0},
        single([[[-2], [4]]]),
    ),
    (
        "Conv",
        [RAMP, floats(1, 1, 2)],
        {"auto_pad": "SAME_LOWER", "dilations": [3]},
        single([[[1, 2, 3, 5, 2]]]),
    ),
    ("Conv", [RAMP, floats(1, 1, 1)], {"auto_pad": "SAME_UPPER", "strides": [5]}, single([[[0]]])),
    ("Resize", [RAMP, None, [1.0, 1.0, 0.5]], {"opset": 18, **ALIGNED}, single([[[0, 4]]])),
    ("Resize", [RAMP, None, [1.0, 1.0, 0.5]], {"opset": 19, **ALIGNED}, single([[[0, 4]]])),
    ("GridSample", [RAMP[None], FAR_GRID], {}, single([[[[0, 0, 2]]]])),
    ("GridSample", [RAMP[None], FAR_GRID], {"padding_mode": "border"}, single([[[[4, 0, 2]]]])),
    (
        "Attention",
        [floats(1, 1, 1, 1), floats(1, 1, 2, 1), single([[[[1], [3]]]]), floats(1, 1)],
        {"opset": 23},
        single([[[[2]]]]),
    ),
    # A hidden key has no share, even under a cap. A query that sees none gives 0.
    (
        "Attention",
        [floats(1, 1, 2, 1), floats(1, 1, 2, 1), single([[[[1], [3]]]]), single([[-INF, 0], [-INF, -INF]])],
        {"softcap": 0.5},
        single([[[[3], [0]]]]),
    ),
    (
        "MaxUnpool",
        [single([[[[7]]]]), np.array([[[[3]]]]), [1, 1, 2, 3]],
        {"kernel_shape": [2, 2]},
        single([[[[0, 0, 0], [7, 0, 0]]]]),
    ),
    ("TfIdfVectorizer", [np.array([1, 1, 3])], {**UNIGRAMS, "mode": "TFIDF"}, single([0, 100, 2])),
    ("TfIdfVectorizer", [np.array([1, 1, 3])], {**UNIGRAMS, "mode": "IDF"}, single([0, 100, 1])),
    ("Pad", [single([1, 2, 3]), [5, 0]], {"mode": "reflect"}, single([2, 1, 2, 3, 2, 1, 2, 3])),
    ("HammingWindow", [[2]], {"opset": 28}, single([4 / 46, 1])),
    ("HammingWindow", [[2]], {}, single([0.08, 1])),
    (
        "ScatterND",
        [np.array([2**63 - 1]), [[0]], np.array([2**63 - 2])],
        {"reduction": "mean"},
        np.array([2**63 - 2]),
    ),
    ("STFT", [RAMP[0], [2], None, [2]], {}, single([[[[1, 0], [-1, 0]], [[5, 0], [-1, 0]]]])),
    # ONNX Runtime defines it, but has no kernel. The means are (20 - 10) / 2 and (44 - 10) / 2.
    (
        "com.microsoft.QLinearReduceMean",
        [np.uint8([[10, 30], [40, 48]]), single(0.5), np.uint8(10), single(0.25), np.uint8(3)],
        {"axes": [-1], "keepdims": 0},
        np.uint8([23, 71]),
    ),
]


@pytest.mark.parametrize(("operator", "operands", "attributes", "wanted"), VALUES)
def test_a_value(operator, operands, attributes, wanted, tmp_path):
    result = run(tmp_path, operator, operands, wanted, Tolerance(relative=1e-6, of_largest=0), **attributes)
    assert result.verdict == Verdict.PASSED, result
