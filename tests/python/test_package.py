import os
import pickle
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.support.program import package, parse, save
from tests.support.toolchain import REPOSITORY

MIXED = """g (float[N, 2] x, int64[N] index) => (picked, positions) {
  picked = Gather(x, index)
  positions = NonZero(x)
}"""
X = np.float32([[0, 2], [3, 0], [0, 0]])
INDEX = np.int64([2, 0, -2])


@pytest.fixture(scope="module")
def onnx2cpp(tmp_path_factory):
    return package(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="module")
def mixed(onnx2cpp):
    return onnx2cpp.compile(parse(MIXED))


def scaler(factor):
    model = parse("g (float[N, 2] x) => (y) { y = Mul(x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(np.float32([factor, factor]), "w"))
    return model


def test_ways_to_pass_inputs(mixed):
    unaligned = np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(X.shape)
    for x in (X, np.asfortranarray(X), np.repeat(X, 2, axis=0)[::2], X.astype(">f4"), X.tolist(), unaligned):
        for picked, positions in (
            mixed(x, INDEX),
            mixed(x, index=INDEX.astype(np.longlong)),
            mixed(index=[2, 0, -2], x=x),
        ):
            np.testing.assert_array_equal(picked, X[INDEX], strict=True)
            np.testing.assert_array_equal(positions, np.array(np.nonzero(X)), strict=True)
    assert [output.shape for output in mixed(X[:0], INDEX[:0])] == [(0, 2), (2, 0)]
    assert [(port.name, port.shape) for port in mixed.outputs] == [
        ("picked", ("N", 2)),
        ("positions", (2, None)),
    ]


@pytest.mark.parametrize(
    "positional, named, error, message",
    [
        ((X.astype(np.float64), INDEX), {}, TypeError, "'x' must be float32, not float64"),
        ((X, [0.5, 0, 0]), {}, TypeError, "'index' must be int64"),
        ((X, "text"), {}, TypeError, "'index' must be int64"),
        ((X.T, INDEX), {}, ValueError, "'x' must have the shape"),
        ((X[0], INDEX), {}, ValueError, "'x' must have the shape"),
        ((X, INDEX[:2]), {}, ValueError, "'index' must have the shape .* where N = 3"),
        ((X,), {}, TypeError, "'index' is missing"),
        ((X, INDEX), {"x": X}, TypeError, "'x' was given twice"),
        ((X,), {"indx": INDEX}, TypeError, "no input 'indx'"),
        ((X, INDEX + 1), {}, RuntimeError, "range"),
    ],
)
def test_wrong_inputs_are_named(mixed, positional, named, error, message):
    with pytest.raises(error, match=message):
        mixed(*positional, **named)


def test_options_and_narrow_types(onnx2cpp):
    graph = "g (int4[] x, int64[2] target) => (y) { y = Reshape(x, target) }"
    with pytest.raises(onnx2cpp.Error, match="the model: .*--shape x="):
        onnx2cpp.compile(parse(graph))
    model = onnx2cpp.compile(parse(graph), shapes={"x": ["K"]}, dims={"K": 9}, constants={"target": [3, -1]})
    values = np.arange(-8, 8, 1.8).astype(np.int8)
    np.testing.assert_array_equal(
        model(values.astype(ml_dtypes.int4))[0].astype(np.int8), values.reshape(3, 3)
    )


def test_demap_and_libraries_of_one_name(onnx2cpp):
    double, triple = (onnx2cpp.compile(scaler(factor)) for factor in (2, 3))
    np.testing.assert_array_equal([double(X)[0], triple(X)[0]], [2 * X, 3 * X])
    symbols, magnitudes = np.int16([[100, -50], [1, 1]]), np.int16([[200, 200], [0, 9]])
    np.testing.assert_array_equal(double.demap(symbols, magnitudes), triple.demap(symbols, magnitudes))
    np.testing.assert_array_equal(
        double.demap(symbols, magnitudes, 256), np.int16([[256, -128], [0, 0]]), strict=True
    )
    np.testing.assert_array_equal(triple.demap(symbols.ravel(), magnitudes, scale=4), [[6, -3], [0, 0]])
    with pytest.raises(ValueError, match="'magnitudes' has 1 pairs"):
        double.demap(symbols, magnitudes[:1])


def test_threads_share_a_model(mixed):
    def is_right(size):
        x = np.random.default_rng(size).integers(0, 2, (size, 2)).astype(np.float32)
        return np.array_equal(mixed(x, np.zeros(size, np.int64))[1], np.nonzero(x))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(1, 40_000, 200)))


