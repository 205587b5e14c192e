"""The layers of random networks.

A network grows a layer at a time. Earlier values stay available as second operands and as further outputs, so
fused values get second consumers, and lifetimes overlap. Values stay near 1, and no layer is discontinuous.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tests.conformance.cases import Tolerance
from tests.differential.sample import Sample

WIDTHS = (1, 2, 3, 4, 5, 7, 8, 13, 16, 17, 24, 31, 32, 33, 48, 65)
CHANNELS = (1, 2, 3, 4, 6, 8, 9, 16, 19, 32)


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple[int | str, ...]


class Network:
    def __init__(self, sample: Sample, shape: Sequence[int | str]) -> None:
        self.sample = sample
        self.values = [Value(sample.input(shape), tuple(shape))]
        sample.tolerance = Tolerance(of_largest=1e-4, absolute=2e-6)

    def add(
        self, shape: Sequence[int | str], operator: str, *inputs: Value | str, **attributes: Any
    ) -> Value:
        names = [value if isinstance(value, str) else value.name for value in inputs]
        self.values.append(Value(self.sample.node(operator, *names, **attributes), tuple(shape)))
        return self.values[-1]

    def weights(self, shape: Sequence[int], terms: int = 4) -> str:
        reach = 2 / np.sqrt(terms)
        if self.sample.chance(0.1):
            return self.sample.input(shape, low=-reach, high=reach)
        return self.sample.constant(self.sample.array(shape, low=-reach, high=reach))

    def alike(self, value: Value) -> Value:
        return self.sample.pick(*(other for other in self.values if other.shape == value.shape))

    def fixed_axis(self, value: Value) -> tuple[int, int] | None:
        """An axis and its extent; most often the last."""
        axes = [(axis, extent) for axis, extent in enumerate(value.shape) if isinstance(extent, int)]
        return self.sample.pick(*axes, axes[-1]) if axes else None

    def extend(self, layers: Sequence["Layer"], least: int, most: int) -> Value:
        """A layer that doesn't suit the value gives None."""
        value, wanted = self.values[-1], self.sample.integer(least, most)
        for _ in range(10 * wanted):
            if result := self.sample.pick(*layers)(self, value):
                value, wanted = result, wanted - 1
            if wanted == 0:
                break
        return value

    def grow(self, layers: Sequence["Layer"], least: int, most: int) -> None:
        """Extends the network, and gives it its outputs."""
        value = self.extend(layers, least, most)
        extras = [self.sample.pick(*self.values) for _ in range(self.sample.pick(0, 0, 1, 2))]
        self.sample.output(*dict.fromkeys(output.name for output in (value, *extras)))


Layer = Callable[[Network, Value], Value | None]


def _with(shape: Sequence[int | str], axis: int, extent: int | str) -> list[int | str]:
    return [extent if position == axis % len(shape) else old for position, old in enumerate(shape)]


def activation(net: Network, x: Value) -> Value:
    operator = net.sample.pick(
        "Relu",
        "Relu",
        "Relu",
        "Clip",
        "Tanh",
        "Sigmoid",
        "LeakyRelu",
        "Gelu",
        "Elu",
        "HardSwish",
        "Softplus",
        "Abs",
        "Sin",
    )
    limits = [net.sample.constant(limit) for limit in (-0.5, 1.5) if operator == "Clip"]
    return net.add(x.shape, operator, x, *limits)


def residual(net: Network, x: Value) -> Value:
    operator, other = net.sample.pick("Add", "Add", "Sub", "Max", "Mul"), net.alike(x)
    return net.add(x.shape, operator, x, net.add(x.shape, "Tanh", other) if operator == "Mul" else other)


def broadcast(net: Network, x: Value) -> Value:
    shape = [extent if isinstance(extent, int) and net.sample.chance(0.6) else 1 for extent in x.shape]
    operand = net.weights(shape[net.sample.integer(0, len(shape)) :])
    return net.add(x.shape, net.sample.pick("Add", "Mul", "Sub", "PRelu"), x, operand)


def dense(net: Network, x: Value) -> Value | None:
    sample, depth = net.sample, x.shape[-1]
    if isinstance(depth, str):
        return None
    width = sample.pick(*WIDTHS, depth, depth, depth)
    shape = _with(x.shape, -1, width)
    if len(shape) == 2 and sample.chance():
        weights, bias = net.weights([width, depth], depth), sample.pick("", net.weights([width]))
        y = net.add(shape, "Gemm", x, weights, bias, transB=1, alpha=sample.pick(None, 0.5))
    else:
        y = net.add(shape, "MatMul", x, net.weights([depth, width], depth))
        y = net.add(shape, "Add", y, net.weights([width])) if sample.chance() else y
    return activation(net, y) if sample.chance() else y


