"""--shape with extents that are multiples of a name, and what a wrong size is told."""

import numpy as np
import pytest

from tests.support import program, toolchain

MODEL = """g (float[unk__7, 2] x, float[unk__8] y) => (z)
  <int64[2] by_four = {-1, 4}, int64[2] by_three = {-1, 3}> {
  left = Reshape(x, by_four)
  right = Reshape(y, by_three)
  z = Concat<axis = 1>(left, right)
}"""
# A size that is divided as tf2onnx does it.
DIVIDED = """g (float[N] x) => (n) <double share = {%r}> {
  shape = Shape(x)
  real = Cast<to = 11>(shape)
  part = Mul(real, share)
  n = Cast<to = 7>(part)
}"""


@pytest.fixture(scope="module")
def onnx2cpp(tmp_path_factory):
    return program.package(tmp_path_factory.mktemp("cache"))


def test_two_axes_become_one_dimension(onnx2cpp):
    compiled = onnx2cpp.compile(program.parse(MODEL), shapes={"x": ["2*P", 2], "y": ["P * 3"]})
    x, y = np.arange(20, dtype=np.float32).reshape(10, 2), -np.arange(15, dtype=np.float32)
    np.testing.assert_array_equal(compiled(x, y)[0], np.hstack([x.reshape(5, 4), y.reshape(5, 3)]))
    with pytest.raises(ValueError, match=r"'y' must have the shape \['3\*P'\], not \[12\], where P = 5"):
        compiled(x, y[:12])
    with pytest.raises(ValueError, match=r"'x' must have the shape \['2\*P', 2\], not \[9, 2\]"):
        compiled(x[:9], y[:12])


def test_the_command_line(tmp_path):
    model, shapes = program.save(MODEL, tmp_path / "m.onnx"), ["--shape", "x=2*Px2", "--shape", "y=[3*P]"]
    summary = program.run(model, "-o", tmp_path / "m.hxx", *shapes).stderr
    assert "run(P, x, y, z)" in summary and "x: float32[2*P, 2]" in summary
    assert "y: float32[21]" in program.run(model, "-o", tmp_path / "m.hxx", *shapes, "--dim", "P=7").stderr
    assert "matches in 35 values" in program.run("verify", model, *shapes, "--size", "P=5").stdout
    for wrong in ("0*P", "2*3", "P*Q", "2*", "1.5*P"):
        assert "such as 12*P" in program.refusal(model, "-o", tmp_path / "m.hxx", "--shape", f"y=[{wrong}]")


def test_a_wrong_size_is_told_by_the_inputs_axes(onnx2cpp):
    with pytest.raises(onnx2cpp.Error, match=r"this call has x.shape\[0\] = 4, y.shape\[0\] = 9") as refusal:
        onnx2cpp.compile(program.parse(MODEL))(np.zeros((4, 2), np.float32), np.zeros(9, np.float32))
    assert "unk__" not in str(refusal.value)


@pytest.mark.parametrize("divisor", [18, 49])
def test_a_size_that_goes_through_floats_rounds_as_they_do(onnx2cpp, divisor):
    """49 times its reciprocal is less than 1."""
    compiled = onnx2cpp.compile(program.parse(DIVIDED % (1 / divisor)), shapes={"x": [f"{divisor}*P"]})
    for count in range(300):
        assert compiled(np.zeros(divisor * count, np.float32))[0] == int(divisor * count * (1 / divisor))


def test_the_receiver_takes_a_count_of_resource_blocks(tmp_path):
    model = toolchain.public_model("receiver")
    shapes = ["--shape", "rx_slot=1,12*P,13,1,2", "--shape", "h_hat=1,18*P,1,1,2"]
    assert "float32[1, 4, 1, P*12, 13]" in program.run(model, "-o", tmp_path / "m.hxx", *shapes).stderr
    assert "P=24" in program.run("verify", model, *shapes, "--data", model.parent).stdout
