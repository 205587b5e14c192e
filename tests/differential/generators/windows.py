"""Convolutions and pools."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tests.differential.harness import generator
from tests.differential.sample import Sample
from tests.differential.shapes import with_free_axes


@dataclass
class Window:
    kernel: list[int]
    strides: list[int]
    dilations: list[int]
    pads: list[int]
    auto_pad: str
    space: list[int]

    @property
    def spans(self) -> list[int]:
        return [(size - 1) * dilation + 1 for size, dilation in zip(self.kernel, self.dilations, strict=True)]

    @property
    def output(self) -> list[int]:
        """With explicit pads."""
        rank = len(self.kernel)
        padded = np.add(self.space, self.pads[:rank]) + self.pads[rank:]
        return [int(extent) for extent in (padded - self.spans) // self.strides + 1]

    def attributes(self) -> dict[str, Any]:
        padding = {"pads": self.pads} if self.auto_pad == "NOTSET" else {"auto_pad": self.auto_pad}
        return {"strides": self.strides, "dilations": self.dilations, **padding}


def _window(sample: Sample, rank: int | None = None, explicit: bool = False) -> Window:
    """ONNX Runtime takes SAME padding only without dilation, and pads only if they are below the kernel."""
    rank = rank or sample.pick(1, 2, 2, 3)
    auto_pad = (
        "NOTSET"
        if explicit
        else sample.pick("NOTSET", "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    )
    same = auto_pad.startswith("SAME")
    kernel = sample.shape(rank, high=4 if rank < 3 else 3)
    strides = [sample.pick(1, sample.integer(1, size if same else 3)) for size in kernel]
    dilations = [1 if same else sample.pick(1, 1, 2, 3) for _ in kernel]
    pads = [sample.integer(0, size - 1) for size in kernel * 2]
    window = Window(kernel, strides, dilations, pads, auto_pad, [])
    window.space = [span + sample.integer(0, 9 // rank) for span in window.spans]
    return window


def _image(sample: Sample, channels: int, window: Window, dtype: type = np.float32) -> str:
    batch, *space = with_free_axes(sample, [sample.integer(1, 2), *window.space])
    return sample.input([batch, channels, *space], dtype)


def _groups(sample: Sample) -> tuple[int, int, int]:
    """Their number, and the inputs and outputs of each."""
    dense = (1, sample.pick(1, 3, 8), sample.pick(1, 5, 16, 19))
    depthwise = (sample.pick(2, 16, 19), 1, sample.pick(1, 1, 2))
    return sample.pick(
        dense, dense, depthwise, (sample.integer(2, 3), sample.integer(1, 4), sample.integer(1, 4))
    )


@generator
def conv(sample: Sample) -> None:
    window, (groups, inputs, outputs) = _window(sample), _groups(sample)
    dtype = sample.pick(np.float32, np.float32, np.float32, np.float16)
    shape = [groups * outputs, inputs, *window.kernel]
    weights = (
        sample.constant(sample.array(shape, dtype)) if sample.chance(0.75) else sample.input(shape, dtype)
    )
    bias = sample.operand([groups * outputs], dtype) if sample.chance() else ""
    image, kernel = _image(sample, groups * inputs, window, dtype), sample.pick(None, window.kernel)
    sample.output(
        sample.node("Conv", image, weights, bias, group=groups, kernel_shape=kernel, **window.attributes())
    )


@generator
def conv_transpose(sample: Sample) -> None:
    window, (groups, inputs, outputs) = _window(sample), _groups(sample)
    window.space = [size + sample.integer(0, 2) for size in window.kernel]
    weights = sample.operand([groups * inputs, outputs, *window.kernel])
    bias = sample.operand([groups * outputs]) if sample.chance() else ""
    attributes = window.attributes()
    if window.auto_pad == "NOTSET" and sample.chance(0.3):
        full = (np.array(window.space) - 1) * window.strides + window.spans
        attributes.update(pads=None, output_shape=[max(int(size) - sample.integer(0, 3), 1) for size in full])
        image = sample.input([2, groups * inputs, *window.space])
    else:
        attributes.update(output_padding=[sample.integer(0, stride - 1) for stride in window.strides])
        image = _image(sample, groups * inputs, window)
    sample.output(sample.node("ConvTranspose", image, weights, bias, group=groups, **attributes))


@generator
def deform_conv(sample: Sample) -> None:
    sample.reference = "onnx"
    window = _window(sample, rank=2, explicit=True)
    window.space = [max(extent, 2) for extent in window.space]  # The reference divides by extent - 1.
    groups, offset_groups = sample.pick((1, 1), (2, 1), (1, 2), (2, 2))
    slots = offset_groups * int(np.prod(window.kernel))
    inputs = [
        sample.input([1, 2, *window.space]),
        sample.operand([2, 2 // groups, *window.kernel]),
        sample.input([1, 2 * slots, *window.output]),
        sample.operand([2]) if sample.chance() else "",
        sample.input([1, slots, *window.output]) if sample.chance() else "",
    ]
    sample.calls = 1
    sample.output(
        sample.node("DeformConv", *inputs, group=groups, offset_group=offset_groups, **window.attributes())
    )


@generator
def columns_to_image(sample: Sample) -> None:
    sample.reference = "onnx"  # Beyond two axes ONNX Runtime 1.24 gives values that aren't in the input.
    window = _window(sample, rank=sample.integer(2, 3), explicit=True)
    shape = [
        sample.free(1, 2),
        sample.integer(1, 3) * int(np.prod(window.kernel)),
        int(np.prod(window.output)),
    ]
    sizes = sample.constant(window.space), sample.constant(window.kernel)
    sample.output(sample.node("Col2Im", sample.input(shape), *sizes, **window.attributes()))


def _pool_attributes(sample: Sample, window: Window) -> dict[str, Any]:
    ceil_mode = sample.integer(0, 1) if window.auto_pad == "NOTSET" else 0
    return {"kernel_shape": window.kernel, "ceil_mode": ceil_mode, **window.attributes()}


@generator
def max_pool(sample: Sample) -> None:
    window = _window(sample)
    image = _image(
        sample, sample.pick(1, 3, 17), window, sample.pick(np.float32, np.float32, np.float64, np.int8)
    )
    attributes = _pool_attributes(sample, window)
    sample.output(
        *sample.nodes(
            sample.integer(1, 2), "MaxPool", image, storage_order=sample.integer(0, 1), **attributes
        )
    )


@generator
def max_unpool(sample: Sample) -> None:
    kernel = sample.shape(sample.integer(1, 3), high=3)
    space = with_free_axes(sample, [size + sample.integer(0, 5) for size in kernel])
    restores = sample.chance()
    image = sample.input([sample.free(1, 2), 2, *(space if restores else [2 * size for size in kernel])])
    pooled = sample.nodes(2, "MaxPool", image, kernel_shape=kernel, strides=kernel)
    shape = [sample.node("Shape", image)] if restores else []
    sample.output(sample.node("MaxUnpool", *pooled, *shape, kernel_shape=kernel, strides=kernel))


@generator
def pools_of_short_inputs(sample: Sample) -> None:
    kernel = sample.integer(2, 4)
    image = sample.input(
        [1, 3, sample.pick(sample.integer(1, kernel), sample.free(1, kernel - 1, kernel, 9)), 5]
    )
    for name in ("MaxPool", "AveragePool"):
        sample.output(sample.node(name, image, kernel_shape=[kernel, 2], strides=[kernel, 2]))


@generator
def average_pool(sample: Sample) -> None:
    window = _window(sample)
    image, attributes = _image(sample, sample.pick(1, 3, 17), window), _pool_attributes(sample, window)
    sample.output(sample.node("AveragePool", image, **attributes))
    sample.output(sample.node("LpPool", image, p=sample.pick(None, 1, 3), **attributes))


@generator
def average_pool_counting_pads(sample: Sample) -> None:
    window = _window(sample, explicit=True)
    attributes = _pool_attributes(sample, window)
    if max(window.strides) > 2:
        attributes["ceil_mode"] = 0  # The reference shifts the windows where they overhang by two.
    sample.output(sample.node("AveragePool", _image(sample, 2, window), count_include_pad=1, **attributes))


@generator
def global_pools(sample: Sample) -> None:
    image = _image(sample, sample.pick(1, 3, 17), _window(sample))
    sample.output(sample.node("GlobalAveragePool", image), sample.node("GlobalMaxPool", image))
    sample.output(sample.node("GlobalLpPool", image, p=sample.pick(None, 1, 3)))
