"""first_difference."""

import numpy as np
import pytest

from tests.support.program import package, parse

# The nodes are out of order, and nothing needs the last.
LAYERS = """g (float[n] x) => (y) <float factor = {3.25}> {
  [third] y = Tanh(b)
  [first] a = Sin(x)
  [second] b = Mul(a, factor)
  unused = Mul(x, factor)
}"""
INPUTS = {"x": np.float32([0.1, np.nan, -0.3])}


@pytest.fixture(scope="module")
def onnx2cpp(tmp_path_factory):
    return package(tmp_path_factory.mktemp("cache"))


def test_a_right_model_has_none(onnx2cpp):
    assert onnx2cpp.first_difference(parse(LAYERS), INPUTS, outputs=["a"]) is None


def test_it_names_the_layer_that_a_compiler_gets_wrong(onnx2cpp, tmp_path, monkeypatch):
    faulty = tmp_path / "faulty"
    faulty.write_text(
        '#!/bin/sh\nsed -i "s/3\\.25/3.5/g; s/0x1\\.ap+1/3.5/g" "$TMPDIR"/model.hxx 2>/dev/null\n'
        'exec c++ "$@"\n'
    )
    faulty.chmod(0o755)
    monkeypatch.setenv("CXX", str(faulty))
    found = onnx2cpp.first_difference(parse(LAYERS), INPUTS)
    assert str(found) == "'b', from the Mul node 'second', is off by up to 0.0739"
    np.testing.assert_allclose(found.expected, 3.25 * np.sin(INPUTS["x"]), rtol=1e-5)
    assert onnx2cpp.first_difference(parse(LAYERS), INPUTS, rtol=0.1) is None
