"""The chart of speed-ups that the benchmarks share."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure


def draw_speedups(
    models: list[str], series: dict[str, list[float]], title: str, row_inches: float, path: Path
) -> None:
    """Each series has a bar for each model, which starts at 1×."""
    figure = Figure(figsize=(7, 1.3 + len(models) * row_inches), layout="constrained")
    axes = figure.subplots()
    height = 0.8 / len(series)
    for index, (label, speedups) in enumerate(series.items()):
        places = [row - 0.4 + height * (index + 0.5) for row in range(len(models))]
        bars = axes.barh(places, [speedup - 1 for speedup in speedups], height, left=1, label=label)
        axes.bar_label(bars, [f"{speedup:.1f}×" for speedup in speedups], padding=3, fontsize=8)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.margins(x=0.12, y=0.02)
    axes.set_yticks(range(len(models)), models)
    axes.invert_yaxis()
    axes.set_title(title, fontsize=10)
    if len(series) > 1:
        axes.legend(loc="lower right")
    path.parent.mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": path.stem}):
        figure.savefig(path, metadata={"Date": None})
