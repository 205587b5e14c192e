"""Usage: simulate | plot.py PLOT.svg. Draws the first three tables on standard input."""

import sys
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

STYLES: dict[str, dict[str, Any]] = {
    "generated": {"color": "C0", "marker": "o", "linestyle": "none", "fillstyle": "none", "markersize": 9},
    "exact log-MAP": {"color": "black", "linewidth": 1},
    "OAI max-log": {"color": "C1", "marker": "x", "linestyle": "none"},
    "scale of 256": {"color": "C3", "linestyle": "--", "linewidth": 1},
}


def draw(axes: Axes, table: str, title: str, quantity: str) -> None:
    _, heading, *lines = table.splitlines()
    snr, *curves = zip(*([float(cell) for cell in line.split()] for line in lines))
    labels = sorted((label for label in STYLES if label in heading), key=heading.index)
    for curve, label in zip(curves, labels, strict=True):
        axes.plot(snr, curve, label=label, **STYLES[label])
    axes.set(xlabel="SNR, dB", ylabel=quantity, title=title)
    axes.grid(alpha=0.3)
    axes.legend()


def plot(printed: str, path: str) -> None:
    errors, white, fading = printed.split("\n\n")[:3]
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    information = "information per coded bit, as int8"
    draw(left, white, "White noise", information)
    draw(middle, fading, "Rayleigh fading", information)
    draw(right, errors, "White noise, uncoded", "bit error rate")
    right.set_yscale("log")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "link"}):
        figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    plot(sys.stdin.read(), sys.argv[1])
