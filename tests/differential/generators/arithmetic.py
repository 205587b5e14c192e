"""Element-wise operators and casts."""

import numpy as np
from onnx import TensorProto, helper

from tests.conformance.cases import EXACT, Tolerance
from tests.differential.harness import generator
from tests.differential.sample import Sample
from tests.differential.shapes import broadcast_from, with_free_axes

FLOATS = (np.float32, np.float32, np.float64, np.float16)
UNSIGNED = (np.uint8, np.uint32, np.uint64)
INTEGERS = (np.int8, np.int16, np.int32, np.int64, np.uint16, *UNSIGNED)
SPECIAL_VALUES = [0.0, -0.0, np.inf, -np.inf, np.nan, 0.5, -0.5, 1.5, 2.5, 1e-6, -1e-6, 100, -100]


def _broadcasting(sample: Sample, count: int) -> list[list[int | str]]:
    shape = with_free_axes(sample, sample.shape(sample.integer(0, 4), low=sample.pick(0, 1, 1, 1)))
    return [broadcast_from(sample, shape) for _ in range(count)]


@generator
def binary(sample: Sample) -> None:
    dtype = sample.pick(*FLOATS, *INTEGERS)
    left, right = _broadcasting(sample, 2)
    dividend, divisor = sample.input(left, dtype, -100, 100), sample.input(right, dtype, 1, 9)
    if np.dtype(dtype).kind != "u" and sample.chance():
        divisor = sample.node("Neg", divisor)
    for operator in ("Add", "Sub", "Mul", "Div", "Equal", "Less", "GreaterOrEqual"):
        sample.output(sample.node(operator, dividend, divisor))
    sample.output(sample.node("Mod", dividend, divisor, fmod=int(dtype in FLOATS or sample.chance())))


@generator
def large_integers(sample: Sample) -> None:
    left, right = (sample.input(shape, np.int64, 2**60, 2**60 + 3) for shape in _broadcasting(sample, 2))
    for operator in ("Add", "Sub", "Div", "Mod", "Equal", "Greater", "LessOrEqual", "Min", "Max"):
        sample.output(sample.node(operator, left, right))


@generator
def bits_and_logic(sample: Sample) -> None:
    dtype = sample.pick(*UNSIGNED)
    left, right = (sample.input(shape, dtype, 0, 255) for shape in _broadcasting(sample, 2))
    for operator in ("BitwiseAnd", "BitwiseOr", "BitwiseXor"):
        sample.output(sample.node("BitwiseNot", sample.node(operator, left, right)))
    distance = sample.operand([], dtype, 0, 7)
    sample.output(sample.node("BitShift", left, distance, direction=sample.pick("LEFT", "RIGHT")))
    first, second = (sample.input(shape, np.bool_) for shape in _broadcasting(sample, 2))
    for operator in ("And", "Or", "Xor", "Equal"):
        sample.output(sample.node("Not", sample.node(operator, first, second)))


@generator
def many_operands(sample: Sample) -> None:
    dtype = sample.pick(np.float32, np.float32, np.float64)
    condition, *shapes = _broadcasting(sample, sample.integer(2, 5))
    operands = [sample.input(shape, dtype) for shape in shapes]
    for operator in ("Sum", "Min", "Max", *(["Mean"] if dtype is np.float32 else [])):
        sample.output(sample.node(operator, *operands))
    sample.output(sample.node("Where", sample.input(condition, np.bool_), operands[0], operands[-1]))


@generator
def chained_broadcasts(sample: Sample) -> None:
    """No two sizes are known to be equal, and any may be 1."""
    operands = [sample.input([sample.free(*(sample.pick(1, 3) for _ in range(3))), 2]) for _ in range(3)]
    total = operands[0]
    for _ in range(12):
        total = sample.node(
            sample.pick("Add", "Max"), *sample.rng.permutation([total, sample.pick(*operands)])
        )
    sample.output(total)


@generator
def power(sample: Sample) -> None:
    base_type, exponent_type = (sample.pick(np.float32, np.float64, np.int32, np.int64) for _ in range(2))
    base_shape, exponent_shape = _broadcasting(sample, 2)
    base = sample.input(base_shape, base_type, 1, 6)
    sample.output(sample.node("Pow", base, sample.input(exponent_shape, exponent_type, 0, 3)))
    signed = sample.input([9], low=-3, high=3)
    sample.output(
        sample.node("Pow", signed, sample.constant(sample.pick(0.0, 1.0, 2.0, 3.0, -1.0, -2.0, 0.5, 2)))
    )


