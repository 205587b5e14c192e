"""ONNX's operators in PyTorch, as far as the benchmark's models use them.

Each takes its node and its inputs. It returns the right elements in the right order, and its caller gives
them their shape. None may copy from the host or wait for the GPU, which a CUDA graph can't hold.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from bench.gpu.torch_node import Node, Tensor

Operator = Callable[..., Any]


def along(axis: int, x: Tensor, index: Any) -> Tensor:
    return x[(*[slice(None)] * (axis % x.dim()), index)]


def last_axis_first(pads: list[int]) -> list[int]:
    """From ONNX's order, all beginnings and then all ends, to PyTorch's."""
    rank = len(pads) // 2
    return [pads[axis + side] for axis in reversed(range(rank)) for side in (0, rank)]


def window(node: Node, x: Tensor, kernel: list[int], filler: float) -> tuple[Tensor, list[int], list[int]]:
    """The input, strides and padding for PyTorch, whose windows pad both sides alike."""
    rank = len(kernel)
    strides, pads = node.attribute("strides", [1] * rank), node.attribute("pads", [0] * 2 * rank)
    if (mode := node.attribute("auto_pad", "")).startswith("SAME"):
        for axis, dilation in enumerate(node.attribute("dilations", [1] * rank)):
            reach = (node.shape[2 + axis] - 1) * strides[axis] + (kernel[axis] - 1) * dilation + 1
            missing = max(reach - x.shape[2 + axis], 0)
            before = (missing + (mode == "SAME_LOWER")) // 2
            pads[axis], pads[rank + axis] = before, missing - before
    if pads[:rank] == pads[rank:]:
        return x, strides, pads[:rank]
    return functional.pad(x, last_axis_first(pads), value=filler), strides, [0] * rank


def conv(node: Node, x: Tensor, weights: Tensor, bias: Tensor = None) -> Tensor:
    x, strides, pads = window(node, x, list(weights.shape[2:]), 0)
    function = getattr(functional, f"conv{x.dim() - 2}d")
    return function(
        x, weights, bias, strides, pads, node.attribute("dilations", 1), node.attribute("group", 1)
    )


def conv_transpose(node: Node, x: Tensor, weights: Tensor, bias: Tensor = None) -> Tensor:
    rank = x.dim() - 2
    return getattr(functional, f"conv_transpose{rank}d")(
        x,
        weights,
        bias,
        stride=node.attribute("strides", 1),
        padding=node.attribute("pads", [0] * rank)[:rank],
        output_padding=node.attribute("output_padding", 0),
        groups=node.attribute("group", 1),
        dilation=node.attribute("dilations", 1),
    )


def pool(node: Node, x: Tensor) -> Tensor:
    kernel, rounds_up = node.attribute("kernel_shape"), bool(node.attribute("ceil_mode"))
    if node.operator == "MaxPool":
        x, strides, pads = window(node, x, kernel, -math.inf)
        return getattr(functional, f"max_pool{len(kernel)}d")(x, kernel, strides, pads, ceil_mode=rounds_up)
    x, strides, pads = window(node, x, kernel, 0)
    counts_pads = bool(node.attribute("count_include_pad"))
    return getattr(functional, f"avg_pool{len(kernel)}d")(x, kernel, strides, pads, rounds_up, counts_pads)


def gemm(node: Node, a: Tensor, b: Tensor, c: Tensor = None) -> Tensor:
    a, b = a.T if node.attribute("transA") else a, b.T if node.attribute("transB") else b
    alpha = node.attribute("alpha", 1)
    if c is None:
        return a @ b if alpha == 1 else a @ b * alpha
    return torch.addmm(c, a, b, alpha=alpha, beta=node.attribute("beta", 1))


def batch_norm(node: Node, x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
    return functional.batch_norm(x, mean, variance, scale, bias, eps=node.attribute("epsilon", 1e-5))


def layer_norm(node: Node, x: Tensor, scale: Tensor, bias: Tensor = None) -> Tensor:
    shape = x.shape[node.attribute("axis", -1) :]
    return functional.layer_norm(x, shape, scale, bias, node.attribute("epsilon", 1e-5))


def divide(node: Node, a: Tensor, b: Tensor) -> Tensor:
    return a / b if node.dtype.is_floating_point else a.div(b, rounding_mode="trunc")


def power(node: Node, x: Tensor, exponent: Tensor) -> Tensor:
    """PyTorch turns a square into a product only if the exponent is a number."""
    return x ** (node.constant(1).item() if node.is_constant(1) and exponent.numel() == 1 else exponent)


def prelu(_node: Node, x: Tensor, slope: Tensor) -> Tensor:
    extents = [1] * (x.dim() - slope.dim()) + list(slope.shape)
    if slope.numel() in (1, *extents[1:2]):
        return functional.prelu(x, slope.flatten())
    return torch.where(x < 0, slope * x, x)


def hard_sigmoid(node: Node, x: Tensor) -> Tensor:
    return torch.clamp(node.attribute("alpha", 0.2) * x + node.attribute("beta", 0.5), 0, 1)


def scale_and_zero(node: Node) -> tuple[float, int]:
    node.require(node.constant(1).size == 1, "only weights may have several scales")
    return node.constant(1).item(), node.constant(2).item() if node.has_input(2) else 0


def quantize(node: Node, x: Tensor, *_: Tensor) -> Tensor:
    scale, zero = scale_and_zero(node)
    steps, limits = torch.round(x / scale), torch.iinfo(node.dtype)
    return torch.clamp(steps + zero if zero else steps, limits.min, limits.max).to(node.dtype)


def dequantize(node: Node, x: Tensor, *_: Tensor) -> Tensor:
    scale, zero = scale_and_zero(node)
    steps = x.to(node.dtype)
    return (steps - zero if zero else steps) * scale


def gather(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    is_view = node.is_constant(1) and indices.numel() == 1
    return along(node.attribute("axis", 0), x, node.constant(1).item() if is_view else indices)


def gather_nd(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    batch_rank = node.attribute("batch_dims", 0)
    node.require(math.prod(x.shape[:batch_rank]) == 1, "more than one batch")
    return x.reshape(x.shape[batch_rank:])[indices.unbind(-1)]


def scatter_elements(node: Node, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    axis, reduction = node.attribute("axis", 0), node.attribute("reduction", "none")
    if reduction == "none":
        return x.scatter(axis, indices, updates)
    names = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin"}
    return x.scatter_reduce(axis, indices, updates, names[reduction])


def scatter_nd(node: Node, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    node.require(node.attribute("reduction", "none") == "none", "a reduction")
    return torch.index_put(x, indices.unbind(-1), updates)


def pad(node: Node, x: Tensor, *_: Tensor) -> Tensor:
    pads, mode = last_axis_first(node.setting(1, "pads")), node.attribute("mode", "constant")
    if mode == "constant":
        return functional.pad(x, pads, value=node.setting(2, "value", 0))
    while not any(pads[-2:]) and len(pads) > 2:  # The other modes refuse even zeros for the leading axes.
        del pads[-2:]
    return functional.pad(x, pads, {"edge": "replicate", "wrap": "circular"}.get(mode, mode))


def take_slice(node: Node, x: Tensor, *_: Tensor) -> Tensor:
    starts, ends = node.setting(1, "starts"), node.setting(2, "ends")
    axes, steps = node.setting(3, "axes", range(len(starts))), node.setting(4, "steps", [1] * len(starts))
    for axis, *bounds in zip(axes, starts, ends, steps):
        start, end, step = slice(*bounds).indices(x.shape[axis])
        if step < 0:  # PyTorch has no negative strides.
            last = x.shape[axis] - 1
            x, start, end, step = x.flip(axis), last - start, last - end, -step
        x = along(axis, x, slice(start, end, step))
    return x


def split(node: Node, x: Tensor, *_: Tensor) -> Tensor:
    axis = node.attribute("axis", 0)
    return torch.split(x, [shape[axis] for shape in node.shapes.values()], axis)


def stft(node: Node, signal: Tensor, _step: Tensor, weights: Tensor, *_: Tensor) -> Tensor:
    """In float32, since cuFFT has halves only for powers of two."""
    frames = signal.reshape(len(signal), -1).unfold(1, len(weights), node.constant(1).item())
    return torch.view_as_real(torch.fft.rfft((frames * weights).float())).to(node.dtype)


def top_k(node: Node, x: Tensor, _k: Tensor) -> Tensor:
    axis = node.attribute("axis", -1)
    return torch.topk(x, node.shape[axis], axis, bool(node.attribute("largest", 1)))


def reduction(function: Callable[..., Tensor]) -> Operator:
    return lambda node, x, *_: function(x, dim=node.setting(1, "axes") or list(range(x.dim())))


def plain(function: Callable[..., Tensor]) -> Operator:
    return lambda _node, *inputs: function(*inputs)


SAME_NAME = (
    "Abs Add Atan Cos Erf Exp Floor Greater IsNaN Less Log MatMul Mul Neg Reciprocal Relu Sigmoid Sign Sin "
    "Sqrt Sub Tanh Where"
)

OPERATORS: dict[str, Operator] = {
    **{name: plain(getattr(torch, name.lower())) for name in SAME_NAME.split()},
    **dict.fromkeys(["Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"], lambda _node, x, *_: x),
    "And": plain(torch.logical_and),
    "ArgMax": lambda node, x: x.argmax(node.attribute("axis", 0)),
    "ArgMin": lambda node, x: x.argmin(node.attribute("axis", 0)),
    "AveragePool": pool,
    "BatchNormalization": batch_norm,
    "Cast": lambda node, x: x.to(node.dtype),
    "Clip": lambda node, x, *_: torch.clamp(x, node.setting(1, "min"), node.setting(2, "max")),
    "Concat": lambda node, *parts: torch.cat(parts, node.attribute("axis")),
    "Conv": conv,
    "ConvTranspose": conv_transpose,
    "DequantizeLinear": dequantize,
    "Div": divide,
    "Elu": lambda node, x: functional.elu(x, node.attribute("alpha", 1.0)),
    "Equal": plain(torch.eq),
    "Expand": lambda node, x, _shape: x.expand(node.shape),
    "Gather": gather,
    "GatherND": gather_nd,
    "Gelu": lambda node, x: functional.gelu(x, approximate=node.attribute("approximate", "none")),
    "Gemm": gemm,
    "GlobalAveragePool": lambda _node, x: x.mean(tuple(range(2, x.dim()))),
    "GreaterOrEqual": plain(torch.ge),
    "HardSigmoid": hard_sigmoid,
    "LayerNormalization": layer_norm,
    "LeakyRelu": lambda node, x: functional.leaky_relu(x, node.attribute("alpha", 0.01)),
    "LessOrEqual": plain(torch.le),
    "LogSoftmax": lambda node, x: torch.log_softmax(x, node.attribute("axis", -1)),
    "Max": lambda _node, *inputs: functools.reduce(torch.maximum, inputs),
    "MaxPool": pool,
    "Min": lambda _node, *inputs: functools.reduce(torch.minimum, inputs),
    "Not": plain(torch.logical_not),
    "Pad": pad,
    "Pow": power,
    "PRelu": prelu,
    "QuantizeLinear": quantize,
    "ReduceL2": reduction(torch.linalg.vector_norm),
    "ReduceMax": reduction(torch.amax),
    "ReduceMean": reduction(torch.mean),
    "ReduceMin": reduction(torch.amin),
    "ReduceSum": reduction(torch.sum),
    "ScatterElements": scatter_elements,
    "ScatterND": scatter_nd,
    "Slice": take_slice,
    "Softmax": lambda node, x: torch.softmax(x, node.attribute("axis", -1)),
    "Softplus": plain(functional.softplus),
    "Split": split,
    "STFT": stft,
    "Tile": lambda node, x, _repeats: x.repeat(node.constant(1).tolist()),
    "TopK": top_k,
    "Transpose": lambda node, x: x.permute(node.attribute("perm", list(reversed(range(x.dim()))))),
}
