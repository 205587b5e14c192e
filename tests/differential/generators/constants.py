"""Constants must reach the generated code bit for bit, however the file spells them."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.conformance.cases import EXACT
from tests.differential.harness import generator
from tests.differential.sample import Sample

FLOATS = (np.float32, np.float64, np.float16)
INTEGERS = (np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64)


def _extremes(sample: Sample, dtype: type, count: int) -> np.ndarray:
    if dtype in FLOATS:
        real = np.finfo(np.dtype(dtype).name)
        magnitudes = [0.0, np.inf, np.nan, real.max, real.tiny, real.smallest_subnormal, 1 + real.eps, 1 / 3]
        pool = np.array([*magnitudes, *(-value for value in magnitudes)], dtype)
    elif dtype is np.bool_:
        pool = np.array([False, True])
    else:
        whole = np.iinfo(np.dtype(dtype).name)
        pool = np.array([whole.min, whole.min + 1, 0, 1, whole.max // 2 + 2, whole.max - 1, whole.max], dtype)
    return np.asarray(sample.rng.choice(pool, count))


def _read_at_run_time(sample: Sample, constant: str, count: int) -> None:
    """Indices that come from the caller keep the constant from being folded away."""
    indices = sample.input([count], np.int64, values=lambda _: sample.rng.permutation(count))
    sample.output(sample.node("Gather", constant, indices))
    sample.tolerance = EXACT


@generator
def every_encoding(sample: Sample) -> None:
    for _ in range(4):
        dtype, count = sample.pick(*FLOATS, *FLOATS, *INTEGERS, np.bool_), sample.pick(1, 2, 7, 40, 300)
        values = _extremes(sample, dtype, count)
        tensor = numpy_helper.from_array(values, sample.name())
        if sample.chance():
            tensor = helper.make_tensor(tensor.name, tensor.data_type, [count], values, raw=False)
        if sample.chance():
            sample.graph.initializer.append(tensor)
            _read_at_run_time(sample, tensor.name, count)
        else:
            _read_at_run_time(sample, sample.node("Constant", value=tensor), count)


@generator
def constant_attributes(sample: Sample) -> None:
    reals, wholes = _extremes(sample, np.float32, 5).tolist(), _extremes(sample, np.int64, 5).tolist()
    _read_at_run_time(sample, sample.node("Constant", value_floats=reals), 5)
    _read_at_run_time(sample, sample.node("Constant", value_ints=wholes), 5)
    sample.output(sample.node("Constant", value_float=reals[0]), sample.node("Constant", value_int=wholes[0]))


@generator
def scalars_in_expressions(sample: Sample) -> None:
    """Such constants are printed as literals, and tempt the simplifier: x * 0 isn't 0, nor x + 0 always x."""
    sample.tolerance = EXACT
    for _ in range(6):
        dtype = sample.pick(np.float32, np.float32, np.float64, np.int32, np.int64)
        x = sample.input([24], dtype, values=lambda shape, dtype=dtype: _extremes(sample, dtype, shape[0]))
        value = _extremes(sample, dtype, 1)[0] if sample.chance() else dtype(sample.pick(0, 1, -1, 2, 3))
        operands = [x, sample.constant(value)][:: sample.pick(1, -1)]
        operators = ["Add", "Sub", "Mul", "Less", "GreaterOrEqual", "Equal"] + ["Div"] * (dtype in FLOATS)
        sample.output(sample.node(sample.pick(*operators), *operands))


@generator
def sparse_tensors(sample: Sample) -> None:
    shape = sample.shape(2, 2, 6)
    size = shape[0] * shape[1]
    positions = np.sort(sample.rng.choice(size, sample.integer(1, size), replace=False))
    indices = positions if sample.chance() else np.stack(np.unravel_index(positions, shape), axis=1)
    values = numpy_helper.from_array(sample.array([len(positions)]), sample.name())
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(indices.astype(np.int64)), shape)
    sample.graph.sparse_initializer.append(sparse)
    sample.output(sample.node("Add", sample.input(shape), values.name))


@generator
def initializers_listed_as_inputs(sample: Sample) -> None:
    weights = sample.constant(sample.array([4, 3]))
    sample.graph.input.append(helper.make_tensor_value_info(weights, onnx.TensorProto.FLOAT, [4, 3]))
    sample.output(sample.node("MatMul", sample.input([sample.free(2, 5), 4]), weights))