@generator
def functions(sample: Sample) -> None:
    names = "Abs Neg Floor Ceil Round Sqrt Reciprocal Exp Log Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh"
    values = sample.input(with_free_axes(sample, sample.shape(2)), sample.pick(np.float32, np.float16))
    for name in sample.rng.choice([*names.split(), "Acosh", "Atanh", "Erf", "Sigmoid", "Sign"], 8):
        sample.output(sample.node(str(name), values))


@generator
def special_values(sample: Sample) -> None:
    values = sample.input([16], values=lambda shape: sample.rng.choice(SPECIAL_VALUES, shape))
    for name in ("Abs", "Round", "Ceil", "Log", "Sqrt", "Tanh", "Sigmoid", "Softplus", "LeakyRelu", "IsNaN"):
        sample.output(sample.node(name, values))
    sample.output(
        sample.node("Clip", values, *sample.pick([sample.constant(0.0)], ["", sample.constant(0.0)]))
    )
    detect = {"detect_positive": sample.integer(0, 1), "detect_negative": sample.integer(0, 1)}
    sample.output(sample.node("IsInf", values, **detect))


@generator
def activations(sample: Sample) -> None:
    shape = with_free_axes(sample, sample.shape(sample.integer(1, 4)))
    values = sample.input(shape, low=-6, high=6)
    sample.tolerance = Tolerance(absolute=1e-6)  # Gelu's tail cancels to about this.

    def number() -> float | None:
        return sample.pick(None, float(sample.rng.uniform(0.1, 2)))

    for name in ("Relu", "Softplus", "Softsign", "Mish", "HardSwish"):
        sample.output(sample.node(name, values))
    for name in ("Elu", "Celu", "LeakyRelu", "ThresholdedRelu"):
        sample.output(sample.node(name, values, alpha=number()))
    sample.output(
        sample.node("Selu", values, alpha=number(), gamma=number()),
        sample.node("HardSigmoid", values, alpha=number(), beta=number()),
        sample.node("Shrink", values, bias=number(), lambd=number()),
        sample.node("Gelu", values, approximate=sample.pick(None, "none", "tanh")),
        sample.node("PRelu", values, sample.input(broadcast_from(sample, shape))),
    )


@generator
def clip(sample: Sample) -> None:
    sample.opsets[""] = sample.pick(7, 13, 21)
    if sample.opsets[""] == 7:
        values = sample.input([3, 5])
        sample.output(sample.node("Clip", values, min=sample.pick(None, -0.5), max=sample.pick(None, 1.0)))
        return
    dtype = sample.pick(*FLOATS, np.int8, np.uint8, np.int32, np.int64)
    bounds = [sample.operand([], dtype, -5, 5) if sample.chance(0.7) else "" for _ in range(2)]
    sample.output(sample.node("Clip", sample.input([3, 5], dtype, -9, 9), *bounds))


@generator
def casts(sample: Sample) -> None:
    """Floats stay within every integer type, since ONNX leaves the rest undefined."""
    types = (*FLOATS, *INTEGERS, np.bool_)
    for _ in range(5):
        source = sample.pick(*types)
        low, high = (0, 120) if source in FLOATS else (-70000, 70000)
        to = helper.np_dtype_to_tensor_dtype(np.dtype(sample.pick(*types)))
        sample.output(sample.node("Cast", sample.input([7], source, low, high), to=to))
    sample.tolerance = EXACT


@generator
def narrow_floats(sample: Sample) -> None:
    """Multiples of 1/32 times powers of two hit every code, every tie and the overflows."""
    sample.opsets[""], sample.reference, sample.tolerance = 24, "onnx", EXACT

    def values(shape: list[int]) -> np.ndarray:
        grid = sample.rng.integers(-64, 64, shape) / 32 * 2.0 ** sample.rng.integers(-19, 17, shape)
        return np.where(sample.rng.random(shape) < 0.05, sample.rng.choice(SPECIAL_VALUES, shape), grid)

    numbers = sample.input([2000], values=values)
    for name in ("FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ", "FLOAT4E2M1"):
        narrow = sample.node("Cast", numbers, to=getattr(TensorProto, name), saturate=sample.integer(0, 1))
        sample.output(sample.node("Cast", narrow, to=TensorProto.FLOAT))
