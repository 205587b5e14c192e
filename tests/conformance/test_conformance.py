"""ONNX's node tests: every case on the interpreter, and an even sample of them compiled."""

import dataclasses
import shutil
import subprocess

import pytest

from tests.conformance.cases import DataSet, exclusion, write_data_sets
from tests.conformance.judge import Verdict
from tests.conformance.known import KNOWN, explanation, unexplained
from tests.conformance.node_cases import node_cases
from tests.conformance.runners import Bundle, Toolchain, failures, run_compiled, run_interpreted
from tests.support.program import PROGRAM, run
from tests.support.toolchain import NEEDS_GPU

COMPILED_STRIDE = 9


@pytest.fixture(scope="module")
def cases():
    return node_cases()


@pytest.fixture(scope="module")
def in_scope(cases):
    return [case for case in cases if not exclusion(case)]


def is_taken(case):
    done = subprocess.run([PROGRAM, "inspect", case.model_path], capture_output=True, text=True)
    assert done.returncode in (0, 1) and "internal error" not in done.stderr
    return done.returncode == 0


def test_every_case_on_the_interpreter(in_scope, tmp_path):
    assert len(in_scope) >= 2147
    results = run_interpreted(in_scope, tmp_path)
    assert not failures(unexplained(results))
    needed = {explanation(name, result.verdict) for name, result in results.items()}
    assert [known for known in KNOWN if known not in needed and not known.compiled_only] == []


def test_cases_that_arent_counted_are_right_or_refused(cases):
    excluded = [case for case in cases if exclusion(case) not in (None, "training", "random numbers")]
    taken = [case for case in excluded if is_taken(case)]
    assert len(taken) >= 8
    for case in taken:
        run("verify", case.model_path, "--data", case.folder)


def test_a_sample_compiled(in_scope, tmp_path):
    results = run_compiled(in_scope[::COMPILED_STRIDE], tmp_path / "bundle", Toolchain.cpu())
    assert not failures(unexplained(results))


@NEEDS_GPU
def test_a_sample_on_the_gpu(in_scope, tmp_path):
    results = run_compiled(in_scope[1::COMPILED_STRIDE], tmp_path / "bundle", Toolchain.gpu())
    assert not failures(unexplained(results))


def test_a_faulty_case_is_caught_and_hides_no_other(in_scope, tmp_path):
    named = {case.name: case for case in in_scope}
    right = named["add"].data_sets[0]
    altered = dataclasses.replace(named["add"], folder=tmp_path / "add")
    write_data_sets(altered.folder, [DataSet(right.inputs, [right.outputs[0] * 1.002])])
    shutil.copy(named["add"].model_path, altered.folder)
    chosen = [named["abs"], named["neg"], altered, named["relu"]]

    bundle = Bundle(tmp_path / "bundle")
    bundle.prepare(chosen, Toolchain.cpu("-O0"), jobs=1)
    (bundle.folder / "case_abs.hxx").write_text("This isn't C++.")
    (bundle.folder / "case_neg.calls").write_text("")
    bundle.run()

    verdicts = [result.verdict for result in bundle.results(chosen).values()]
    assert verdicts == [Verdict.FAULT, Verdict.FAULT, Verdict.WRONG, Verdict.PASSED]