def test_a_call_releases_the_gil(mixed):
    x, index = np.ones((1 << 20, 2), np.float32), np.zeros(1 << 20, np.int64)
    results = []
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Now only a thread that lets go of the GIL lets another run.
    try:
        caller = threading.Thread(target=lambda: results.extend(len(mixed(x, index)) for _ in range(3)))
        caller.start()
        assert len(results) < 3
        caller.join()
    finally:
        sys.setswitchinterval(interval)


def test_racing_processes_compile_once(onnx2cpp, tmp_path, monkeypatch):
    compiler, log = tmp_path / "compiler", tmp_path / "log"
    compiler.write_text(f'#!/bin/sh\ncase "$*" in *-shared*) echo >>{log};; esac\nexec c++ "$@"\n')
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))
    path = tmp_path / "m.onnx"
    onnx.save(scaler(5), path, save_as_external_data=True, location="weights", size_threshold=0)
    code = f"import onnx2cpp; assert onnx2cpp.compile({str(path)!r})([[1, 2]])[0].tolist() == [[5, 10]]"
    racers = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(3)]
    assert [racer.wait() for racer in racers] == [0, 0, 0] and log.read_text() == "\n"

    (tmp_path / "weights").write_bytes(np.float32([7, 7]).tobytes())
    pickled = pickle.dumps(onnx2cpp.compile(path))
    assert log.read_text() == "\n\n"
    path.unlink(), (tmp_path / "weights").unlink()
    monkeypatch.setenv("CXXFLAGS", "-O0 -DANOTHER_MACHINE")
    np.testing.assert_array_equal(pickle.loads(pickled)(X)[0], 7 * X)
    assert log.read_text() == "\n\n\n"


def test_the_command(onnx2cpp, tmp_path):
    arguments = [sys.executable, "-m", "onnx2cpp", "inspect", save(MIXED, tmp_path / "m.onnx")]
    assert "index: int64[N]" in subprocess.check_output(arguments, text=True)


def test_the_backend(onnx2cpp):
    from onnx2cpp import backend

    assert backend.supports_device("CPU") and backend.supports_device("CUDA") == os.path.exists(
        "/dev/nvidiactl"
    )
    model = backend.prepare(parse("g (float[3, 2] x, int64[1] axes) => (y) { y = Unsqueeze(x, axes) }"))
    np.testing.assert_array_equal(model.run([X, np.int64([1])])["y"], X[:, None], strict=True)


def test_cuda_tensors(onnx2cpp):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    model = onnx2cpp.compile(scaler(2), "cuda")
    np.testing.assert_array_equal(model(X)[0], 2 * X)
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.rand(1 << 22, 2, device="cuda")
        assert torch.equal(model(x)[0], 2 * x)
    with pytest.raises(ValueError, match="'x' is a CUDA tensor with gaps"):
        model(x[::2])
    with pytest.raises(TypeError, match="'x' must be float32, not float16"):
        model(x.half())


def test_custom_operators_travel_with_the_model(onnx2cpp, tmp_path):
    folder = shutil.copytree(REPOSITORY / "examples/custom_op", tmp_path / "operators")
    model = parse(
        "g (float[N, 2] x, float[2] gain) => (y) { y = example.RmsNorm(x, gain) }", '"" : 21, "example" : 1'
    )
    compiled = onnx2cpp.compile(model, custom_ops=folder / "cuda.json")
    (folder / "rms_norm.hpp").write_text("no C++")
    with pytest.raises(onnx2cpp.Error):
        onnx2cpp.compile(model, custom_ops=[folder / "cuda.json"])
    shutil.rmtree(folder)
    expected = X / np.sqrt((X**2).mean(axis=1, keepdims=True) + 1e-5) * [2, 3]
    np.testing.assert_allclose(pickle.loads(pickle.dumps(compiled))(X, [2, 3])[0], expected, rtol=1e-5)
