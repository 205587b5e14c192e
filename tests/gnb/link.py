"""Square QAM as a gNB's demapper sees it, OAI's formula, and the information in LLRs."""

from dataclasses import dataclass

import numpy as np

from tests.support.program import parse


@dataclass
class Transmission:
    bits: np.ndarray
    symbols: np.ndarray
    magnitudes: np.ndarray


def transmit(bits_per_symbol, snr_db, fades, count=60000):
    """With the mapping of TS 38.211, section 5.1, and an average magnitude of 160."""
    random = np.random.default_rng(0)
    bits = random.integers(0, 2, (count, bits_per_symbol))
    signs = (1 - 2 * bits).reshape(count, -1, 2)
    levels = signs[:, -1]
    for depth in range(1, bits_per_symbol // 2):
        levels = signs[:, -1 - depth] * (2**depth - levels)
    power = random.exponential(1, (count, 1)) if fades else np.ones((count, 1))
    deviation = np.sqrt(power * (2**bits_per_symbol - 1) / 3 / 10 ** (snr_db / 10))
    received = power * levels + deviation * random.standard_normal((count, 2))
    symbols = np.int16(np.rint(received * 160 / 2 ** (bits_per_symbol // 2 - 1)))
    magnitudes = np.int16(np.rint(160 * power)).repeat(2, axis=1)
    return Transmission(bits, symbols, magnitudes * np.int16(bits_per_symbol > 2))


def formula(sent):
    columns = [sent.symbols]
    for depth in range(sent.bits.shape[1] // 2 - 1):
        columns.append(np.rint(sent.magnitudes / 2**depth) - abs(columns[-1]))
    return np.hstack(columns)


def information(sent, llrs):
    """Generalized mutual information per coded bit, after clipping to int8."""
    values, counts = np.unique(np.clip(llrs, -128, 127) * (1 - 2 * sent.bits), return_counts=True)
    losses = np.logaddexp(0, -np.outer(np.geomspace(1e-3, 4, 500), values)) @ counts
    return 1 - losses.min() / llrs.size / np.log(2)


def formula_model(bits_per_symbol):
    """OAI's formula, as a model of symbol / magnitude."""
    depths = range(1, bits_per_symbol // 2)
    folds = "".join(
        f"a{k} = Abs(l{k - 1}) t{k} = Constant<value_float = {2.0 ** (1 - k)}>() l{k} = Sub(t{k}, a{k})\n"
        for k in depths
    )
    columns = ", ".join(f"l{k}" for k in (0, *depths))
    body = f"{folds} llrs = Concat<axis = 1>({columns})"
    return parse(f"g (float[N, 2] l0) => (float[N, {bits_per_symbol}] llrs) {{ {body} }}")
