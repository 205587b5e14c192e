"""Writes the seeded models of bench/cpu/families.py, and more of those that a GPU is used for."""

import argparse
from collections.abc import Callable
from pathlib import Path

from bench.cpu.families import FAMILIES, Net, mlp, recurrent, write


def demapper(net: Net, rows: int, widths: list[int]) -> str:
    x = net.dense(net.input("n", net.normal(rows, widths[0])), widths[0], widths[1])
    for inputs, outputs in zip(widths[1:], widths[2:]):
        x = net.dense(net.op("Relu", x), inputs, outputs)
    return x


def receiver(net: Net, subcarriers: int, width: int, is_separable: bool) -> str:
    def layer(x: str, inputs: int, outputs: int) -> str:
        if not is_separable:
            return net.conv(x, inputs, outputs, [3, 3], pads=[1] * 4)
        x = net.op("Conv", x, net.weight(9, inputs, 1, 3, 3), group=inputs, pads=[1] * 4)
        return net.conv(x, inputs, outputs, [1, 1])

    x = layer(net.input("n", net.normal(1, 6, subcarriers, 14)), 6, width)
    for _ in range(3):
        y = net.op("Relu", layer(net.op("Relu", x), width, width))
        x = net.op("Add", x, layer(y, width, width))
    return net.conv(x, width, 4, [1, 1])


MORE_FAMILIES: dict[str, Callable[[Net], str]] = {
    "demapper_64": lambda net: demapper(net, 1 << 20, [2, 64, 64, 6]),
    "demapper_128": lambda net: demapper(net, 1 << 19, [4, 128, 128, 8]),
    "mlp_batch": lambda net: mlp(net, 16384, 256),
    "gru_batch": lambda net: recurrent(net, "GRU", 256, 64),
    "receiver_64": lambda net: receiver(net, 576, 64, True),
    "receiver_192": lambda net: receiver(net, 288, 192, True),
    "receiver_dense": lambda net: receiver(net, 288, 64, False),
}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    destination = parser.parse_args().folder
    for family, builder in (FAMILIES | MORE_FAMILIES).items():
        write(destination / family, builder)
