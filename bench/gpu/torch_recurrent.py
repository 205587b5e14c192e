"""LSTM and GRU in PyTorch: as cuDNN's layer, or step by step, which torch.compile can fuse."""

import numpy as np
import torch
from torch.nn import functional

from bench.gpu.torch_node import Node, Tensor

GATES = {"LSTM": ("iofc", "ifco"), "GRU": ("zrh", "rzh")}
"""Their order in ONNX, and in PyTorch."""

PARAMETERS = ("weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0")
SUFFIXES = ("", "_reverse")
MOST_UNROLLED_STEPS = 64
"""More take too long to compile."""


def make_layer(node: Node, device: str) -> Tensor:
    node.require(node.attribute("direction") != "reverse", "the reverse direction alone")
    node.require(
        node.operator == "LSTM" or node.attribute("linear_before_reset"), "a reset before the product"
    )
    weights, recurrences = node.constant(1), node.constant(2)
    directions, rows, width = weights.shape
    biases = node.constant(3) if node.has_input(3) else np.zeros((directions, 2 * rows), weights.dtype)
    theirs, ours = GATES[node.operator]
    parameters = {}
    for name, array in zip(PARAMETERS, (weights, recurrences, biases[:, :rows], biases[:, rows:])):
        gates = dict(zip(theirs, np.split(array, len(theirs), axis=1)))
        for suffix, part in zip(SUFFIXES, np.concatenate([gates[gate] for gate in ours], axis=1)):
            parameters[name + suffix] = torch.tensor(part)
    layer = getattr(torch.nn, node.operator)(width, rows // len(ours), bidirectional=directions == 2)
    layer.load_state_dict(parameters)
    layer.requires_grad_(False).eval().to(device, node.dtype).flatten_parameters()
    return layer


def lstm_step(from_input: Tensor, from_state: Tensor, state: list[Tensor]) -> list[Tensor]:
    admit, keep, candidate, emit = torch.chunk(from_input + from_state, 4, dim=1)
    cell = torch.sigmoid(keep) * state[1] + torch.sigmoid(admit) * torch.tanh(candidate)
    return [torch.sigmoid(emit) * torch.tanh(cell), cell]


def gru_step(from_input: Tensor, from_state: Tensor, state: list[Tensor]) -> list[Tensor]:
    edge = 2 * state[0].shape[1]
    reset, keep = torch.sigmoid(from_input[:, :edge] + from_state[:, :edge]).chunk(2, dim=1)
    candidate = torch.tanh(from_input[:, edge:] + reset * from_state[:, edge:])
    return [candidate + keep * (state[0] - candidate)]


class Recurrent:
    def __init__(self, node: Node, device: str, is_unrolled: bool) -> None:
        self._layer = make_layer(node, device)
        # cuDNN's are views of one buffer, which torch.compile would have to treat as aliases.
        self._parameters = {name: tensor.clone() for name, tensor in self._layer.state_dict().items()}
        self._run = self._unrolled if is_unrolled else self._whole
        self._is_lstm = node.operator == "LSTM"
        self._directions = 1 + self._layer.bidirectional

    def __call__(self, node: Node, x: Tensor, *others: Tensor) -> tuple[Tensor, ...]:
        shape = (self._directions, x.shape[1], self._layer.hidden_size)
        given = [*others[4:], None, None][: 1 + self._is_lstm]
        first = [x.new_zeros(shape) if state is None else state.contiguous() for state in given]
        y, last = self._run(node, x, first)
        return y, *last

    def _whole(self, _node: Node, x: Tensor, first: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        y, last = self._layer(x, tuple(first) if self._is_lstm else first[0])
        y = y.reshape(*y.shape[:2], self._directions, -1).transpose(1, 2)
        return y, list(last) if self._is_lstm else [last]

    def _unrolled(self, node: Node, x: Tensor, first: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        node.require(len(x) <= MOST_UNROLLED_STEPS, f"{len(x)} steps are too many to unroll")
        step = lstm_step if self._is_lstm else gru_step
        sequences, finals = [], []
        for direction, suffix in enumerate(SUFFIXES[: self._directions]):
            weights, recurrence, bias, state_bias = (self._parameters[name + suffix] for name in PARAMETERS)
            order = slice(None, None, -1 if direction else 1)
            state, hidden = [part[direction] for part in first], []
            for from_input in functional.linear(x, weights, bias).unbind()[order]:
                state = step(from_input, functional.linear(state[0], recurrence, state_bias), state)
                hidden.append(state[0])
            sequences.append(torch.stack(hidden[order]))
            finals.append(state)
        return torch.stack(sequences, dim=1), [torch.stack(parts) for parts in zip(*finals)]
