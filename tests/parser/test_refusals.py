"""Files that aren't models, invalid models and models past the limits get a message with the cause."""

import gzip
import io
import os
import pickle
import resource
import zipfile

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.support.program import IS_SANITIZED, inspect, parse, refusal, run, save

SIMPLE = "g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) }"
LOCAL = '"" : 21, "local" : 1'
FUNCTION = '<domain: "local", opset_import: ["" : 21, "local" : 1]>'


def zipped(name):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, "contents")
    return file.getvalue()


def refuse(tmp_path, model):
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (500 << 20, 500 << 20))

    path, header = tmp_path / "m.onnx", tmp_path / "m.hxx"
    path.write_bytes(model) if isinstance(model, bytes) else save(model, path)
    header.write_text("before")
    message = refusal(path, "-o", header, preexec_fn=None if IS_SANITIZED else limit)
    assert str(path) in message and message.count("\n") == 1
    assert header.read_text() == "before"
    return message


@pytest.mark.parametrize(
    "contents, cause",
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "git lfs pull"),
        (b"\n\n<!DOCTYPE html><html></html>", "HTML"),
        (b'{"error": "not found"}', "text"),
        (zipped("archive/data.pkl"), "torch.onnx.export"),
        (pickle.dumps({}, 2), "PyTorch"),
        (zipped("config.json"), "Keras"),
        (b"\x89HDF\r\n\x1a\n\0\0", "Keras"),
        (b"\x1c\0\0\0TFL3\0\0", "TFLite"),
        (b"\x14\0\0\0ORTM\0\0", ".ort"),
        (b"ftrt\0\0\0\0", "TensorRT"),
        (b'\2\0\0\0{"author": ""}ftrt\0', "TensorRT"),
        (b"\x0a\x10\x0a\x01x\x12\x0bPlaceholder", "TensorFlow"),
        (b"\0\5\x16\7\0\2\0\0Mac OS X", "macOS"),
        (gzip.compress(b"model", mtime=0), "gzip"),
        (zipped("model.onnx"), "zip"),
        (b"\xff\xfe\x07\x01" * 9, "not an ONNX model"),
        (b"\x08\x07", "no graph"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_kinds_of_file(tmp_path, contents, cause):
    assert cause in refuse(tmp_path, contents)


def test_paths_that_are_no_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to("blob")
    for path, cause in [
        ("missing", "no such file"),
        ("link", "a link to blob"),
        (".", "directory"),
        ("pipe", "pipe"),
    ]:
        assert cause in refusal("inspect", tmp_path / path)


def test_every_truncation(tmp_path):
    whole = parse(SIMPLE).SerializeToString()
    for size in range(1, len(whole)):
        assert "cut off" in refuse(tmp_path, whole[:size])


@pytest.mark.parametrize(
    "graph, causes",
    [
        ("g (string[2] x) => (y) { y = Identity(x) }", ["'y'", "strings"]),
        ("g (seq(float[2]) x) => (y) { y = SequenceLength(x) }", ["'x'", "sequence"]),
        ("g (optional(seq(float[2])) x) => (y) { y = OptionalHasElement(x) }", ["'x'", "sequence"]),
        ("g (float[2] x) => (seq(float[2]) y) { y = SequenceConstruct(x) }", ["'y'", "sequence"]),
        ("g (complex64[2] x) => (y) { y = Identity(x) }", ["'x'", "complex"]),
        ("g (float[] x) => (y) { y = Relu(x) }", ["--shape x="]),
        ("g (float[2] x) => (y) { a = Add(x, y) y = Relu(a) }", ["cycle"]),
        ("g (float[2] x) => (y) { y = Add(x, ghost) }", ["'ghost'", "Add"]),
        ("g (float[2] x) => (y) { y = Relu(x) y = Neg(x) }", ["'y'", "twice"]),
        ("g (float[2] x) => (y) { y = Add(x) }", ["Add", "float32[2]", "number of inputs is 1"]),
        (
            "g (int64 n) => (y) { y = Loop<body = b (i, c, v) => (c, w) { w = Identity() }>(n, , n) }",
            ["Identity", "number of inputs is 0"],
        ),
        ("g (float[2] x) => (y) { y = Elu<alpah = 2.0>(x) }", ["Elu", "float32[2]", "did you mean 'alpha'?"]),
        ("g (float[2] x) => (y) { y = Relu<alpha = 0.1>(x) }", ["no attribute 'alpha'"]),
        ("g (float[2] x) => (y) { y = Elu<alpha = 2>(x) }", ["it is an integer, but must be a float"]),
        ('g (float[2] x) => (y) { y = Softmax<axis = "last">(x) }', ["Softmax", "'axis'", "float32[2]"]),
        ("g (float[2] x) => (y) { y = Softmax<axis = 0, axis = 0>(x) }", ["'axis'", "twice"]),
        ("g (float[2] x, int32[2] k) => (y) { y = Add(x, k) }", ["Add", "float32[2]", "int32[2]"]),
        ("g (float[2] x, float[3] k) => (y) { y = Add(x, k) }", ["Add", "float32[2]", "float32[3]"]),
        (
            "g (float[1,1,4] x) => (y) { y = MaxPool<kernel_shape = [2], strides = [0]>(x) }",
            ["MaxPool", "stride"],
        ),
        ("g (float[2] x) => (y) <float[2] w = {1, 2, 3}> { y = Add(x, w) }", ["'w'", "8 bytes", "12"]),
        ("g (float[2] x) => (y) <float[1] w = {1}, float[1] w = {2}> { y = Add(x, w) }", ["'w'", "twice"]),
        (f"g (float[{','.join('1' * 33)}] x) => (y) {{ y = Relu(x) }}", ["'x'", "limit is 32"]),
        ("g (float[4294967296, 4294967296] x) => (y) { y = Relu(x) }", ["'x'", "limit"]),
    ],
)
def test_invalid_graphs(tmp_path, graph, causes):
    message = refuse(tmp_path, graph)
    assert all(cause in message for cause in causes), message


def test_only_a_mistyped_operator_gets_a_suggestion(tmp_path):
    path = save("g (float[2] x) => (y) { t = relu(x) y = Wobble(t) }", tmp_path / "m.onnx")
    assert "Wobble, at node 'y'\n  relu, at node 't'; did you mean 'Relu'?" in refusal("inspect", path)


def test_newer_opset(tmp_path):
    assert "opset 30" in refuse(tmp_path, parse(SIMPLE, '"" : 30'))


def with_external_weights(location, **entries):
    model = parse(SIMPLE)
    weights = model.graph.initializer[0]
    weights.ClearField("float_data")
    weights.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        weights.external_data.add(key=key, value=str(value))
    return model


def test_bad_external_data(tmp_path):
    folder = tmp_path / "folder"
    folder.mkdir()
    for path in (tmp_path / "outside", folder / "weights"):
        path.write_bytes(bytes(8))
    for model, cause in [
        (with_external_weights("absent"), "absent is missing"),
        (with_external_weights("weights", offset=4), "cut off"),
        (with_external_weights("weights", offset=2**64 - 4), "cut off"),
        (with_external_weights("weights", offset=-4), "not a number"),
        (with_external_weights("weights", length=4), "takes 8 bytes"),
        (with_external_weights("weights\0"), "no valid location"),
        (with_external_weights("../outside"), "outside the model's folder"),
        (with_external_weights("a/../../outside"), "outside the model's folder"),
        (with_external_weights(tmp_path / "outside"), "outside the model's folder"),
    ]:
        assert cause in refuse(folder, model)


def test_linked_models_and_weights(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir(), snapshot.mkdir()
    save(with_external_weights("weights"), blobs / "1")
    (blobs / "2").write_bytes(bytes(8))
    (snapshot / "m.onnx").symlink_to("../blobs/1")
    (snapshot / "weights").symlink_to("../blobs/2")
    assert inspect(snapshot / "m.onnx")["outputs"][0]["shape"] == [2]
    (snapshot / "weights").unlink()
    (blobs / "2").rename(blobs / "weights")
    assert inspect(snapshot / "m.onnx")["outputs"][0]["shape"] == [2]


def test_bad_sparse_tensors(tmp_path):
    for indices, shape, cause in [
        ([2], [2], "outside"),
        ([0, 1], [2], "indices"),
        ([0], [2**20, 2**20], "limit"),
    ]:
        model = parse("g (float[2] x) => (y) { y = Add(x, w) }")
        values = numpy_helper.from_array(np.ones(1, np.float32), "w")
        sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), shape)
        model.graph.sparse_initializer.append(sparse)
        assert cause in refuse(tmp_path, model)


