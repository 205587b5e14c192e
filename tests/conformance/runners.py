"""Runs cases on the interpreter, or as generated and compiled code."""

import json
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tests.conformance.cases import Case
from tests.conformance.exchange import read_replies, write_calls
from tests.conformance.judge import Result, Verdict, judge

PROGRAMS = Path(__file__).parent / "programs"
BUILD = Path(os.environ.get("ONNX2CPP_BUILD_DIR", Path(__file__).parents[2] / "build/release")).resolve()
INTERPRETER = BUILD / "tests/conformance/interpret_case"
GENERATOR = Path(os.environ.get("ONNX2CPP_EXECUTABLE", BUILD / "bin/onnx2cpp")).resolve()

TIMEOUT_SECONDS = 600
CASES_PER_PROGRAM = 40

Results = dict[str, Result]


def _run_tool(command: list[str], folder: Path) -> Result | None:
    try:
        done = subprocess.run(
            command, cwd=folder, stderr=subprocess.PIPE, text=True, errors="replace", timeout=TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        return Result(Verdict.FAULT, f"no end after {TIMEOUT_SECONDS} s")
    if done.returncode == 0:
        return None
    if done.returncode == 1 and "internal error" not in done.stderr:
        return Result(Verdict.REFUSED, done.stderr.strip())
    return Result(Verdict.FAULT, f"status {done.returncode}: {done.stderr.strip()}")


def _with_constants(
    case: Case, attempt: Callable[[list[str], list[str]], Result | None]
) -> Result | list[str]:
    """Fixes just the inputs that refusals ask for. Gives their names, or else the failure."""
    constants: list[str] = []
    while True:
        options = [word for name in constants for word in ("--const", f"{name}=@{case.input_file(name)}")]
        failure = attempt(constants, options)
        if failure is None:
            return constants
        asked = set(re.findall(r"--const (\S+?)=", failure.detail)) - set(constants)
        more = [value.name for value in case.inputs if value.name in asked]
        if failure.verdict != Verdict.REFUSED or not more:
            return failure
        constants += more


def interpret(case: Case, folder: Path, arguments: Sequence[str] = ()) -> Result:
    folder.mkdir(parents=True, exist_ok=True)

    def attempt(constants: list[str], options: list[str]) -> Result | None:
        write_calls(folder / "calls", case, constants)
        command = [str(INTERPRETER), str(case.model_path), "calls", "replies", *case.options, *options]
        return _run_tool([*command, *arguments], folder)

    outcome = _with_constants(case, attempt)
    return outcome if isinstance(outcome, Result) else judge(case, read_replies(folder / "replies"), outcome)


def run_interpreted(cases: list[Case], folder: Path, arguments: Sequence[str] = ()) -> Results:
    return {case.name: interpret(case, folder, arguments) for case in cases}


@dataclass(frozen=True)
class Toolchain:
    backend: str
    compiler: str
    flags: str

    @staticmethod
    def cpu(flags: str = "-O1 -march=native") -> "Toolchain":
        return Toolchain("cpu", os.environ.get("CXX", "c++"), f"{flags} -Wall -Wextra -Werror")

    @staticmethod
    def gpu(flags: str = "-arch=native") -> "Toolchain":
        return Toolchain("cuda", os.environ.get("CUDACXX", "nvcc"), flags)

    def settings(self, jobs: int | None) -> str:
        sanitizers = [flag for flag in self.flags.split() if flag.startswith("-fsanitize")]
        values = {
            "compiler": self.compiler,
            "flags": self.flags,
            "extension": "cu" if self.backend == "cuda" else "cpp",
            "host_compiler": self.compiler,
            "host_flags": " ".join(sanitizers),
            "jobs": str(jobs or ""),
        }
        return "".join(f"{name}={shlex.quote(value)}\n" for name, value in values.items())


class Bundle:
    """A folder of headers, inputs and a script, which builds and runs here or on another machine."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._manifest = folder / "manifest.json"

    def prepare(self, cases: list[Case], toolchain: Toolchain, jobs: int | None = None) -> None:
        assert len({_identifier(case) for case in cases}) == len(cases)
        shutil.copytree(PROGRAMS, self.folder)
        manifest = {case.name: self._generate(case, toolchain) for case in cases}
        self._manifest.write_text(json.dumps(manifest))
        names = [_identifier(case) for case in cases if "constants" in manifest[case.name]]
        # Dealt out in turn, since neighbours cost about the same.
        count = max(-(-len(names) // CASES_PER_PROGRAM), min(len(names), jobs or os.cpu_count() or 1))
        (self.folder / "batches").write_text("".join(" ".join(names[k::count]) + "\n" for k in range(count)))
        (self.folder / "settings").write_text(toolchain.settings(jobs))

    def run(self) -> None:
        subprocess.run(["bash", self.folder / "run.sh"], check=True)

    def results(self, cases: list[Case]) -> Results:
        manifest = json.loads(self._manifest.read_text())
        return {case.name: self._result(case, manifest[case.name]) for case in cases}

    def _generate(self, case: Case, toolchain: Toolchain) -> dict[str, list[str]]:
        name = _identifier(case)
        command = [str(GENERATOR), str(case.model_path), "-o", f"{name}.hxx", "--quiet"]
        command += ["--backend", toolchain.backend, *case.options]
        outcome = _with_constants(case, lambda _, options: _run_tool(command + options, self.folder))
        if isinstance(outcome, Result):
            return {"failure": [outcome.verdict.value, outcome.detail]}
        write_calls(self.folder / f"{name}.calls", case, outcome)
        return {"constants": outcome}

    def _result(self, case: Case, entry: dict[str, list[str]]) -> Result:
        if "failure" in entry:
            return Result(Verdict(entry["failure"][0]), entry["failure"][1])
        replies = self.folder / f"{_identifier(case)}.replies"
        if replies.exists():
            return judge(case, read_replies(replies), entry["constants"])
        failure = replies.with_suffix(".failure")
        return Result(
            Verdict.FAULT, failure.read_text(errors="replace").strip() if failure.exists() else "not run"
        )


def _identifier(case: Case) -> str:
    return "case_" + re.sub(r"[^A-Za-z0-9]+", "_", case.name.replace("-", "minus"))


def run_compiled(cases: list[Case], folder: Path, toolchain: Toolchain, jobs: int = 1) -> Results:
    bundle = Bundle(folder)
    bundle.prepare(cases, toolchain, jobs)
    bundle.run()
    return bundle.results(cases)


def failures(results: Results) -> str:
    """A line for each case that didn't pass."""
    return "\n".join(f"{name}: {result}" for name, result in results.items() if not result.passed)
