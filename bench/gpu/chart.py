"""Draws each model's speed-up over the faster peer."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from bench.gpu.results import Result

LEGEND = {"device": "on the device", "host": "host to host"}


def draw(results: list[Result], gpu: str, path: Path) -> None:
    """Every result must have a ratio."""
    models = sorted(results, key=lambda result: -result.speedup("device"))
    figure = Figure(figsize=(7, 1.3 + 0.36 * len(models)), layout="constrained")
    axes = figure.subplots()
    height = 0.4
    for index, (place, label) in enumerate(LEGEND.items()):
        speedups = [result.speedup(place) for result in models]
        rows = [row + height * (index - 0.5) for row in range(len(models))]
        bars = axes.barh(rows, [speedup - 1 for speedup in speedups], height, left=1, label=label)
        axes.bar_label(bars, [f"{speedup:.1f}×" for speedup in speedups], padding=3, fontsize=8)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.margins(x=0.12, y=0.02)
    axes.set_yticks(range(len(models)), [result.label for result in models])
    axes.invert_yaxis()
    axes.set_title(f"Speed-up over the faster of eager PyTorch and torch.compile\n{gpu}", fontsize=10)
    axes.legend(loc="lower right")
    path.parent.mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "gpu"}):
        figure.savefig(path, metadata={"Date": None})
