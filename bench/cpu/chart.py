"""Draws each model's speed-up over the faster peer."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from bench.cpu.measure import PEERS, Result, headlines


def draw(results: list[Result], path: Path) -> None:
    models = sorted(headlines(results), key=lambda result: -result.speedup(result.runs()[0]))
    targets = [timing.name.removeprefix("run ") for timing in models[0].runs()]
    figure = Figure(figsize=(7, 1.3 + len(models) * (0.15 + 0.15 * len(targets))), layout="constrained")
    axes = figure.subplots()
    height = 0.8 / len(targets)
    for index, target in enumerate(targets):
        speedups = [result.speedup(result.runs()[index]) for result in models]
        places = [row - 0.4 + height * (index + 0.5) for row in range(len(models))]
        bars = axes.barh(places, [speedup - 1 for speedup in speedups], height, left=1, label=target)
        axes.bar_label(bars, [f"{speedup:.1f}×" for speedup in speedups], padding=3, fontsize=8)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.margins(x=0.12, y=0.02)
    axes.set_yticks(range(len(models)), [result.model for result in models])
    axes.invert_yaxis()
    axes.set_title(
        f"Speed-up over the faster of {' and '.join(PEERS)}, one thread\n{models[0].processor}", fontsize=10
    )
    if len(targets) > 1:
        axes.legend(loc="lower right")
    path.parent.mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "cpu"}):
        figure.savefig(path, metadata={"Date": None})
