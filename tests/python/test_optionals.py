"""Optional inputs and outputs, in Python, in C++ and in `verify`."""

import numpy as np
import pytest
from onnx import numpy_helper

from tests.support import program
from tests.support.toolchain import DEVICES, STRICT, shell

MODEL = program.parse(
    """g (float[n] x, optional(float[m]) past, optional(float) gain)
      => (float[k] joined, optional(float[n]) scaled, optional(float[m]) echo) {
      has_past = OptionalHasElement(past)
      joined = If(has_past) <
        then_branch = later () => (both) { earlier = OptionalGetElement(past)
                                           both = Concat<axis = 0>(earlier, x) },
        else_branch = first () => (alone) { alone = Identity(x) }>
      has_gain = OptionalHasElement(gain)
      scaled = If(has_gain) <
        then_branch = some () => (full) { factor = OptionalGetElement(gain)
                                          product = Mul(x, factor)
                                          full = Optional(product) },
        else_branch = none () => (empty) { empty = Optional<type = float[n]>() }>
      echo = Identity(past)
    }"""
)
X, PAST, GAIN = np.float32([1, 2]), np.float32([7, 8, 9]), np.array(3, np.float32)
CALLS = [
    ((X, PAST, GAIN), ([7, 8, 9, 1, 2], [3, 6], [7, 8, 9])),
    ((X, None, GAIN), ([1, 2], [3, 6], None)),
    ((X, PAST[:0], None), ([1, 2], None, [])),
    ((X, None, None), ([1, 2], None, None)),
]


@pytest.fixture(scope="module")
def onnx2cpp(tmp_path_factory):
    return program.package(tmp_path_factory.mktemp("cache"))


def listed(arrays):
    return tuple(None if array is None else array.tolist() for array in arrays)


@pytest.mark.parametrize("device", DEVICES)
def test_none_is_absent_in_python(onnx2cpp, device):
    model = onnx2cpp.compile(MODEL, device)
    for inputs, outputs in CALLS:
        assert listed(model(*inputs)) == outputs
    assert listed(model(X, gain=GAIN)) == CALLS[1][1]
    with pytest.raises(TypeError, match="'x'"):
        model(None)


@pytest.mark.parametrize("device", DEVICES)
def test_reading_an_absent_input_fails(onnx2cpp, device):
    model = onnx2cpp.compile(
        program.parse("g (optional(float[2]) x) => (float[2] y) { y = OptionalGetElement(x) }"), device
    )
    with pytest.raises(onnx2cpp.Error, match="the optional 'x' is empty"):
        model(None)
    assert listed(model(X)) == ([1, 2],)


def test_verify_reads_optionals(tmp_path):
    path = program.save(MODEL, tmp_path / "model.onnx")
    for number, call in enumerate(CALLS):
        folder = tmp_path / f"test_data_set_{number}"
        folder.mkdir()
        for kind, values in zip(("input", "output"), call):
            for position, value in enumerate(values):
                array = None if value is None else np.asarray(value, np.float32)
                is_bare = position == 0 or (array is not None and number % 2 == 1)
                message = (
                    numpy_helper.from_array(array) if is_bare else numpy_helper.from_optional(array, "name")
                )
                (folder / f"{kind}_{position}.pb").write_bytes(message.SerializeToString())
    program.run("verify", path, "--data", tmp_path)
    program.run("verify", path)


def test_a_null_pointer_is_absent_whatever_its_sizes(tmp_path):
    program.run(program.save(MODEL, tmp_path / "model.onnx"), "-o", tmp_path / "step.hxx")
    (tmp_path / "user.cpp").write_text("""
      #include "step.hxx"
      using Floats = std::vector<float>;
      static_assert(step::Session::inputs[1].is_optional && step::Session::dimensions.size() == 2);
      int main() {
        const float x[] = {1, 2}, past[] = {7}, gain = 3;
        step::Session session;
        session.reserve(2, 500);
        if (session.infer(2, 500, x, nullptr, &gain) != std::tuple(Floats{1, 2}, Floats{3, 6}, Floats{}))
          return 1;
        return session.infer(2, 1, x, past, nullptr) != std::tuple(Floats{7, 1, 2}, Floats{}, Floats{7});
      }""")
    shell("g++", "-std=c++17", "-fsanitize=address", *STRICT, tmp_path / "user.cpp", "-o", tmp_path / "user")
    shell(tmp_path / "user")
