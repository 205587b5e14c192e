"""Uplink slots as a gNB holds them, ONNX Runtime's LLRs for them, and the stand-in that calls a plugin."""

import os
import re
import subprocess
import time
from dataclasses import dataclass
from functools import cached_property

import numpy as np

UNTOUCHED = 0x5A5A


@dataclass
class Slot:
    blocks: int = 3
    antennas: int = 1
    layers: int = 1
    bits: int = 4
    first_symbol: int = 0
    symbols: int = 13
    dmrs: tuple[int, ...] = (2, 7, 11)
    empty_groups: int = 1
    dmrs_type: int = 0
    ports: int = 1
    is_precoded: bool = False
    fft_size: int = 512
    first_block: int = 10  # The allocation then wraps around the FFT's end after 2 blocks.
    level: int = 300

    @cached_property
    def grids(self):
        random = np.random.default_rng(self.blocks)
        shapes = (self.antennas, 28, self.fft_size, 2), (self.layers, self.antennas, 14, self.fft_size, 2)
        return [np.int16(self.level * random.standard_normal(shape)) for shape in shapes]

    @property
    def has_data(self):
        """By symbol of the slot and subcarrier."""
        mask = np.zeros((14, 12 * self.blocks), bool)
        mask[self.first_symbol : self.first_symbol + self.symbols] = True
        mask[list(self.dmrs), :: 3 - self.empty_groups] = False
        return mask

    def encoded(self):
        carrier = [self.fft_size, self.fft_size - 144, self.antennas]
        pdu = [1, self.first_block - 1, self.blocks, self.layers, self.bits, self.first_symbol, self.symbols]
        pdu += [sum(1 << symbol for symbol in self.dmrs), self.dmrs_type, self.ports, not self.is_precoded, 1]
        parts = np.int32(carrier + pdu), np.int16(self.has_data.sum(axis=1)), *self.grids
        return b"".join(part.tobytes() for part in parts)

    def grid_of_llrs(self, session, first_block, blocks):
        """[symbol, subcarrier, layer, bit], from the model's own inputs."""
        carriers = np.arange(12 * first_block, 12 * (first_block + blocks))
        bins = (carriers + 12 * self.first_block - 144) % self.fft_size
        samples = np.float64(self.grids[0][:, 14 + self.first_symbol :][:, : self.symbols, bins])
        pilots = self.grids[1][:, :, list(self.dmrs)][:, :, :, carriers[::2]]
        size = np.sqrt((samples**2).sum(axis=-1).mean())
        complex_inputs = {
            "rx_slot": np.einsum("astc->tsac", samples) / size,
            "h_hat": np.einsum("ladpc->dplac", pilots).reshape(-1, self.layers, self.antennas, 2) / size,
        }
        feed = {
            "active_dmrs_ports": np.ones((1, self.layers), np.float32),
            "dmrs_ofdm_pos": np.int32([self.dmrs] * self.layers) - self.first_symbol,
            "dmrs_subcarrier_pos": np.int32([range(0, 12, 2)] * self.layers),
        }
        for name, values in complex_inputs.items():
            values = np.float32(values[None])
            feed |= {name: values, f"{name}_real": values[..., 0], f"{name}_imag": values[..., 1]}
        llrs = session.run(None, {port.name: feed[port.name] for port in session.get_inputs()})[0]
        return np.einsum("blts->stlb", llrs[0])

    def expected(self, session, scale=8, tile=None):
        tile = tile or self.blocks
        grid = np.zeros((14, 12 * self.blocks, self.layers, self.bits))
        for first in [*range(0, self.blocks - tile, tile), self.blocks - tile]:
            place = np.s_[
                self.first_symbol : self.first_symbol + self.symbols, 12 * first : 12 * (first + tile)
            ]
            grid[place] = self.grid_of_llrs(session, first, tile)
        return np.clip(scale * grid[self.has_data], -127, 127).ravel()


class Gnb:
    """receiver_standin.c, running."""

    def __init__(self, standin, plugin, folder, launcher=(), **settings):
        self.folder = folder
        environment = os.environ | {f"ONNX2CPP_{name}": str(value) for name, value in settings.items()}
        with open(folder / "messages", "w") as messages:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": messages}
            self.process = subprocess.Popen([*launcher, standin, plugin], text=True, env=environment, **pipes)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.communicate(timeout=60)
        assert error[0] or self.process.returncode == 0, self.messages

    @property
    def messages(self):
        return (self.folder / "messages").read_text()

    def ask(self, command, slot=None):
        if slot:
            (self.folder / "slot").write_bytes(slot.encoded())
        print(command + (f" {self.folder}/slot" if slot else ""), file=self.process.stdin, flush=True)
        return self.process.stdout.readline().split()

    def llrs(self, slot):
        """None if the plugin leaves the slot to the gNB. Nothing else may be written."""
        answer = self.ask("call", slot)
        assert answer and answer[0] in ("0", "1") and (answer[1] == "0" or "on the GPU" in self.messages), (
            self.messages
        )
        written = np.fromfile(self.folder / "slot.llrs", np.int16)
        count = int(answer[0]) * slot.has_data.sum() * slot.layers * slot.bits
        assert (written[count:] == UNTOUCHED).all()
        return written[:count] if count else None


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def read_metrics(path):
    """By a sample's name and its labels, less the plugin's."""
    samples = {}
    for line in path.read_text().splitlines():
        if not line.startswith("#"):
            name, labels, value = re.fullmatch(
                r'onnx2cpp_(\w+)\{plugin="\w+"((?:,\w+="[^"]*")*)\} (\S+)', line
            ).groups()
            samples[" ".join([name, *re.findall(r'"(.*?)"', labels)])] = float(value)
    return samples
