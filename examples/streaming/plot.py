"""Usage: denoise ... | plot.py PLOT.svg. Draws each frame's latency, and prints a summary."""

import sys

import matplotlib
import numpy as np
from matplotlib.figure import Figure


def plot(printed: str, path: str) -> None:
    seconds, microseconds, weights = np.array([line.split() for line in printed.splitlines()[1:]]).T
    time, latency = seconds.astype(float), microseconds.astype(float)
    switch = int(np.argmax(weights != weights[0]))
    figure = Figure(figsize=(8, 2.8), layout="constrained")
    axes = figure.subplots()
    axes.plot(time, latency, linewidth=0.8)
    axes.plot(time[switch], latency[switch], "o", label="first frame with the new weights")
    axes.set(xlabel="sound, s", ylabel="latency of a frame, µs", ylim=(0, None))
    axes.grid(alpha=0.3)
    axes.legend()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "streaming"}):
        figure.savefig(path, metadata={"Date": None})
    median, tail = np.quantile(latency, [0.5, 0.99])
    print(
        f"{len(time)} frames: p50 {median:.1f} us, p99 {tail:.1f} us, {latency[switch]:.1f} us at the switch"
    )


if __name__ == "__main__":
    plot(sys.stdin.read(), sys.argv[1])
