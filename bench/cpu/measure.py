"""Usage: measure.py [SECONDS]. Runs the cases beside this file, prints them, and saves results.json.

A copy lies in every built folder. It needs only the standard library, so the folder runs on other machines.
"""

import json
import os
import re
import statistics
import subprocess
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

PEERS = ("ONNX Runtime", "OpenVINO")
TWO_THREADS = "2 threads"
ONLY_AVX2 = "lib/only_avx2.so"


@dataclass
class Timing:
    name: str
    least: float
    p50: float
    p99: float
    allocations: int
    session_bytes: int


@dataclass
class Result:
    model: str
    variant: str
    processor: str
    multiply_adds: int
    timings: list[Timing]

    def find(self, name: str) -> Timing | None:
        return next((timing for timing in self.timings if timing.name == name), None)

    def peer(self) -> Timing:
        return min((timing for timing in self.timings if timing.name in PEERS), key=lambda timing: timing.p50)

    def speedup(self, timing: Timing) -> float:
        return self.peer().p50 / timing.p50

    def runs(self) -> list[Timing]:
        return [timing for timing in self.timings if timing.name.startswith("run ")]


def processor() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return found[1] if found else os.uname().machine


def load(path: Path) -> list[Result]:
    return [
        Result(**saved | {"timings": [Timing(**timing) for timing in saved["timings"]]})
        for saved in json.loads(path.read_text())
    ]


def measure(folder: Path, seconds: float, failed: list[str]) -> list[Result]:
    """Adds the cases that crashed or disagreed to `failed`."""
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    if (folder / ONLY_AVX2).exists():
        environment["LD_PRELOAD"] = ONLY_AVX2
    results = []
    for path in (folder / "cases.txt").read_text().splitlines():
        case = json.loads((folder / path).read_text())
        run = subprocess.run(
            ["./harness", path, str(seconds)], cwd=folder, env=environment, stdout=subprocess.PIPE
        )
        if run.returncode != 0:
            failed.append(f"{case['name']} {case['variant']}".strip())
            continue
        timings = [Timing(**timing) for timing in json.loads(run.stdout)]
        results.append(Result(case["name"], case["variant"], processor(), case["multiply_adds"], timings))
        print_case(results[-1])
    (folder / "results.json").write_text(json.dumps([asdict(result) for result in results], indent=1))
    return results


def print_row(name: str, cells: list[str]) -> None:
    print(f"{name:26}" + "".join(f"{cell:>12}" for cell in cells).rstrip(), flush=True)


def microseconds(time: float) -> str:
    return f"{time:.3f}" if time < 1 else f"{time:.2f}" if time < 100 else f"{time:.0f}"


def print_case(result: Result) -> None:
    titles = ["least, us", "p50, us", "p99, us", "speed-up", "allocations", "session, KB", "of FMA peak"]
    print_row(f"{result.model} {result.variant}", titles)
    for timing in result.timings:
        cells = [microseconds(timing.least), microseconds(timing.p50)]
        kind, _, target = timing.name.partition(" ")
        if kind == "FMA":
            cells += ["", "", f"{2 * result.multiply_adds / timing.p50 / 1000:.0f} GFLOP/s"]
        else:
            cells += [microseconds(timing.p99), f"{result.speedup(timing):.2f}", str(timing.allocations)]
        if kind in ("run", "demap"):
            floor = result.find(f"FMA floor {target}")
            cells += [f"{timing.session_bytes / 1024:.0f}", f"{floor.p50 / timing.p50:.0%}" if floor else ""]
        print_row(f"  {timing.name}", cells)
    print()


def headlines(results: list[Result]) -> list[Result]:
    return [result for result in results if not result.variant]


def print_ratios(title: str, columns: list[str], rows: list[tuple[Result, list[float]]]) -> None:
    print(f"{title}, at p50, on {rows[0][0].processor}")
    print_row("", [*columns, "us", "peer, us"])
    for result, ratios in rows:
        times = [microseconds(result.runs()[0].p50), microseconds(result.peer().p50)]
        print_row(result.model, [*(f"{ratio:.2f}" for ratio in ratios), *times, f"  {result.peer().name}"])
    means = [statistics.geometric_mean(column) for column in zip(*(ratios for _, ratios in rows))]
    print_row(f"geometric mean of {len(rows)}", [f"{mean:.2f}" for mean in means])


def print_summary(results: list[Result], failed: list[str]) -> None:
    if models := headlines(results):
        rows = [(result, [result.speedup(timing) for timing in result.runs()]) for result in models]
        print_ratios(
            "Speed-up over the faster peer, one thread", [run.name for run in models[0].runs()], rows
        )
    if models := [result for result in results if result.variant == TWO_THREADS]:
        rows = [
            (result, [result.speedup(result.runs()[0]), result.runs()[1].p50 / result.runs()[0].p50])
            for result in models
        ]
        print_ratios("\nSpeed-up on two threads", ["over peer", "over one"], rows)
    if failed:
        print(f"FAILED, and so left out: {', '.join(failed)}")


if __name__ == "__main__":
    failures: list[str] = []
    measured = measure(Path(__file__).resolve().parent, float(sys.argv[1]) if sys.argv[1:] else 1.0, failures)
    print_summary(measured, failures)
    sys.exit(1 if failures else 0)