def field(number, value):
    """Python's Protocol Buffers won't nest messages as deeply as these tests must."""
    length, size = bytearray(), len(value)
    while size >= 128:
        length.append(size & 127 | 128)
        size >>= 7
    return bytes([number << 3 | 2, *length, size]) + value


def nested_ifs(depth):
    def branch(name, graph):
        return field(5, onnx.AttributeProto(name=name, type="GRAPH").SerializeToString() + field(6, graph))

    def graph_with(node, output):
        return field(1, node) + field(12, onnx.ValueInfoProto(name=output).SerializeToString())

    def leaf(output):
        return graph_with(helper.make_node("Neg", ["x"], [output]).SerializeToString(), output)

    graph = leaf("deepest")
    for level in range(depth):
        node = helper.make_node("If", ["flag"], [f"y{level}"]).SerializeToString()
        graph = graph_with(
            node + branch("then_branch", graph) + branch("else_branch", leaf(f"n{level}")), f"y{level}"
        )
    return parse("g (float[2] x, bool flag) => () {}").SerializeToString() + field(7, graph)


def test_depth_of_subgraphs(tmp_path):
    (tmp_path / "deep.onnx").write_bytes(nested_ifs(64))
    run(tmp_path / "deep.onnx", "-o", tmp_path / "deep.hxx")
    for depth in (65, 3000):
        assert "limit of 64" in refuse(tmp_path, nested_ifs(depth))


