"""Times generated code beside ONNX Runtime and OpenVINO, in one process, after checking its outputs."""

import argparse
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.cpu import measure
from bench.cpu.cases import write_cases
from bench.cpu.programs import TARGETS, Programs, default_targets
from bench.sources import add_model_arguments, find_models


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/cpu/run", description=__doc__)
    add_model_arguments(parser)
    add = parser.add_argument
    add("--quick", action="store_true", help="test_data_set_0 alone: no other sizes or thread counts")
    add("--seconds", type=float, default=1.0, help="time spent on each case (default: 1)")
    add(
        "--target",
        action="append",
        choices=TARGETS,
        help="repeatable (default: native, and avx2 beside AVX-512)",
    )
    add(
        "--only-avx2",
        action="store_true",
        help="hold the peers and our code to AVX2, on a machine that has more",
    )
    add("--options", default="", help="more options for the generator, as in --options='--gemm library'")
    add("--chart", type=Path, metavar="FILE.svg", help="draw the speed-ups over the faster peer")
    add("--folder", type=Path, required=True, help="where the programs are built")
    add("--build-only", action="store_true", help="measure later, on any machine: python3 FOLDER/measure.py")
    add(
        "--from-results", type=Path, metavar="FILE.json", help="report what measure.py saved, and run nothing"
    )
    arguments = parser.parse_args()
    if arguments.from_results:
        return arguments
    present = find_models(parser, arguments.models, set(arguments.names))
    arguments.sources = [present[name] for name in arguments.names or present]
    return arguments


def build(arguments: argparse.Namespace) -> list[str]:
    """Leaves the programs and the list of cases in the folder, and returns the models that didn't build."""
    folder = arguments.folder.resolve()
    targets = ["avx2"] if arguments.only_avx2 else arguments.target or default_targets()
    programs = Programs(folder, targets, arguments.options)
    programs.build_harness()
    (folder / measure.ONLY_AVX2).unlink(missing_ok=True)
    if arguments.only_avx2:
        programs.hide_wider_sets()
    shutil.copy(measure.__file__, folder)
    cases, failed = [], []
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = [pool.submit(write_cases, source, programs, arguments.quick) for source in arguments.sources]
    for source, job in zip(arguments.sources, jobs):
        try:
            cases += job.result()
        except subprocess.CalledProcessError:
            failed.append(source.name)
    (folder / "cases.txt").write_text("".join(f"{case}\n" for case in cases))
    return failed


def main() -> int:
    arguments = parse_arguments()
    failed = []
    if arguments.from_results:
        results = measure.load(arguments.from_results)
        for result in results:
            measure.print_case(result)
    else:
        failed = build(arguments)
        results = [] if arguments.build_only else measure.measure(arguments.folder, arguments.seconds, failed)
    measure.print_summary(results, failed)
    if arguments.chart and results and not failed:
        from bench.cpu.chart import draw  # Importing matplotlib takes longer than a quick run.

        draw(results, arguments.chart)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