def softmax(net: Network, x: Value) -> Value:
    axis = net.sample.pick(-1, net.sample.integer(0, len(x.shape) - 1))
    return net.add(x.shape, net.sample.pick("Softmax", "LogSoftmax"), x, axis=axis)


def layer_norm(net: Network, x: Value) -> Value | None:
    if isinstance(width := x.shape[-1], str):
        return None
    return net.add(x.shape, "LayerNormalization", x, net.weights([width]), net.weights([width]), epsilon=0.1)


def reduce_and_join(net: Network, x: Value) -> Value:
    sample = net.sample
    axes = sorted({sample.integer(0, len(x.shape) - 1) for _ in range(sample.integer(1, 2))})
    shape = [1 if axis in axes else extent for axis, extent in enumerate(x.shape)]
    reduced = net.add(shape, sample.pick("ReduceMean", "ReduceMax", "ReduceMin"), x, sample.constant(axes))
    if sample.chance(0.2):
        return reduced
    return net.add(x.shape, sample.pick("Sub", "Mul"), x, net.add(shape, "Sigmoid", reduced))


def _permuted(net: Network, x: Value, order: Sequence[int]) -> Value:
    return net.add([x.shape[axis] for axis in order], "Transpose", x, perm=order)


def transpose(net: Network, x: Value) -> Value:
    return _permuted(net, x, net.sample.rng.permutation(len(x.shape)).tolist())


def concat(net: Network, x: Value) -> Value | None:
    if not (chosen := net.fixed_axis(x)) or chosen[1] > 40:
        return None
    axis, extent = chosen
    parts = [x, *(net.alike(x) for _ in range(net.sample.integer(1, 2)))][:: net.sample.pick(1, -1)]
    return net.add(_with(x.shape, axis, extent * len(parts)), "Concat", *parts, axis=axis)


