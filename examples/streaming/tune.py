"""Usage: tune.py CLEAN.wav NOISY.wav. Four seconds of a plucked tune, in a rumble that turns into a hiss."""

import sys

import numpy as np
import soundfile
from numpy.typing import NDArray

RATE = 16000
SEMITONES = (0, 4, 7, 12, 9, 5, 7, 0)


def note(semitone: int) -> NDArray[np.float64]:
    time = np.arange(RATE // 2) / RATE
    partials = np.arange(1, 6)[:, None]
    waves = np.sin(2 * np.pi * 330 * 2 ** (semitone / 12) * partials * time) / partials
    sound: NDArray[np.float64] = 0.3 * waves.sum(axis=0) * np.exp(-14 * time) * np.minimum(200 * time, 1)
    return sound


def noise(count: int, slope: float, seed: int) -> NDArray[np.float64]:
    spectrum = np.fft.rfft(np.random.default_rng(seed).standard_normal(count))
    sound = np.fft.irfft(spectrum * (np.fft.rfftfreq(count, 1 / RATE) + 200) ** slope)
    return 0.04 * sound / float(sound.std())


if __name__ == "__main__":
    clean = np.concatenate([note(semitone) for semitone in SEMITONES])
    soundfile.write(sys.argv[1], clean, RATE)
    soundfile.write(
        sys.argv[2], clean + np.concatenate([noise(2 * RATE, -2, 1), noise(2 * RATE, 1, 2)]), RATE
    )
