"""Draws each model's speed-up over the faster peer."""

from pathlib import Path

from bench.cpu.measure import PEERS, Result, headlines
from bench.speedups import draw_speedups


def draw(results: list[Result], path: Path) -> None:
    models = sorted(headlines(results), key=lambda result: -result.speedup(result.runs()[0]))
    series = {
        timing.name.removeprefix("run "): [result.speedup(result.runs()[index]) for result in models]
        for index, timing in enumerate(models[0].runs())
    }
    title = f"Speed-up over the faster of {' and '.join(PEERS)}, one thread\n{models[0].processor}"
    draw_speedups([result.model for result in models], series, title, 0.15 + 0.15 * len(series), path)