def test_number_of_nodes(tmp_path):
    assert "limit of 250000" in refuse(
        tmp_path, parse(SIMPLE).SerializeToString() + field(7, field(1, b"") * 9_000_000)
    )


def test_functions_that_never_end(tmp_path):
    main = "g (float[2] x) => (y) { y = local.F0(x) }"
    doubling = "".join(
        f"{FUNCTION} F{n} (x) => (y) {{ t = local.F{n + 1}(x) y = local.F{n + 1}(t) }}" for n in range(40)
    )
    chain = "".join(f"{FUNCTION} F{n} (x) => (y) {{ y = local.F{n + 1}(x) }}" for n in range(1000))
    for functions, cause in [
        (f"{FUNCTION} F0 (x) => (y) {{ y = local.F0(x) }}", "calls itself"),
        (f"{doubling} {FUNCTION} F40 (x) => (y) {{ y = Neg(x) }}", "limit of"),
        (chain, "limit of 64"),
    ]:
        assert cause in refuse(tmp_path, parse(main + functions, LOCAL))


def test_no_weights_are_loaded_before_a_refusal(tmp_path):
    (tmp_path / "weights").touch()
    os.truncate(tmp_path / "weights", 1 << 30)
    model = with_external_weights("weights")
    weights = model.graph.initializer[0]
    weights.dims[:] = [1 << 28]
    model.opset_import[0].version = 30
    assert "opset 30" in refuse(tmp_path, model)
    for number in range(16):
        model.graph.initializer.append(weights)
        model.graph.initializer[-1].name = f"w{number}"
    assert "external data would pass the limit" in refuse(tmp_path, model)


def doubled_ramp(last_nodes):
    """t20 has 2^30 elements, and no step more than doubles what it reads."""
    constants = "<float start = {0}, float end = {1024}, float step = {1}, int64[1] zero = {0}>"
    steps = "".join(f"t{n + 1} = Concat<axis = 0>(t{n}, t{n}) " for n in range(20))
    top = "top = ReduceMin(t20)"
    return (
        f"g (float[2, 3] x) => (y) {constants} {{ t0 = Range(start, end, step) {steps} {top} {last_nodes} }}"
    )


def test_folding_has_one_budget_for_the_model(tmp_path):
    model = doubled_ramp("axes = Cast<to = 7>(top) y = ReduceSum(x, axes)")
    assert "'axes' would pass the limit on constant folding" in refuse(tmp_path, model)


@pytest.mark.parametrize(
    ("first", "step", "limit"),
    [
        (
            "SequenceConstruct(x)",
            "rest = SequenceErase(from) to = SequenceInsert(rest, x)",
            "limit of 250000",
        ),
        ("SequenceEmpty()", "to = SequenceInsert(from, x)", "limit of 16384"),
    ],
)
def test_unrolled_loops_are_refused_ahead(tmp_path, first, step, limit):
    inner = f"Loop<body = b (j, on, from) => (on, to) {{ {step} }}>(trips, , before)"
    outer = f"Loop<body = a (i, go, before) => (go, after) {{ after = {inner} }}>(trips, , first)"
    nodes = f"first = {first} all = {outer} y = ConcatFromSequence<axis = 0>(all)"
    assert limit in refuse(tmp_path, f"g (float[1] x) => (y) <int64 trips = {{1000}}> {{ {nodes} }}")


def test_a_loop_whose_iterations_each_require_something_of_a_size(tmp_path):
    body = """b (i, go, before) => (go, after) {
      from = Unsqueeze(i, zero) to = Add(from, one) row = Slice(x, from, to) value = Squeeze(row, zero)
      after = Concat<axis = 0>(before, value) }"""
    constants = f"<int64 trips = {{{2**40}}}, int64[1] zero = {{0}}, int64[1] one = {{1}}>"
    model = (
        f"g (float[n, 3] x, float[3] start) => (y) {constants} {{ y = Loop<body = {body}>(trips, , start) }}"
    )
    save(model, tmp_path / "m.onnx")

    def short_life():
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    limit = None if IS_SANITIZED else short_life
    assert "--max y=" in refusal("inspect", tmp_path / "m.onnx", preexec_fn=limit)
