"""Seeded models against ONNX Runtime. To repeat one: scripts/conformance --suite random --seeds 7:8 NAME"""

import pytest

from tests.conformance.runners import Toolchain, failures, run_compiled, run_interpreted
from tests.differential.harness import all_generators, make_cases
from tests.support.toolchain import NEEDS_GPU

NETWORKS = [name for name in all_generators() if name.startswith("networks.")]
OPERATORS = [name for name in all_generators() if name not in NETWORKS]
EXACTNESS = [name for name in all_generators() if name.startswith("exactness.")]


@pytest.mark.parametrize("name", all_generators())
def test_on_the_interpreter(name, tmp_path):
    cases = make_cases([name], range(12), tmp_path)
    assert cases
    assert not failures(run_interpreted(cases, tmp_path))
    assert not failures(run_interpreted(cases[::2], tmp_path, ["--passes", "cpu"]))
    assert not failures(run_interpreted(cases[1::2], tmp_path, ["--passes", "cuda"]))


@pytest.mark.parametrize(
    ("names", "seeds", "flags"),
    [
        pytest.param(OPERATORS, range(1), "-O1 -march=native", id="operators"),
        pytest.param(NETWORKS, range(4), "-O2 -march=native", id="networks"),
        pytest.param(
            NETWORKS, range(4, 6), "-O2 -ffast-math", id="networks with baseline vectors and fast math"
        ),
    ],
)
def test_compiled(names, seeds, flags, tmp_path):
    cases = make_cases(names, seeds, tmp_path)
    assert not failures(run_compiled(cases, tmp_path / "bundle", Toolchain.cpu(flags)))


@pytest.mark.parametrize(("compiler", "seed"), [("g++", 1), ("clang++", 2)])
def test_exactness_survives_fast_math(compiler, seed, tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", compiler)
    cases = make_cases(EXACTNESS, range(seed, seed + 1), tmp_path)
    assert not failures(
        run_compiled(cases, tmp_path / "bundle", Toolchain.cpu("-O2 -march=native -ffast-math"))
    )


@NEEDS_GPU
def test_on_the_gpu(tmp_path):
    cases = make_cases(OPERATORS, range(1), tmp_path) + make_cases(NETWORKS, range(4), tmp_path)
    assert not failures(run_compiled(cases, tmp_path / "bundle", Toolchain.gpu()))
