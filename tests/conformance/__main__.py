"""Runs models and compares their outputs with the expected ones.

Inputs are fed at run time. One is fixed with --const only where a refusal asks for that.
"""

import argparse
import shutil
import sys
import tempfile
from collections import Counter
from fnmatch import fnmatch
from pathlib import Path

from tests.conformance.cases import Case, Tolerance, cases_in, exclusion
from tests.conformance.judge import Verdict
from tests.conformance.known import unexplained
from tests.conformance.node_cases import node_cases
from tests.conformance.report import record
from tests.conformance.runners import Bundle, Results, Toolchain, failures, run_interpreted
from tests.differential.harness import all_generators, make_cases
from tests.differential.public_models import PLANS, make_case, models_folder
from tests.differential.schedules import give_random_schedule


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/conformance", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", default=["*"], help="names of cases or of generators, with wildcards")
    add("--suite", action="append", help="node (the default), random, models, or a folder of cases")
    add("--on", choices=["interpreter", "cpu", "gpu"], default="interpreter")
    add("--passes", choices=["cpu", "cuda"], help="interpret what that back end's passes make of each model")
    add("--seeds", default="20", help="for the random suite: a count, or FIRST:END")
    add("--schedules", type=int, metavar="SEED", help="give each case a random legal schedule")
    add("--every", type=int, default=1, metavar="N", help="only every Nth case")
    add("--flags", help="for the compiler, as in --flags='-O2 -ffast-math'")
    add("--option", action="append", default=[], help="for the generator, as in --option=--gemm=builtin")
    add("--jobs", type=int, help="compilers at once (default: one per core)")
    add("--dump", action="store_true", help="print each program that is interpreted")
    add("--keep", type=Path, metavar="DIR", help="keep cases and headers in this new folder")
    add("--prepare", action="store_true", help="stop once DIR/bundle is ready for another machine")
    add("--replies", type=Path, metavar="ARCHIVE", help="judge what DIR/bundle/run.sh ARCHIVE gave there")
    add("--record", metavar="MACHINE", help="note the results, and what they ran on, in docs/operators.md")
    arguments = parser.parse_args()
    if arguments.record and (arguments.suite or arguments.passes or arguments.option or arguments.schedules):
        parser.error("--record is for the default suite and options")
    if (arguments.prepare or arguments.replies) and (not arguments.keep or arguments.on == "interpreter"):
        parser.error("--prepare and --replies need --keep, and --on cpu or gpu")
    if arguments.keep and arguments.keep.exists() and not arguments.replies:
        parser.error(f"{arguments.keep} exists already")
    return arguments


def select_cases(arguments: argparse.Namespace, folder: Path) -> list[Case]:
    def wanted(name: str) -> bool:
        return any(fnmatch(name, pattern.removeprefix("test_")) for pattern in arguments.patterns)

    cases = []
    for suite in arguments.suite or ["node"]:
        if suite == "random":
            seeds = range(*(int(number) for number in arguments.seeds.split(":")))
            cases += make_cases([name for name in all_generators() if wanted(name)], seeds, folder / "cases")
        elif suite == "models":
            source = models_folder() or sys.exit("ONNX2CPP_TEST_MODELS is not set.")
            cases += [make_case(source / name, folder / "cases" / name) for name in PLANS if wanted(name)]
        else:
            found = node_cases() if suite == "node" else cases_in(Path(suite).resolve(), Tolerance())
            cases += [case for case in found if wanted(case.name) and not exclusion(case)]
    for case in cases:
        case.options += arguments.option
    cases = cases[:: arguments.every]
    if arguments.schedules is not None and not arguments.replies:
        changed = sum(give_random_schedule(case, arguments.schedules, folder / "schedules") for case in cases)
        print(f"{changed} decisions differ from the usual ones")
    return cases


def run(arguments: argparse.Namespace, cases: list[Case], folder: Path) -> Results:
    if arguments.on == "interpreter":
        passes = ["--passes", arguments.passes] if arguments.passes else []
        return run_interpreted(cases, folder, passes + ["--dump"] * arguments.dump)
    bundle = Bundle(folder / "bundle")
    if arguments.replies:
        shutil.unpack_archive(arguments.replies, bundle.folder)
        return bundle.results(cases)
    make_toolchain = Toolchain.cpu if arguments.on == "cpu" else Toolchain.gpu
    bundle.prepare(
        cases, make_toolchain(arguments.flags) if arguments.flags else make_toolchain(), arguments.jobs
    )
    if arguments.prepare:
        sys.exit(0)
    bundle.run()
    return bundle.results(cases)


def main() -> int:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.keep or Path(scratch)).resolve()
        cases = select_cases(arguments, folder)
        if not cases:
            sys.exit("No case matches.")
        results = run(arguments, cases, folder)
    if arguments.record:
        record(arguments.on, arguments.record, results)
    if report := failures(results):
        print(report)
    counts = Counter(result.verdict for result in results.values())
    print(f"{len(results)} cases: " + ", ".join(f"{counts[verdict]} {verdict.value}" for verdict in Verdict))
    return 1 if unexplained(results) else 0


if __name__ == "__main__":
    sys.exit(main())
