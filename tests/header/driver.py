"""Builds driver.cpp around some headers, and calls them with NumPy arrays."""

import struct
import subprocess
from pathlib import Path

import numpy as np

from tests.support.toolchain import ALLOCATION_COUNTER, REPOSITORY, shell

UNTOUCHED = 0x5A


class ModelError(Exception):
    """The header threw its Error. `outputs` are as it left them."""

    def __init__(self, message, outputs):
        super().__init__(message)
        self.outputs = outputs


def blank(shape, dtype=np.float32):
    return (
        np.full(np.prod(shape, dtype=int) * np.dtype(dtype).itemsize, UNTOUCHED, np.uint8)
        .view(dtype)
        .reshape(shape)
    )


class Driver:
    def __init__(self, folder, headers, compiler, flags, emulator=()):
        self.command = [*emulator, str(folder / "driver")]
        self.allocations = None
        self.messages = ""
        source = folder / "main.cpp"
        includes = "".join(f'#include "{header}"\n' for header in headers)
        models = " ".join(f"X({header.stem})" for header in headers)
        source.write_text(
            f'{includes}#define MODELS(X) {models}\n#include "{Path(__file__).with_suffix(".cpp")}"\n'
        )
        counter = folder / "allocations.o"
        c_compiler = compiler.replace("g++", "gcc") if compiler.startswith("aarch64") else "gcc"
        sanitizers = [flag for flag in flags if flag.startswith("-fsanitize")]
        shell(c_compiler, "-O1", *sanitizers, "-c", f"-I{REPOSITORY}", ALLOCATION_COUNTER, "-o", counter)
        shell(
            compiler,
            "-std=c++17",
            f"-I{REPOSITORY}",
            source,
            *flags,
            "-Xlinker",
            counter,
            "-o",
            folder / "driver",
        )

    def run(
        self, model, dimensions, inputs, outputs, entry="run", scale=256, threads=1, weights="", cwd=None
    ):
        """An output is an array to overwrite, or the index of the input whose buffer it shares."""
        buffers = [*inputs, *(inputs[output] if isinstance(output, int) else output for output in outputs)]
        stream = b""
        for index, (given, array) in enumerate(zip([*inputs, *outputs], buffers)):
            stream += struct.pack(
                "3Q", array.nbytes, array.itemsize, given if isinstance(given, int) else index
            )
            stream += array.tobytes()
        words = [model, entry, scale, threads, weights, *dimensions]
        done = subprocess.run(
            [*self.command, *map(str, words)], input=stream, capture_output=True, timeout=300, cwd=cwd
        )
        if done.returncode not in (0, 3):
            raise ChildProcessError(f"status {done.returncode}: {done.stderr.decode()}")
        offsets = np.cumsum([0, *(array.nbytes for array in buffers)])
        after = [
            np.frombuffer(done.stdout[start:end], array.dtype).reshape(array.shape)
            for array, start, end in zip(buffers, offsets, offsets[1:])
        ]
        if done.returncode == 3:
            raise ModelError(done.stderr.decode(), after[len(inputs) :])
        shared = [output for output in outputs if isinstance(output, int)]
        for index, array in enumerate(inputs):
            assert index in shared or after[index].tobytes() == array.tobytes(), f"input {index} was changed"
        self.messages, _, allocations = done.stderr.decode().rpartition("\n")
        self.allocations = int(allocations)
        return after[len(inputs) :]

    def demap(self, model, symbols, magnitudes, bits, scale=256):
        llrs = blank((len(symbols), bits), np.int16)
        return self.run(model, [len(symbols)], [symbols, magnitudes], [llrs], "demap", scale)[0]
