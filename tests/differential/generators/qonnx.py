"""QONNX's quantizers, against their definitions in decimal arithmetic."""

import decimal

import numpy as np

from tests.differential.harness import generator
from tests.differential.sample import Sample

DOMAINS = ("qonnx.custom_op.general.", "finn.custom_op.general.", "onnx.brevitas.", "")
MODES = {
    "ROUND": decimal.ROUND_HALF_EVEN,
    "half_even": decimal.ROUND_HALF_EVEN,
    "CEIL": decimal.ROUND_CEILING,
    "floor": decimal.ROUND_FLOOR,
    "UP": decimal.ROUND_UP,
    "DOWN": decimal.ROUND_DOWN,
    "HALF_UP": decimal.ROUND_HALF_UP,
    "HALF_DOWN": decimal.ROUND_HALF_DOWN,
}


def _rounded(values: np.ndarray, mode: str) -> np.ndarray:
    whole = [float(decimal.Decimal(float(value)).to_integral_value(MODES[mode])) for value in values.flat]
    return np.reshape(whole, values.shape)


def _clipped(values: np.ndarray, bits: int, signed: int, narrow: int) -> np.ndarray:
    levels = range(-(2 ** (bits - 1)) + narrow, 2 ** (bits - 1)) if signed else range(2**bits - narrow)
    return np.clip(values, levels[0], levels[-1])


def _eighths(sample: Sample, shape: list[int | str]) -> str:
    """Many are ties."""
    return sample.input(
        shape, values=lambda sizes: sample.array(sizes, np.int32, -400, 400) / sample.pick(8, 64)
    )


@generator
def quant(sample: Sample) -> None:
    bits, signed, narrow, mode = (
        sample.pick(1, 2, 4, 8, 11),
        sample.integer(0, 1),
        sample.integer(0, 1),
        sample.pick(*MODES),
    )
    scale = 2.0 ** sample.array(sample.pick([], [3, 1]), np.int32, -3, 0)
    zero = sample.pick(0, 0, 1)
    x = _eighths(sample, [sample.free(2, 5), 3, 7])
    parameters = [sample.constant(value, np.float32) for value in (scale, zero, bits)]
    operator = sample.pick(*DOMAINS) + sample.pick("Quant", "IntQuant")
    sample.output(
        sample.node(operator, x, *parameters, signed=signed, narrow=narrow, rounding_mode=mode),
        sample.node(sample.pick(*DOMAINS) + "BipolarQuant", x, parameters[0]),
    )

    def formula(x: np.ndarray) -> list[np.ndarray]:
        exact = x / scale + zero
        steps = (
            np.where(exact < 0, -1, 1)
            if signed and bits == 1
            else _rounded(_clipped(exact, bits, signed, narrow), mode)
        )
        return [np.float32((steps - zero) * scale), np.float32(np.where(x < 0, -scale, scale))]

    sample.formula = formula


@generator
def trunc(sample: Sample) -> None:
    mode, dropped, zero, clips = (
        sample.pick("ROUND", "CEIL", "floor"),
        sample.integer(0, 3),
        sample.pick(0, 8),
        sample.chance(),
    )
    parameters = [0.125, zero, 8, *([0.125 * 2**dropped] if clips else []), 8 - dropped]
    inputs = [_eighths(sample, [4, 9]), *(sample.constant(value, np.float32) for value in parameters)]
    sample.output(sample.node(sample.pick(*DOMAINS) + "Trunc", *inputs, rounding_mode=mode))

    def formula(x: np.ndarray) -> list[np.ndarray]:
        steps = np.round(x * 8 + zero) / 2**dropped
        if not clips:
            return [np.float32((_rounded(steps, mode) - zero) / 8)]
        return [np.float32((_rounded(_clipped(steps, 8 - dropped, 1, 0), mode) * 2**dropped - zero) / 8)]

    sample.formula = formula


@generator
def layer(sample: Sample) -> None:
    """Large enough for the integer kernels."""
    bits, signed = sample.pick(2, 4, 8), sample.integer(0, 1)
    weights = sample.array([64, 48])

    def quantized(name: str, scale: float, signed: int) -> str:
        parameters = (sample.constant(value, np.float32) for value in (scale, 0, bits))
        return sample.node(DOMAINS[0] + "Quant", name, *parameters, signed=signed, narrow=0)

    x = quantized(sample.input([sample.free(9, 2), 64]), 0.25, signed)
    sample.output(sample.node("MatMul", x, quantized(sample.constant(weights), 0.125, 1)))
    sample.formula = lambda x: [
        np.float32(
            np.round(_clipped(x * 4, bits, signed, 0)) @ np.round(_clipped(weights * 8, bits, 1, 0)) / 32
        )
    ]
