"""What ONNX Runtime's blocked files and QONNX's quantizers need beyond the right numbers."""

import numpy as np
import pytest
from onnx import numpy_helper

from tests.conformance.cases import DataSet, write_data_sets
from tests.differential.harness import make_cases
from tests.support.program import parse, refusal, run, save


def blocked_convolution(folder, block, filters):
    """As ONNX Runtime stores it: filters padded to whole blocks, in the order OIHW[block]i[block]o."""
    random = np.random.default_rng(0)
    x, weights = np.float32(random.normal(size=(1, 32, 2, 3))), np.float32(random.normal(size=(filters, 32)))
    padded = np.pad(weights, [(0, -filters % block), (0, 0)])
    stored = padded.reshape(-1, block, 32 // block, block).transpose(0, 2, 3, 1).reshape(-1, 32, 1, 1)
    model = parse(
        f"""g (float[1, 32, 2, 3] x) => (y) {{
          blocks = com.microsoft.nchwc.ReorderInput(x)
          sums = com.microsoft.nchwc.Conv(blocks, w)
          y = com.microsoft.nchwc.ReorderOutput<channels = {filters}>(sums)
        }}""",
        '"" : 21, "com.microsoft.nchwc" : 1',
    )
    model.graph.initializer.append(numpy_helper.from_array(stored, "w"))
    write_data_sets(folder, [DataSet({"x": x}, [np.einsum("oi,nihw->nohw", weights, x)])])
    return save(model, folder / "model.onnx")


@pytest.mark.parametrize("block", [8, 16])
def test_the_padding_tells_the_block(tmp_path, block):
    model = blocked_convolution(tmp_path, block, filters=20)
    run("verify", model, "--data", tmp_path)
    assert f"blocks of {block} channels" in refusal("inspect", model, "--nchwc-block", 24 - block)


def test_a_block_that_nothing_tells_is_asked_for(tmp_path):
    model = blocked_convolution(tmp_path, 8, filters=32)
    assert "--nchwc-block 8" in refusal("inspect", model)
    run("verify", model, "--data", tmp_path, "--nchwc-block", 8)


def test_a_quantized_layer_multiplies_bytes(tmp_path):
    for case in make_cases(["qonnx.layer"], range(8), tmp_path):
        run(case.model_path, "-o", tmp_path / "layer.hxx", "--backend", "cpu")
        assert "ByteMatMul<" in (tmp_path / "layer.hxx").read_text()
