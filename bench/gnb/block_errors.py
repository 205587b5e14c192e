"""Sweeps SNR in OpenAirInterface's nr_ulsim with and without a plugin, and prints and draws the lost blocks.

The simulator must load the plugins, as docs/gnb.md says. It sends one payload throughout a run, and sets
the noise by one symbol of it, which shifts the SNR. So each point takes many short runs, with the same seeds.
"""

import argparse
import math
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

BUILT_IN = "OAI's own"
BLOCKS_PER_RUN = 100


@dataclass(frozen=True)
class Sweep:
    title: str
    plugin: Path
    arguments: list[str]
    snrs: list[float]

    @property
    def kind(self) -> str:
        return "receiver" if self.plugin.name.startswith("libreceiver") else "demapper"

    @property
    def loading(self) -> list[str]:
        version = self.plugin.name.removeprefix(f"lib{self.kind}").removesuffix(".so")
        option = f"--loader.{self.kind}"
        return [f"{option}.shlibpath", str(self.plugin.parent), f"{option}.shlibversion", version]


def sweep_from(title: str, plugin: str, arguments: str, snrs: str) -> Sweep:
    if not re.fullmatch(r"lib(demapper|receiver).+\.so", Path(plugin).name) or not Path(plugin).is_file():
        raise ValueError(f"{plugin} is no file libdemapper_X.so or libreceiver_X.so")
    return Sweep(
        title, Path(plugin).absolute(), shlex.split(arguments), [float(snr) for snr in snrs.split(",")]
    )


def lost_blocks(simulator: Path, sweep: Sweep, snr: float, seed: int, has_plugin: bool) -> int:
    """After the last round of HARQ. The simulator would end a sweep at the first good SNR."""
    command = [str(simulator), "-v1", *sweep.arguments, f"-s{snr}", f"-S{snr + 0.1}", f"-n{BLOCKS_PER_RUN}"]
    done = subprocess.run(
        command + (sweep.loading if has_plugin else []),
        cwd=simulator.parent,
        env=os.environ | {"OAI_RNGSEED": str(seed)},
        capture_output=True,
        text=True,
        errors="replace",
    )
    rounds = re.search(r"n_errors \(([\d/, ]+)\)", done.stdout)
    if rounds is None:
        sys.exit(f"{shlex.join(done.args)} gave no result:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    # OAI passes over a plugin that doesn't load, and the plugin over calls that it can't serve.
    report = re.search(r"onnx2cpp: .*: ([1-9]\d*) calls, \d+ on the GPU, 0 fallbacks", done.stderr)
    if has_plugin and report is None:
        sys.exit(f"{sweep.plugin.name} didn't serve every call of '{sweep.title}':\n{done.stderr[-2000:]}")
    return int(re.findall(r"(\d+)/", rounds[1])[-1])


def snr_at(rate: float, snrs: list[float], rates: list[float]) -> float | None:
    """Where the curve first falls below the rate, on a logarithmic scale."""
    for (low, above), (high, below) in pairwise(zip(snrs, rates)):
        if above >= rate > below > 0:
            return low + (high - low) * math.log(above / rate) / math.log(above / below)
    return None


def measure(simulator: Path, sweep: Sweep, blocks: int) -> dict[str, list[float]]:
    seeds = range(1, 2 * blocks // BLOCKS_PER_RUN, 2)  # The simulator makes an even seed odd.
    # A run sleeps for a second, so more are started than there are cores.
    with ThreadPoolExecutor(4 * (os.cpu_count() or 1)) as pool:
        points = [
            [pool.submit(lost_blocks, simulator, sweep, snr, seed, has_plugin) for seed in seeds]
            for has_plugin in (False, True)
            for snr in sweep.snrs
        ]
        try:
            lost = [sum(run.result() for run in runs) for runs in points]
        finally:
            pool.shutdown(cancel_futures=True)
    curves = {BUILT_IN: lost[: len(sweep.snrs)], f"neural {sweep.kind}": lost[len(sweep.snrs) :]}
    print(f"{sweep.title} ({shlex.join(sweep.arguments)}): blocks lost of {blocks}")
    print(f"  {'dB':16}" + "".join(f"{snr:7g}" for snr in sweep.snrs))
    for label, counts in curves.items():
        tenth = snr_at(0.1 * blocks, sweep.snrs, [float(count) for count in counts])
        print(
            f"  {label:16}"
            + "".join(f"{count:7}" for count in counts)
            + (f"   10% at {tenth:.2f} dB" if tenth is not None else ""),
            flush=True,
        )
    return {label: [count / blocks for count in counts] for label, counts in curves.items()}


def draw(results: list[tuple[Sweep, dict[str, list[float]]]], path: Path) -> None:
    figure = Figure(figsize=(3.6 * len(results), 3.4), layout="constrained")
    for axes, (sweep, curves) in zip(figure.subplots(1, len(results), squeeze=False)[0], results):
        for label, rates in curves.items():
            axes.plot(
                sweep.snrs,
                rates,
                "o-",
                label=label,
                color="black" if label == BUILT_IN else "C0",
                markersize=4,
            )
        axes.set_yscale("log", nonpositive="mask")
        axes.set(xlabel="SNR, dB", ylabel="blocks lost", title=sweep.title)
        axes.grid(alpha=0.3)
        axes.legend()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "blocks"}):
        figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("simulator", type=Path)
    parser.add_argument(
        "--sweep",
        nargs=4,
        action="append",
        required=True,
        metavar=("TITLE", "PLUGIN", "ARGUMENTS", "SNRS"),
        help="such as: Fading build/libreceiver_aot.so '-m14 -r24 -R24 -b13 -U 0,2,0,1 -gC,l,10' 14,16,18",
    )
    parser.add_argument("--blocks", type=int, default=1000, help="for each point (1000)")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg")
    arguments = parser.parse_args()
    if not arguments.simulator.is_file() or arguments.blocks <= 0 or arguments.blocks % BLOCKS_PER_RUN != 0:
        parser.error(f"the simulator must be a file, and the blocks a multiple of {BLOCKS_PER_RUN}")
    try:
        sweeps = [sweep_from(*words) for words in arguments.sweep]
    except ValueError as error:
        parser.error(str(error))
    results = [(sweep, measure(arguments.simulator.absolute(), sweep, arguments.blocks)) for sweep in sweeps]
    if arguments.chart:
        draw(results, arguments.chart)


if __name__ == "__main__":
    main()
