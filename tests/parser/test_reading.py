"""What the parser reads must come out of compiled code as ONNX's own library reads it."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.support.program import package, parse, run, save

TYPES = sorted(set(TensorProto.DataType.values()) - {0, 8, 14, 15})


@pytest.fixture(scope="module")
def onnx2cpp(tmp_path_factory):
    return package(tmp_path_factory.mktemp("cache"))


def model_of(outputs, nodes=(), **graph):
    ports = [onnx.ValueInfoProto(name=name) for name in outputs]
    return helper.make_model(
        helper.make_graph(nodes, "g", [], ports, **graph), opset_imports=[helper.make_opsetid("ai.onnx", 25)]
    )


def values_of(code):
    dtype = helper.tensor_dtype_to_np_dtype(code)
    if dtype.kind in "iu":
        return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1, 5], dtype)
    if code in (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16):
        return np.array([-0.0, np.inf, np.nan, 2.0**-24, -1.5]).astype(dtype)
    unsigned = code in (TensorProto.UINT2, TensorProto.UINT4, TensorProto.FLOAT8E8M0)
    return np.array([1, 2, 1, 1, 2] if unsigned else [1, -2, 0, -1, 1]).astype(dtype)


def test_every_type_in_every_encoding(onnx2cpp, tmp_path):
    tensors, expected, external = [], {}, bytearray(b"pad")
    for code in TYPES:
        values = values_of(code)
        raw = numpy_helper.from_array(values, f"raw {code}")
        typed = helper.make_tensor(f"typed {code}", code, values.shape, values)
        assert not typed.raw_data
        outside = TensorProto(name=f"external {code}", data_type=code, dims=values.shape, data_location=1)
        outside.external_data.add(key="location", value="sub/../weights")
        outside.external_data.add(key="offset", value=str(len(external)))
        external += raw.raw_data
        tensors += [raw, typed, outside]
        expected |= {tensor.name: values for tensor in (raw, typed, outside)}
    (tmp_path / "weights").write_bytes(external)

    dense = np.array([[0, 7, 0], [0, 0, -3]], np.float32)
    by_position, by_coordinates = (
        helper.make_sparse_tensor(
            numpy_helper.from_array(dense[dense != 0], "sparse"),
            numpy_helper.from_array(indices),
            dense.shape,
        )
        for indices in (np.flatnonzero(dense), np.argwhere(dense))
    )
    nodes = [helper.make_node("Constant", [], ["sparse attribute"], sparse_value=by_coordinates)]
    expected |= {"sparse": dense, "sparse attribute": dense}
    model = model_of(expected, nodes, initializer=tensors, sparse_initializer=[by_position])

    for (name, want), got in zip(
        expected.items(), onnx2cpp.compile(save(model, tmp_path / "m.onnx"))(), strict=True
    ):
        assert (got.dtype, got.shape, got.tobytes()) == (want.dtype, want.shape, want.tobytes()), name


FUNCTIONS = """
g (float[3] x, bool flag) => (a, b, c, d, e, f, h) {
  a = local.Scale(x)
  b = local.Scale<factor = 5.0>(x)
  c = local.Scale:negated(x)
  t = local.Twice<amount = 2.0>(x)
  d = Add(t, a)
  e, f = local.Same(x)
  h = local.Choose(flag, x)
}
<domain: "local", opset_import: ["" : 21]>
Scale <factor: float = 3.0> (x) => (y) {
  t = Constant<value_float: float = @factor>()
  y = Mul(x, t)
}
<domain: "local", overload: "negated", opset_import: ["" : 21]>
Scale (x) => (y) { y = Neg(x) }
<domain: "local", opset_import: ["" : 21, "local" : 1]>
Twice <amount, absent> (x) => (y) {
  t = local.Scale<factor: float = @amount>(x)
  y = local.Scale<factor: float = @absent>(t)
}
<domain: "local", opset_import: ["" : 21]>
Same (x) => (x, x) {}
<domain: "local", opset_import: ["" : 6]>
Choose (flag, x, unused) => (y) {
  y = If(flag) <
    then_branch = g1 () => (float[3] t) { t = Clip<min = -1.0, max = 1.0>(x) },
    else_branch = g2 () => (float[3] t) { t = Abs(x) }>
}
"""


def test_local_functions(onnx2cpp):
    model = onnx2cpp.compile(parse(FUNCTIONS, '"" : 21, "local" : 1'))
    x = np.array([-2, 0.5, 4], np.float32)
    np.testing.assert_array_equal(model(x, True), [3 * x, 5 * x, -x, 9 * x, x, x, np.clip(x, -1, 1)])
    np.testing.assert_array_equal(model(x, False)[-1], abs(x))


def test_npy_files_in_any_order_and_byte_order(tmp_path):
    model = save("g (int32[2, 3, 2] x) => (int32[2, 3, 2] y) { y = Neg(x) }", tmp_path / "m.onnx")
    values = np.arange(12, dtype=np.int32).reshape(2, 3, 2)

    def header(constant):
        run(model, "-o", tmp_path / "m.hxx", "--const", f"x={constant}")
        return (tmp_path / "m.hxx").read_text()

    expected = header(",".join(map(str, range(12))))
    assert header(",".join(map(str, range(1, 13)))) != expected
    for variant in (values, np.asfortranarray(values), values.astype(">i4"), values.astype(np.float16)):
        for version in (1, 2, 3):
            with open(tmp_path / "x.npy", "wb") as file:
                np.lib.format.write_array(file, variant, (version, 0))
            assert header(f"@{tmp_path}/x.npy") == expected
    assert header(f"@{save(numpy_helper.from_array(values), tmp_path / 'x.pb')}") == expected
