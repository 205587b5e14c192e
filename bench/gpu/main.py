"""Times generated code on the GPU beside its peers, and checks the outputs of all."""

import argparse
import contextlib
import importlib.util
import math
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from bench.gpu.models import Contest
from bench.gpu.receiver import Sweep
from bench.gpu.results import PRECISIONS, Result, load, print_heading, print_row, print_summary, save
from bench.gpu.standalone import prepare_demapper, prepare_launches
from bench.gpu.stopwatch import Stopwatch
from bench.gpu.workers import Failure, Worker, Workers
from bench.sources import add_model_arguments, find_models

PARTS = ("models", "receiver", "demapper", "launches")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/gpu/run", description=__doc__)
    add_model_arguments(parser)
    add = parser.add_argument
    add(
        "--only",
        action="append",
        choices=PARTS,
        help="repeatable (default: all, or `models` if MODEL or --models is given)",
    )
    add("--half", nargs="+", default=[], metavar="MODEL", help="time these in fp16 too; `all` for every one")
    add("--no-peer", action="store_true", help="leave PyTorch out, which is much quicker")
    add(
        "--jobs", type=int, default=len(os.sched_getaffinity(0)), help="compilations at once (default: cores)"
    )
    add("--limit", type=float, default=280, metavar="SECONDS", help="for each compilation (default: 280)")
    add("--json", type=Path, metavar="FILE.json", help="for the results (default: results.json in --folder)")
    add("--chart", type=Path, metavar="FILE.svg", help="draw the speed-ups over the faster peer")
    add("--folder", type=Path, default=Path("build/bench-gpu"), help="where the programs are built")
    add("--from-results", type=Path, metavar="FILE.json", help="report what was saved, and run nothing")
    arguments = parser.parse_args()
    if arguments.from_results:
        return arguments
    if arguments.jobs < 1:
        parser.error("--jobs must be 1 or more")
    arguments.only = arguments.only or (["models"] if arguments.names or arguments.models else PARTS)
    needed = {*arguments.names, *arguments.half} | {"receiver", "demapper"}.intersection(arguments.only)
    arguments.sources = find_models(parser, arguments.models, needed - {"all"})
    arguments.names = arguments.names or list(arguments.sources)
    arguments.half = arguments.names if "all" in arguments.half else arguments.half
    arguments.folder = arguments.folder.resolve()
    arguments.json = arguments.json or arguments.folder / "results.json"
    return arguments


def gpu_name() -> str:
    """Integrated GPUs may have no nvidia-smi."""
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        names = subprocess.check_output(
            ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"], text=True
        )
        return names.partition("\n")[0]
    return ""


def plan_table(arguments: argparse.Namespace, pool: Workers) -> list[Contest | Sweep]:
    folder, sources = arguments.folder, arguments.sources
    stopwatch = Stopwatch(folder)
    entries: list[Contest | Sweep] = []
    if "models" in arguments.only:
        has_peers = not arguments.no_peer
        if has_peers and importlib.util.find_spec("torch") is None:
            print("There are no peers: python3 needs torch, onnx and onnxruntime.", flush=True)
            has_peers = False
        for precision, names in zip(PRECISIONS, (arguments.names, arguments.half)):
            for name in dict.fromkeys(names):
                entries.append(Contest(sources[name], precision, has_peers, folder, stopwatch, pool))
    if "receiver" in arguments.only:
        model = sources["receiver"] / "model.onnx"
        entries += [Sweep(model, precision, folder, stopwatch, pool) for precision in PRECISIONS]
    return entries


def plan_programs(arguments: argparse.Namespace, pool: Workers) -> dict[str, Worker[None]]:
    programs = {}
    if "demapper" in arguments.only:
        model = arguments.sources["demapper"] / "model.onnx"
        programs["demapper"] = pool.add(partial(prepare_demapper, model, arguments.folder), math.inf)
    if "launches" in arguments.only:
        programs["launches"] = pool.add(partial(prepare_launches, arguments.folder), math.inf)
    return programs


def measure_table(entries: list[Contest | Sweep], gpu: str, path: Path) -> list[Result]:
    results: list[Result] = []
    if entries:
        print_heading()
    for entry in entries:
        for result in entry.measure():
            print_row(result)
            results.append(result)
        save(path, gpu, results)  # An interrupted run keeps what it has.
    return results


def conclude(results: list[Result], gpu: str, chart: Path | None) -> bool:
    print_summary(results)
    compared = [result for result in results if result.has_ratio]
    if chart and compared:
        from bench.gpu.chart import draw  # Workers import this module too, and matplotlib is slow to import.

        draw(compared, gpu, chart)
    elif chart:
        print("There is no chart, since no model has a ratio.", flush=True)
    return all(result.is_right for result in results)


def main() -> int:
    arguments = parse_arguments()
    if arguments.from_results:
        gpu, results = load(arguments.from_results)
        print_heading()
        for result in results:
            print_row(result)
        return 0 if conclude(results, gpu, arguments.chart) else 1
    arguments.folder.mkdir(parents=True, exist_ok=True)
    gpu = gpu_name()
    with contextlib.closing(Workers()) as pool:
        entries, programs = plan_table(arguments, pool), plan_programs(arguments, pool)
        pool.prepare(arguments.jobs, arguments.limit)
        has_passed = conclude(measure_table(entries, gpu, arguments.json), gpu, arguments.chart)
        for name, program in programs.items():
            try:
                program.measure()
            except Failure as failure:
                print(f"FAILED: {name}: {failure}", flush=True)
                has_passed = False
    return 0 if has_passed else 1


if __name__ == "__main__":
    sys.exit(main())
