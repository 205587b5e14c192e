"""Generated headers in ROOT's interpreter, against ONNX Runtime."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from tests.support.program import PROGRAM, run, save
from tests.support.toolchain import EXAMPLE_MODEL, REPOSITORY, shell

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "onnx2cpp"
ROOT = shutil.which("root") or shutil.which(CACHE / "root/bin/root")
pytestmark = pytest.mark.skipif(not ROOT, reason="there is no ROOT")

# Convolution, half floats, transcendental functions and a routine, which a demapper lacks.
RANKING = """g (float[1, 1, n] x) => (float[1, 2, 3] y, int64[1, 2, 3] places)
        <float[2, 1, 3] w = {1, -2, 0.5, 0.25, 1, 1}, int64[1] k = {3}> {
    half = Cast <to = 10> (x)
    full = Cast <to = 1> (half)
    filtered = Conv (full, w)
    shares = Softmax (filtered)
    y, places = TopK (shares, k)
}"""
MACRO = """
#include "demapper.hxx"
#include "ranking.hxx"
void both() {
  const float x[] = {1, 0.5, -1, 2, 0, 0.25, 1.5, -0.5};
  const auto [y, places] = ranking::Session().infer(8, x);
  for (const float value : y) printf("= %.7f\\n", value);
  for (const long place : places) printf("= %ld\\n", place);
  for (const float value : demapper::Session().infer(4, x)) printf("= %.7f\\n", value);
  try {
    ranking::Session().infer(3, x);
  } catch (const ranking::Error&) {
    puts("too short");
  }
}"""


def expected(model, values):
    session = onnxruntime.InferenceSession(model)
    return session.run(None, {session.get_inputs()[0].name: np.float32(values)})


def test_the_example_scores_every_event_in_two_slots(tmp_path):
    entries = np.arange(20000)
    scores = expected(EXAMPLE_MODEL, np.stack([entries % 101 / 50 - 0.75, entries % 103 / 51 - 1], 1))[0][
        :, 0
    ]
    environment = {"ONNX2CPP_EXECUTABLE": PROGRAM, "ONNX2CPP_BUILD_DIR": str(tmp_path)}
    printed = shell(REPOSITORY / "examples/rdataframe/run", len(entries), 2, environment=environment).stdout
    mean, selected = re.search(r"mean score (\S+), (\d+) above 0", printed).groups()
    assert float(mean) == pytest.approx(scores.mean(dtype=float), abs=1e-5)
    assert (scores > 1e-5).sum() <= int(selected) <= (scores > -1e-5).sum()


def test_two_headers_load_without_flags(tmp_path):
    ranking = save(RANKING, tmp_path / "ranking.onnx")
    run(ranking, "-o", tmp_path / "ranking.hxx")
    run(EXAMPLE_MODEL, "-o", tmp_path / "demapper.hxx")
    (tmp_path / "both.cpp").write_text(MACRO)
    done = shell(ROOT, "-l", "-b", "-q", "both.cpp", cwd=tmp_path)
    x = np.array([1, 0.5, -1, 2, 0, 0.25, 1.5, -0.5])
    outputs = [*expected(ranking, x.reshape(1, 1, 8)), *expected(EXAMPLE_MODEL, x.reshape(4, 2))]
    wanted = np.concatenate([output.ravel() for output in outputs])
    np.testing.assert_allclose(np.float64(re.findall("= (.*)", done.stdout)), wanted, rtol=1e-4, atol=1e-5)
    assert "too short" in done.stdout and "warning" not in done.stderr
