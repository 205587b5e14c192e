"""Fourier transforms, window functions and mel filters. ONNX's evaluator gives NumPy's transforms."""

import numpy as np

from tests.differential.harness import generator
from tests.differential.sample import Sample


def _length(sample: Sample) -> int:
    """Short, split once, split twice, a small prime, a large one, or twice that."""
    return sample.pick(sample.integer(2, 20), sample.integer(2, 20), 400, 1024, 2 * 3 * 131, 131, 521, 1042)


@generator
def dft(sample: Sample) -> None:
    sample.opsets[""], sample.reference = sample.pick(17, 20), "onnx"
    inverse, onesided = sample.shape(2, 0, 1)
    parts = 1 + inverse if onesided else sample.integer(1, 2)
    shape: list[int | str] = [*sample.shape(sample.integer(2, 3), high=2), parts]
    axis = sample.integer(0, len(shape) - 2)
    shape[axis] = sample.pick(_length(sample), sample.free(sample.integer(2, 70), 360, 2))
    inputs = [sample.input(shape, sample.pick(np.float32, np.float64))]
    inputs.append(sample.constant(_length(sample)) if sample.chance(0.4) else "")
    if sample.opsets[""] == 17:
        sample.output(sample.node("DFT", *inputs, axis=axis, inverse=inverse, onesided=onesided))
    else:
        sample.output(sample.node("DFT", *inputs, sample.constant(axis), inverse=inverse, onesided=onesided))


@generator
def stft(sample: Sample) -> None:
    sample.reference = "onnx"
    length, parts = _length(sample), sample.pick(1, 1, 2)
    step = sample.integer(max(length // 4, 1), length + 2)
    signal = sample.input(
        [sample.integer(1, 2), sample.pick(2 * length, sample.free(length, 3 * length + 1)), parts]
    )
    window = sample.operand([length]) if sample.chance(0.7) else ""
    frame_length = "" if window and sample.chance() else sample.constant(length)
    onesided = sample.integer(0, 1) if parts == 1 else 0
    sample.output(sample.node("STFT", signal, sample.constant(step), window, frame_length, onesided=onesided))


@generator
def windows_and_filters(sample: Sample) -> None:
    size = sample.node("Size", sample.input([sample.pick(9, sample.free(4, 33))]))
    for name in ("HannWindow", "HammingWindow", "BlackmanWindow"):
        sample.output(sample.node(name, size, periodic=sample.integer(0, 1)))
    sizes = [sample.constant(value) for value in (sample.integer(2, 20), sample.pick(16, 64, 400), 16000)]
    edges = sample.input([], low=0, high=300), sample.input([], low=3000, high=7900)
    sample.output(sample.node("MelWeightMatrix", *sizes, *edges))
