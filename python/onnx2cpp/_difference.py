"""Finds where a compiled model parts from ONNX Runtime."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnx2cpp._compile import compile
from onnx2cpp._native import Error
from onnx2cpp._ports import Array

# An exposed tensor can't be fused away, so a model with many compiles slowly.
_TENSORS_AT_ONCE = 64
_NO_DEMAP = {"demapper": False, "bits": None, "input_scale": None, "bit_order": (), "flip_bits": ()}


@dataclass(frozen=True)
class Difference:
    tensor: str
    node: str
    """Its name, which may be empty."""
    operator: str
    got: Array
    expected: Array

    def __str__(self) -> str:
        place = f"{self.tensor!r}, from the {self.operator} node {self.node!r},"
        if self.got.shape != self.expected.shape:
            return f"{place} has the shape {list(self.got.shape)}, not {list(self.expected.shape)}"
        with np.errstate(invalid="ignore"):
            errors = np.abs(self.got.astype(np.float64) - self.expected.astype(np.float64))
        alike = (self.got == self.expected) | ((self.got != self.got) & (self.expected != self.expected))
        return f"{place} is off by up to {errors[~alike].max():.3g}"


def _matches(got: Array, expected: Array, rtol: float, atol: float | None) -> bool:
    if got.shape != expected.shape:
        return False
    if expected.dtype.kind in "biuOU":
        return bool(np.array_equal(got, expected))
    got, expected = got.astype(np.float64), expected.astype(np.float64)
    if atol is None:
        atol = 1e-5 * float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    return bool(np.allclose(got, expected, rtol, atol, equal_nan=True))


def _names_read(node: Any) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        yield from (output.name for output in attribute.g.output)
        for inner in attribute.g.node:
            yield from _names_read(inner)


def _producers(graph: Any, outputs: Sequence[str]) -> dict[str, Any]:
    """The node of each tensor that the outputs need, in an order in which they can be computed."""
    nodes = {name: node for node in graph.node for name in node.output if name}
    ordered: dict[str, Any] = {}
    seen = set()
    pending = [(name, False) for name in reversed(outputs)]
    while pending:
        name, is_ready = pending.pop()
        if is_ready:
            ordered[name] = nodes[name]
        elif name in nodes and name not in seen:
            seen.add(name)
            pending += [(name, True), *((read, False) for read in reversed([*_names_read(nodes[name])]))]
    return {name: node for name, node in ordered.items() if node.op_type != "Constant"}


def _reference(proto: Any, names: Sequence[str], feed: Mapping[str, Any]) -> dict[str, Any]:
    import onnxruntime

    declared = {output.name for output in proto.graph.output}
    for name in names:
        if name not in declared:
            proto.graph.output.add(name=name)
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.log_severity_level = 3
    session = onnxruntime.InferenceSession(proto.SerializeToString(), settings, ["CPUExecutionProvider"])
    return dict(zip(names, session.run(names, feed)))


def first_difference(
    model: Any, inputs: Mapping[str, Any], *, rtol: float = 1e-3, atol: float | None = None, **options: Any
) -> Difference | None:
    """The first tensor of the main graph that differs from ONNX Runtime's on these inputs, or None.

    The model and the other keywords are those of `compile`. `atol` defaults to 1e-5 of each tensor's
    largest magnitude, and integers must be equal.
    """
    try:
        import onnx
        import onnxruntime  # noqa: F401
    except ImportError as error:
        raise Error(f"first_difference needs {error.name}: pip install onnx onnxruntime") from None
    if options.get("int16"):
        raise ValueError("ONNX Runtime has no int16 ports to compare with; leave int16 out")

    # Compiling comes first, so that our own checks of the model's files do.
    whole = compile(model, **options)
    fused = dict(zip((port.name for port in whole.outputs), whole(**inputs)))
    if isinstance(model, str | os.PathLike):
        proto = onnx.load(model)
    else:
        proto = onnx.load_from_string(model if isinstance(model, bytes) else model.SerializeToString())
    producers = _producers(proto.graph, list(fused))
    feed = {name: value for name, value in inputs.items() if value is not None}
    feed |= {name: np.asarray(value) for name, value in (options.get("constants") or {}).items()}
    expected = _reference(proto, list(producers), feed) if producers else {}
    names = [name for name, value in expected.items() if isinstance(value, np.ndarray)]

    def exposed(part: Sequence[str]) -> Iterator[tuple[str, Any]]:
        changed: dict[str, Any] = {**options, **_NO_DEMAP, "outputs": part}
        try:
            compiled = compile(model, **changed)
        except Error:
            # Not every tensor can be an output: its rank may depend on a branch.
            if len(part) > 1:
                yield from exposed(part[: len(part) // 2])
                yield from exposed(part[len(part) // 2 :])
            return
        yield from zip(part, compiled(**inputs))

    def computed() -> Iterator[tuple[str, Any]]:
        for first in range(0, len(names), _TENSORS_AT_ONCE):
            yield from exposed(names[first : first + _TENSORS_AT_ONCE])
        # A fault may need the tensors fused.
        yield from ((name, fused[name]) for name in names if name in fused)

    for name, got in computed():
        if got is not None and not _matches(got, expected[name], rtol, atol):
            return Difference(name, producers[name].name, producers[name].op_type, got, expected[name])
    return None
