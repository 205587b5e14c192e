"""The onnx2cpp program and the Python package of the build under test, and small models to give them."""

import importlib
import json
import os
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

BUILD = Path(os.environ.get("ONNX2CPP_BUILD_DIR", Path(__file__).parents[2] / "build"))
PROGRAM = os.environ.get("ONNX2CPP_EXECUTABLE", str(BUILD / "bin/onnx2cpp"))
IS_SANITIZED = b"__asan_init" in Path(PROGRAM).read_bytes()

# For tests that aren't about the kernels: compiling is what they cost.
QUICK_COMPILER = {"CXXFLAGS": "-O0"}


def run(*arguments, status=0, environment=None, **options):
    done = subprocess.run(
        [PROGRAM, *(argument if isinstance(argument, bytes) else str(argument) for argument in arguments)],
        capture_output=True,
        encoding="utf-8",
        env=os.environ | QUICK_COMPILER | (environment or {}),
        timeout=300,
        **options,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def refusal(*arguments, status=1, **options):
    done = run(*arguments, status=status, **options)
    assert "internal error" not in done.stderr
    return done.stderr


def inspect(*arguments):
    return json.loads(run("inspect", *arguments, "--json").stdout)


def parse(graph, opsets='"" : 21'):
    """A model from ONNX's textual syntax."""
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]>\n{graph}")


def save(model, path):
    Path(path).write_bytes((parse(model) if isinstance(model, str) else model).SerializeToString())
    return path


def graphs_of(graph):
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_of(attribute.g)


def public_models():
    folder = os.environ.get("ONNX2CPP_TEST_MODELS")
    if not folder:
        pytest.skip("ONNX2CPP_TEST_MODELS is not set")
    return sorted(Path(folder).glob("*/model.onnx"))


def package(cache):
    """Imports onnx2cpp, with a cache that child processes share."""
    if not list(BUILD.glob("python/onnx2cpp/_native*.so")):
        pytest.skip("the Python package was not built")
    os.environ.update(QUICK_COMPILER, ONNX2CPP_CACHE=str(cache), PYTHONPATH=str(BUILD / "python"))
    sys.path.insert(0, str(BUILD / "python"))
    return importlib.import_module("onnx2cpp")
