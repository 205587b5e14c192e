"""What was measured, as a table and as a file. Times are in microseconds."""

import json
import math
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

PRECISIONS = ("fp32", "fp16")
PLACES = ("device", "host")


def relative_error(actual: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> float:
    """In norm, of the worst output. A NaN makes it infinite, so that it compares as large."""
    errors = []
    for got, want in zip(actual, expected, strict=True):
        exact = want.astype(np.float64)
        errors.append(float(np.linalg.norm(got - exact) / (np.linalg.norm(exact) or 1)))
    return math.inf if any(map(math.isnan, errors)) else max(errors)


def error_limit(precision: str, is_quantized: bool = False) -> float:
    """In a quantized model a near tie may round either way, and later layers magnify that step."""
    return 5e-2 if is_quantized else 2e-2 if precision == "fp16" else 1e-3


@dataclass
class Ours:
    device: float
    graph: float
    resident: float
    error: float
    session_bytes: int

    @property
    def host(self) -> float:
        return min(self.graph, self.resident)


@dataclass
class Peer:
    device: float
    host: float
    error: float


@dataclass
class Result:
    model: str
    precision: str
    error_limit: float
    ours: Ours | None = None
    peers: dict[str, Peer] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    """By contender, why it has no times."""

    @property
    def label(self) -> str:
        return self.model if self.precision == "fp32" else f"{self.model}, {self.precision}"

    @property
    def is_right(self) -> bool:
        return self.ours is not None and self.ours.error <= self.error_limit

    @property
    def has_ratio(self) -> bool:
        return self.is_right and bool(self.peers)

    def speedup(self, place: str) -> float:
        best: float = min(getattr(peer, place) for peer in self.peers.values())
        return best / float(getattr(self.ours, place))


def print_heading() -> None:
    print(f"{'Median us':26}{'On the device':^36}{'Host to host':^45}".rstrip())
    columns = "onnx2cpp eager compiled ratio graph resident eager compiled ratio error MB"
    print_cells("", columns.split())


def print_cells(label: str, cells: list[str]) -> None:
    print(f"{label:26}" + "".join(f"{cell:>9}" for cell in cells), flush=True)


def print_row(result: Result) -> None:
    def times(contender: Ours | Peer | None, *names: str) -> list[str]:
        return [f"{getattr(contender, name):.1f}" if contender else "-" for name in names]

    cells = []
    for place, modes in zip(PLACES, (["device"], ["graph", "resident"])):
        cells += times(result.ours, *modes)
        cells += times(result.peers.get("eager"), place) + times(result.peers.get("compiled"), place)
        cells.append(f"{result.speedup(place):.2f}x" if result.has_ratio else "-")
    if result.ours:
        cells += [f"{result.ours.error:.1e}", f"{result.ours.session_bytes / 1e6:.1f}"]
    print_cells(result.label, cells)
    if result.ours and not result.is_right:
        print(f"    onnx2cpp: WRONG, the error may be {result.error_limit:.0e} at most", flush=True)
    for contender, reason in result.failures.items():
        print(f"    {contender}: {reason}", flush=True)


def print_summary(results: list[Result]) -> None:
    for precision in PRECISIONS:
        compared = [result for result in results if result.precision == precision and result.has_ratio]
        for place in PLACES if compared else ():
            ratios = [(result.speedup(place), result.model) for result in compared]
            mean = statistics.geometric_mean(ratio for ratio, _ in ratios)
            least, model = min(ratios)
            print(
                f"{precision}, {place}: geometric mean {mean:.2f}x of {len(ratios)} models, "
                f"least {least:.2f}x ({model})",
                flush=True,
            )
    if failed := [result.label for result in results if not result.is_right]:
        print(f"FAILED: {'; '.join(failed)}", flush=True)


def save(path: Path, gpu: str, results: list[Result]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"gpu": gpu, "results": [asdict(result) for result in results]}, indent=1))


def load(path: Path) -> tuple[str, list[Result]]:
    saved = json.loads(path.read_text())
    for entry in saved["results"]:
        entry["ours"] = entry["ours"] and Ours(**entry["ours"])
        entry["peers"] = {name: Peer(**peer) for name, peer in entry["peers"].items()}
    return saved["gpu"], [Result(**entry) for entry in saved["results"]]
