"""Draws each model's speed-up over the faster peer."""

from pathlib import Path

from bench.gpu.results import Result
from bench.speedups import draw_speedups

LEGEND = {"device": "on the device", "host": "host to host"}


def draw(results: list[Result], gpu: str, path: Path) -> None:
    """Every result must have a ratio."""
    models = sorted(results, key=lambda result: -result.speedup("device"))
    series = {label: [result.speedup(place) for result in models] for place, label in LEGEND.items()}
    title = f"Speed-up over the faster of eager PyTorch and torch.compile\n{gpu}"
    draw_speedups([result.label for result in models], series, title, 0.36, path)
