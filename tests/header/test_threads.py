"""One session and two threads."""

import json

from tests.support import program
from tests.support.toolchain import REPOSITORY, STRICT, shell

GATE = """
#include <gate.h>
void gate(const float* x, float* y, std::int64_t count) {
  for (int first = 0; stage.compare_exchange_strong(first, 1) || stage == 1;) first = 0;
  for (std::int64_t at = 0; at < count; ++at) y[at] = -x[at];
}
"""
OPERATOR = {
    "domain": "test",
    "type": "Gate",
    "inputs": [{"name": "x", "type": "float32"}],
    "outputs": [{"name": "y", "type": "float32", "shape": "x"}],
    "cpu": {"source": "gate.hpp", "function": "gate", "arguments": ["x", "y", "size(x)"]},
}


def test_a_second_thread_gets_an_error_and_disturbs_nothing(tmp_path):
    (tmp_path / "gate.h").write_text("#pragma once\n#include <atomic>\ninline std::atomic<int> stage;\n")
    (tmp_path / "gate.hpp").write_text(GATE)
    (tmp_path / "gate.json").write_text(json.dumps({"version": 1, "operators": [OPERATOR]}))
    model = program.parse("g (float[n, 2] x) => (y) { y = test.Gate(x) }", '"" : 21, "test" : 1')
    options = ["--custom-ops", "gate.json", "--backend", "cpu", "--demapper"]
    program.run(program.save(model, tmp_path / "m.onnx"), "-o", "net.hxx", *options, cwd=tmp_path)
    source = REPOSITORY / "tests/header/two_threads.cpp"
    shell("g++", "-std=c++17", *STRICT, "-I.", "-pthread", source, cwd=tmp_path)
    lines = shell(tmp_path / "a.out").stdout.splitlines()
    assert lines == ["busy", "busy", "busy", "-1 -2, 0 0", "failed", "ran"]
