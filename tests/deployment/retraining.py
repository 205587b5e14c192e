"""Stands in for training: other values for every weight of a model."""

import copy

import numpy as np
from onnx import helper, numpy_helper

from tests.support.program import graphs_of

# The inputs of these operators that decide sizes or structure.
STRUCTURE = {"Resize": (1, 2), "Upsample": (1,), "Range": (0, 1, 2), "Pow": (1,)}


def _stored(graph):
    yield from ((tensor.name, tensor) for tensor in graph.initializer)
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            yield node.output[0], node.attribute[0].t


def _changed(values, uses, rng, amount):
    operators = {operator for operator, _ in uses}
    if any(position in STRUCTURE.get(operator, ()) for operator, position in uses):
        return values
    if values.dtype.kind == "f":
        # Such as 0.5, a mask's fill, or a float64 factor of a size.
        is_formula = values.size <= 8 and values.any() and not (np.nan_to_num(values) % 0.5).any()
        if is_formula or values.dtype == np.float64:
            return values
        is_bias = values.size > 1 and not values.any()
        return values * rng.uniform(1 - amount, 1 + amount, values.shape) + is_bias * amount * rng.random(
            values.shape
        )
    is_weights = ("DequantizeLinear", 0) in uses
    is_activations_zero = "QuantizeLinear" in operators and values.itemsize == 1
    if not (is_weights or is_activations_zero):
        return values
    limits = np.iinfo(values.dtype)
    return np.clip(values.astype(np.int64) + rng.integers(-1, 2, values.shape), limits.min, limits.max)


def retrained(model, seed=0, amount=0.05):
    model, rng = copy.deepcopy(model), np.random.default_rng(seed)
    uses = {}
    for graph in graphs_of(model.graph):
        for node in graph.node:
            for position, name in enumerate(node.input):
                uses.setdefault(name, set()).add((node.op_type, position))
    for graph in graphs_of(model.graph):
        for name, tensor in _stored(graph):
            values = numpy_helper.to_array(tensor)
            changed = np.asarray(_changed(values, uses.get(name, set()), rng, amount))
            dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
            tensor.CopyFrom(numpy_helper.from_array(changed.astype(dtype), tensor.name))
    return model
