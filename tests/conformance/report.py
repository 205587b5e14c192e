"""Keeps the latest results of each runner in results/, and writes docs/operators.md from them."""

import json
import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx

from tests.conformance.cases import Case, exclusion
from tests.conformance.judge import Result, Verdict
from tests.conformance.known import explanation
from tests.conformance.node_cases import node_cases
from tests.conformance.runners import INTERPRETER, Results

HERE = Path(__file__).parent
PAGE = HERE.parents[1] / "docs/operators.md"
RUNNERS = {"interpreter": "Interpreter", "cpu": "CPU", "gpu": "GPU"}


@dataclass
class Record:
    machine: str
    exceptions: dict[str, str]
    """The verdict on each case that didn't simply pass."""

    def verdict(self, case: Case) -> Verdict:
        return Verdict(self.exceptions.get(case.name, Verdict.PASSED.value))

    def passed(self, cases: list[Case]) -> int:
        return sum(Result(self.verdict(case)).passed for case in cases)


def _path(runner: str) -> Path:
    return HERE / f"results/{runner}.json"


def _load() -> dict[str, Record]:
    return {
        runner: Record(**json.loads(_path(runner).read_text()))
        for runner in RUNNERS
        if _path(runner).exists()
    }


def record(runner: str, machine: str, results: Results) -> None:
    """Cases that weren't run keep their earlier verdicts, so a runner's first record must cover them all."""
    cases = node_cases()
    in_scope = [case for case in cases if not exclusion(case)]
    records = _load()
    if runner not in records and len(results) < len(in_scope):
        raise SystemExit(f"There is no record for {runner} yet, so every case must be run.")
    verdicts = records[runner].exceptions if runner in records else {}
    verdicts |= {name: result.verdict.value for name, result in results.items()}
    exceptions = {
        name: verdict for name, verdict in sorted(verdicts.items()) if verdict != Verdict.PASSED.value
    }
    _path(runner).parent.mkdir(exist_ok=True)
    _path(runner).write_text(json.dumps(vars(Record(machine, exceptions)), indent=0) + "\n")
    PAGE.write_text(_page(cases, in_scope, _load()))


def _table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def _totals(cases: list[Case], records: dict[str, Record]) -> str:
    rows = []
    for runner, kept in records.items():
        counts = Counter(kept.verdict(case) for case in cases)
        failed = [counts[verdict] for verdict in (Verdict.REFUSED, Verdict.WRONG, Verdict.FAULT)]
        rows.append(
            [RUNNERS[runner], len(cases), kept.passed(cases), counts[Verdict.PASSED_WITH_CONST], *failed]
        )
    return _table(["Run on", "Cases", "Pass", "Of those, with `--const`", "Refused", "Differ", "Crash"], rows)


def _failures(cases: list[Case], records: dict[str, Record]) -> str:
    groups: dict[tuple[str, str, str], set[str]] = defaultdict(set)
    for runner, kept in records.items():
        for case in cases:
            if not Result(verdict := kept.verdict(case)).passed:
                known = explanation(case.name, verdict)
                pattern, reason = (known.pattern, known.reason) if known else (case.name, "Not explained.")
                groups[f"`{pattern}`", "differs" if verdict == Verdict.WRONG else verdict.value, reason].add(
                    runner
                )
    rows = [
        [pattern, ", ".join(label for runner, label in RUNNERS.items() if runner in runners), verdict, reason]
        for (pattern, verdict, reason), runners in sorted(groups.items())
    ]
    return _table(["Cases", "Run on", "Result", "Why"], rows)


def _qualified(domain: str, name: str) -> str:
    return f"{domain}.{name}" if domain else name


def supported_operators() -> dict[str, set[str]]:
    """The attributes that each takes."""
    lines = subprocess.check_output([INTERPRETER, "--operators"], text=True).splitlines()
    return {name: set(attributes) for name, *attributes in map(str.split, lines)}


def _by_operator(operators: list[str], cases: list[Case], records: dict[str, Record]) -> str:
    groups = defaultdict(list)
    for case in cases:
        used = {_qualified(node.domain, node.op_type) for node in case.model.graph.node}
        groups[used.pop() if len(used) == 1 else ""].append(case)
    rows = []
    for name in [*sorted(operators, key=lambda name: ("." in name, name)), ""]:
        group = groups[name]
        fixed = sum(
            any(kept.verdict(case) == Verdict.PASSED_WITH_CONST for kept in records.values())
            for case in group
        )
        counts = [len(group), *(kept.passed(group) for kept in records.values()), fixed or ""]
        rows.append([name or "Several operators together", *(counts if group else [""] * len(counts))])
    return _table(["Operator", "Cases", *(RUNNERS[runner] for runner in records), "With `--const`"], rows)


def _page(cases: list[Case], in_scope: list[Case], records: dict[str, Record]) -> str:
    operators = list(supported_operators())
    defined = {_qualified(schema.domain, schema.name) for schema in onnx.defs.get_all_schemas()}
    excluded = Counter(reason for case in cases if (reason := exclusion(case)))
    return (
        (HERE / "operators.md.in")
        .read_text()
        .format(
            version=onnx.__version__,
            totals=_totals(in_scope, records),
            machines="\n".join(
                f"- {label}: {records[runner].machine if runner in records else 'not run'}."
                for runner, label in RUNNERS.items()
            ),
            excluded=", ".join(f"{reason} ({count})" for reason, count in excluded.most_common()),
            failures=_failures(in_scope, records),
            missing=", ".join(sorted(defined - set(operators))),
            operators=_by_operator(operators, in_scope, records),
        )
    )
