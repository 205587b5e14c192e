"""Usage: simulate | plot.py PLOT.svg. Draws the first table of bit error rates on standard input."""

import sys
from itertools import takewhile

import matplotlib
from matplotlib.figure import Figure

CURVES: tuple[tuple[str, dict[str, object]], ...] = (
    ("generated, int16", {"marker": "o", "linestyle": "none", "fillstyle": "none", "markersize": 9}),
    ("exact log-MAP", {"color": "black", "linewidth": 1}),
    ("OAI max-log", {"marker": "x", "linestyle": "none"}),
)


def plot(table: str, path: str) -> None:
    rows = [[float(cell) for cell in line.split()] for line in takewhile(str.strip, table.splitlines()[2:])]
    snr, *rates = zip(*rows)
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    for rate, (label, style) in zip(rates, CURVES):
        axes.semilogy(snr, rate, label=label, **style)
    axes.set(xlabel="SNR, dB", ylabel="bit error rate", title="Uncoded 16-QAM over white Gaussian noise")
    axes.set_xticks(snr)
    axes.grid(alpha=0.3)
    axes.legend()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "link"}):
        figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    plot(sys.stdin.read(), sys.argv[1])