def strided_slice(net: Network, x: Value) -> Value | None:
    if not (chosen := net.fixed_axis(x)):
        return None
    (axis, extent), step = chosen, net.sample.pick(1, 1, 2, -1)
    start = net.sample.integer(0, extent // 2) if step > 0 else extent - 1
    kept = len(range(extent)[start::step])
    bounds = [net.sample.constant([number]) for number in (start, step * 1000, axis, step)]
    return net.add(_with(x.shape, axis, kept), "Slice", x, *bounds)


def gated_halves(net: Network, x: Value) -> Value | None:
    if not (chosen := net.fixed_axis(x)) or chosen[1] % 2:
        return None
    shape = _with(x.shape, chosen[0], chosen[1] // 2)
    first, second = net.sample.nodes(2, "Split", x.name, axis=chosen[0], num_outputs=2)
    return net.add(shape, "Mul", first, net.add(shape, "Sigmoid", second))


def gather(net: Network, x: Value) -> Value | None:
    if not (chosen := net.fixed_axis(x)):
        return None
    (axis, extent), count = chosen, net.sample.integer(1, 9)
    indices = net.sample.operand([count], np.int64, -extent, extent - 1)
    return net.add(_with(x.shape, axis, count), "Gather", x, indices, axis=axis)


def pad(net: Network, x: Value) -> Value | None:
    if not (chosen := net.fixed_axis(x)):
        return None
    (axis, extent), pads, constant = chosen, net.sample.shape(2, 0, 2), net.sample.constant
    inputs = [constant(pads), constant(net.sample.pick(0.0, 0.5)), constant([axis])]
    return net.add(
        _with(x.shape, axis, extent + sum(pads)), "Pad", x, *inputs, mode=net.sample.pick("constant", "edge")
    )


def regroup(net: Network, x: Value) -> Value | None:
    """Splits the last axis in two, or merges the last two."""
    sizes = [extent for extent in x.shape[-2:] if isinstance(extent, int)]
    tail = []
    if len(x.shape) < 4 and isinstance(last := x.shape[-1], int):
        factor = net.sample.pick(*(factor for factor in range(1, last + 1) if last % factor == 0))
        kept, tail = x.shape[:-1], [factor, last // factor]
    elif len(sizes) == 2 and sizes[0] * sizes[1] < 300:
        kept, tail = x.shape[:-2], [sizes[0] * sizes[1]]
    if not tail:
        return None
    return net.add([*kept, *tail], "Reshape", x, net.sample.constant([0] * len(kept) + tail))


def attention(net: Network, x: Value) -> Value | None:
    if (rank := len(x.shape)) < 2:
        return None
    keys = _permuted(net, net.add(x.shape, "Tanh", net.alike(x)), [*range(rank - 2), rank - 1, rank - 2])
    square = _with(x.shape, -1, x.shape[-2])
    scores = net.add(square, "Mul", net.add(square, "MatMul", x, keys), net.sample.constant(0.2))
    return net.add(x.shape, "MatMul", net.add(square, "Softmax", scores), net.alike(x))


def _window(net: Network, x: Value, may_dilate: bool) -> tuple[list[int | str], dict[str, Any]]:
    """The spatial extents of the result, and the attributes. A free extent keeps its size."""
    extents: list[int | str] = []
    rows = []
    for extent in x.shape[2:]:
        kernel, dilation = net.sample.pick(1, 2, 3, 3, 5), net.sample.pick(1, 1, 2) if may_dilate else 1
        reach = (kernel - 1) * dilation
        before = net.sample.pick(reach // 2, reach // 2, reach) if may_dilate else reach // 2
        stride, after = 1, reach - before
        if isinstance(extent, int):
            stride = net.sample.pick(1, 1, 2)
            before, after = (0, 0) if extent > reach and net.sample.chance(0.3) else (before, after)
            extent = (extent + before + after - reach - 1) // stride + 1
        extents.append(extent)
        rows.append((kernel, stride, dilation, before, after))
    kernels, strides, dilations, befores, afters = zip(*rows, strict=True)
    return extents, {
        "kernel_shape": kernels,
        "strides": strides,
        "dilations": dilations,
        "pads": befores + afters,
    }


def _convolve(net: Network, x: Value, filters: int, group: int, pointwise: bool = False) -> Value:
    channels, ones = int(x.shape[1]) // group, [1] * (len(x.shape) - 2)
    extents, attributes = (list(x.shape[2:]), {}) if pointwise else _window(net, x, may_dilate=True)
    kernel = attributes.get("kernel_shape", ones)
    weights = net.weights([filters, channels, *kernel], channels * int(np.prod(kernel)))
    bias = net.weights([filters]) if net.sample.chance(0.7) else ""
    y = net.add([x.shape[0], filters, *extents], "Conv", x, weights, bias, group=group, **attributes)
    return activation(net, y) if net.sample.chance() else y


def _channels(x: Value) -> int | None:
    return x.shape[1] if len(x.shape) > 2 and isinstance(x.shape[1], int) else None


def conv(net: Network, x: Value) -> Value | None:
    if not (channels := _channels(x)):
        return None
    group = net.sample.pick(1, 1, *(group for group in (2, 3) if channels % group == 0))
    return _convolve(net, x, group * net.sample.pick(*CHANNELS[:8]), group)


def pointwise(net: Network, x: Value) -> Value | None:
    channels = _channels(x)
    return _convolve(net, x, net.sample.pick(*CHANNELS, channels), 1, pointwise=True) if channels else None


def depthwise(net: Network, x: Value) -> Value | None:
    if not (channels := _channels(x)):
        return None
    y = _convolve(net, x, channels * net.sample.pick(1, 1, 1, 2), channels)
    return pointwise(net, y) if net.sample.chance(0.7) else y


def pool(net: Network, x: Value) -> Value | None:
    if not _channels(x):
        return None
    extents, attributes = _window(net, x, may_dilate=False)
    return net.add([*x.shape[:2], *extents], net.sample.pick("MaxPool", "AveragePool"), x, **attributes)


def batch_norm(net: Network, x: Value) -> Value | None:
    if not (channels := _channels(x)):
        return None
    vectors = [
        net.sample.constant(net.sample.array([channels], low=low, high=1.5)) for low in (-1, -1, -1, 0.5)
    ]
    return net.add(x.shape, "BatchNormalization", x, *vectors)


def squeeze_and_excite(net: Network, x: Value) -> Value | None:
    if not (channels := _channels(x)):
        return None
    pooled = net.add([*x.shape[:2], *[1] * (len(x.shape) - 2)], "GlobalAveragePool", x)
    return net.add(
        x.shape, "Mul", x, net.add(pooled.shape, "Sigmoid", _convolve(net, pooled, channels, 1, True))
    )


def channels_last(layer: Layer) -> Layer:
    """Between the pair of Transposes that an exporter puts around a layer."""

    def wrapped(net: Network, x: Value) -> Value | None:
        last = len(x.shape) - 1
        y = layer(net, _permuted(net, x, [0, last, *range(1, last)])) if last > 1 else None
        return _permuted(net, y, [0, *range(2, last + 1), 1]) if y else None

    return wrapped


ROW_LAYERS: list[Layer] = [dense, dense, dense, activation, residual, broadcast, softmax, layer_norm]
MOVES: list[Layer] = [transpose, concat, strided_slice, gated_halves, gather, pad, regroup]
CONVOLUTIONS: list[Layer] = [
    conv,
    conv,
    pointwise,
    depthwise,
    depthwise,
    pool,
    batch_norm,
    squeeze_and_excite,
]
