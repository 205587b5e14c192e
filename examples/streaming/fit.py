"""Fits two denoisers to a recording, one to the noise of each half, and writes them as ONNX models.

A denoiser is a Wiener filter that takes a hop of samples at a time. Its weights are the noise's spectrum. Its
state is the last hop, the last clean spectrum and the overlap, and it delays the sound by one hop.
"""

import argparse
from pathlib import Path

import numpy as np
import onnx
import soundfile
from numpy.typing import NDArray

Array = NDArray[np.float64]

HOP = 128
BINS = HOP + 1
WINDOW = np.sin(np.pi * (np.arange(2 * HOP) + 0.5) / (2 * HOP))

GRAPH = f"""<ir_version: 8, opset_import: ["" : 18]>
denoiser (float[1, {HOP}] noisy,
          float[1, {HOP}] last_hop, float[1, {BINS}] last_power, float[1, {HOP}] overlap)
      => (float[1, {HOP}] clean,
          float[1, {HOP}] next_hop, float[1, {BINS}] next_power, float[1, {HOP}] next_overlap)
  <float memory = {{0.96}}, float news = {{0.04}}, int64[1] parts = {{0}}, int64[2] pairs = {{2, {BINS}}},
   int64[2] flat = {{1, -1}}> {{
  next_hop = Identity(noisy)
  frame = Concat<axis = 1>(last_hop, noisy)
  transformed = MatMul(frame, forward)
  spectrum = Reshape(transformed, pairs)
  power = ReduceSumSquare(spectrum, parts)
  excess = Sub(power, noise)
  present = Relu(excess)
  remembered = Mul(last_power, memory)
  fresh = Mul(present, news)
  signal = Add(remembered, fresh)
  total = Add(signal, noise)
  gain = Div(signal, total)
  filtered = Mul(spectrum, gain)
  next_power = ReduceSumSquare(filtered, parts)
  row = Reshape(filtered, flat)
  sound = MatMul(row, backward)
  front, next_overlap = Split<axis = 1, num_outputs = 2>(sound)
  clean = Add(front, overlap)
}}"""


def noise_spectrum(samples: Array) -> Array:
    """From each bin's lower quartile, so the sound must pause now and then. A bin's power is exponential."""
    frames = np.lib.stride_tricks.sliding_window_view(samples, 2 * HOP)[::HOP]
    power = np.abs(np.fft.rfft(frames * WINDOW)) ** 2
    spectrum: Array = np.quantile(power, 0.25, axis=0) / -np.log(0.75) + 1e-12
    return spectrum


def denoiser(noise: Array) -> onnx.ModelProto:
    forward = np.fft.rfft(np.diag(WINDOW))
    weights = {
        "noise": noise,
        "forward": np.hstack([forward.real, forward.imag]),
        "backward": np.fft.irfft(np.vstack([np.eye(BINS), 1j * np.eye(BINS)])) * WINDOW,
    }
    model = onnx.parser.parse_model(GRAPH)
    for name, values in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype(np.float32), name))
    return model


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path)
    parser.add_argument("models", type=Path, nargs=2)
    arguments = parser.parse_args()
    try:
        samples, _ = soundfile.read(arguments.recording)
    except soundfile.LibsndfileError as error:
        parser.error(str(error))
    if samples.ndim != 1 or len(samples) < 32 * HOP:
        parser.error(f"{arguments.recording} must have one channel, and at least {32 * HOP} samples")
    for half, path in zip(np.array_split(samples, 2), arguments.models):
        onnx.save(denoiser(noise_spectrum(half)), path)
