"""The attributes that each operator takes, against the definitions of its makers."""

from collections import defaultdict

import onnx
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

from tests.conformance.report import supported_operators
from tests.support.program import parse, refusal, run, save


def attributes_of(schemas):
    attributes = defaultdict(set)
    for schema in schemas:
        attributes[f"{schema.domain}.{schema.name}".lstrip(".")] |= {*schema.attributes} - {"consumed_inputs"}
    return attributes


def test_no_attribute_is_taken_that_the_operator_lacks():
    defined = attributes_of([*onnx.defs.get_all_schemas_with_history(), *get_all_operator_schema()])
    defined["Constant"].add("strings_shape")  # How an RModel holds a tensor of strings.
    quantizers = [name for name in supported_operators() if name.endswith(("Quant", "Trunc"))]
    for name in quantizers:  # Neither package has QONNX's schemas.
        defined[name] |= {"signed", "narrow", "rounding_mode"}
    assert [name for name, taken in supported_operators().items() if not taken <= defined[name]] == []


def contrib_model(folder, node):
    graph = f"g (float[1, 16] x, uint8[1, 1, 8] w, float[1] s) => (y) {{ y = com.microsoft.{node} }}"
    return save(parse(graph, '"" : 21, "com.microsoft" : 1'), folder / "m.onnx")


def test_an_unknown_attribute_of_onnxruntime_is_refused(tmp_path):
    message = refusal("inspect", contrib_model(tmp_path, "QuickGelu<alhpa = 1.0>(x)"))
    assert "the attribute 'alhpa' isn't supported; did you mean 'alpha'?" in message


def test_prepacked_weights_are_refused(tmp_path):
    node = "MatMulNBits<K = 16, N = 1, block_size = 16, weight_prepacked = {}>(x, w, s)"
    assert "'weight_prepacked'" in refusal("inspect", contrib_model(tmp_path, node.format(1)))
    assert run("inspect", contrib_model(tmp_path, node.format(0))).returncode == 0
