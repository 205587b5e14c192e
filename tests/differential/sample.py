"""What a generator builds: a model, and the inputs of a few calls."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt
import onnx
from onnx import helper, numpy_helper

from tests.conformance.cases import Tolerance

T = TypeVar("T")
Shape = Sequence[int | str]
"""A string names a free dimension."""

HALF_TOLERANCE = Tolerance(relative=1e-2, of_largest=4e-3)


class Sample:
    """Values are known by their names. All randomness comes from `rng`, which the harness seeds."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.opsets = {"": 21}
        self.calls = 2
        self.tolerance: Tolerance | None = None
        """By default that of `onnx2cpp verify`, and a wider one where an input is float16."""
        self.reference = "onnxruntime"
        """Or "onnx", its reference evaluator, for what ONNX Runtime lacks or gets wrong."""
        self.formula: Callable[..., Sequence[np.ndarray]] | None = None
        """Gives the outputs from the inputs, where neither reference is accurate enough."""
        self.options: list[str] = []
        self.rewrite: Callable[[onnx.ModelProto], onnx.ModelProto] | None = None
        """Makes the model that is compiled from the one that the reference runs."""
        self.states: dict[str, str] = {}
        """By output, the input that it overwrites in place for the next call."""
        self.functions: list[onnx.FunctionProto] = []
        self.graph = self._main = onnx.GraphProto(name="sample")
        self._sizes: dict[str, Sequence[int]] = {}
        self._feeders: dict[str, Callable[[int], np.ndarray]] = {}
        self._named = 0

    def integer(self, low: int, high: int) -> int:
        """Both ends included."""
        return int(self.rng.integers(low, high, endpoint=True))

    def chance(self, probability: float = 0.5) -> bool:
        return bool(self.rng.random() < probability)

    def pick(self, *choices: T) -> T:
        return choices[self.integer(0, len(choices) - 1)]

    def shape(self, rank: int, low: int = 1, high: int = 5) -> list[int]:
        return [self.integer(low, high) for _ in range(rank)]

    def array(
        self, shape: Sequence[int], dtype: npt.DTypeLike = np.float32, low: float = -2, high: float = 2
    ) -> np.ndarray:
        """Uniform values. For integers both ends are included, and cut to the type's range."""
        kind = np.dtype(dtype).kind
        if kind == "b":
            return np.asarray(self.rng.random(shape) < 0.5)
        if kind in "iu":
            limits = np.iinfo(np.dtype(dtype).name)
            ends = max(int(low), limits.min), min(int(high), limits.max)
            return np.asarray(self.rng.integers(*ends, size=shape, dtype=np.dtype(dtype), endpoint=True))
        return np.asarray(self.rng.uniform(low, high, shape)).astype(dtype)

    def free(self, *sizes: int) -> str:
        """A free dimension, which takes these sizes in successive calls."""
        name = self.name("n")
        self._sizes[name] = sizes
        self.calls = max(self.calls, len(sizes))
        return name

    def name(self, prefix: str = "v") -> str:
        self._named += 1
        return f"{prefix}{self._named}"

    def input(
        self,
        shape: Shape,
        dtype: npt.DTypeLike = np.float32,
        low: float = -2,
        high: float = 2,
        values: Callable[[list[int]], npt.ArrayLike] | None = None,
    ) -> str:
        """Each call gets new values: uniform ones, or what `values` makes of that call's shape."""

        def feed(call: int) -> np.ndarray:
            sizes = [self._size(extent, call) for extent in shape]
            return self.array(sizes, dtype, low, high) if values is None else np.asarray(values(sizes), dtype)

        name = self.name("x")
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._main.input.append(helper.make_tensor_value_info(name, element, shape))
        self._feeders[name] = feed
        return name

    def constant(self, values: npt.ArrayLike, dtype: npt.DTypeLike | None = None) -> str:
        """Python's integers become int64, and its floats float32."""
        array = np.asarray(values, dtype)
        if dtype is None and array.dtype == np.float64 and not isinstance(values, np.ndarray | np.generic):
            array = array.astype(np.float32)
        self.graph.initializer.append(numpy_helper.from_array(array, self.name("c")))
        return str(self.graph.initializer[-1].name)

    def operand(
        self, shape: Sequence[int], dtype: npt.DTypeLike = np.float32, low: float = -2, high: float = 2
    ) -> str:
        """An input or a constant, by chance."""
        if self.chance():
            return self.input(shape, dtype, low, high)
        return self.constant(self.array(shape, dtype, low, high))

    def nodes(self, count: int, operator: str, /, *inputs: str, **attributes: Any) -> list[str]:
        """A node with `count` outputs. The operator may be qualified, as in com.microsoft.Gelu.

        An empty input is omitted, and so is an attribute that is None.
        """
        domain, _, op_type = operator.rpartition(".")
        self.opsets.setdefault(domain, 1)
        outputs = [self.name() for _ in range(count)]
        self.graph.node.append(helper.make_node(op_type, inputs, outputs, domain=domain, **attributes))
        return outputs

    def node(self, operator: str, /, *inputs: str, **attributes: Any) -> str:
        return self.nodes(1, operator, *inputs, **attributes)[0]

    def subgraph(
        self, inputs: Sequence[tuple[npt.DTypeLike, Shape | None]], build: Callable[..., Sequence[str]]
    ) -> onnx.GraphProto:
        """`build` gets a name for each input's type and shape, adds nodes, and returns the outputs."""
        outer, self.graph = self.graph, onnx.GraphProto(name=self.name("body"))
        for dtype, shape in inputs:
            element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
            self.graph.input.append(helper.make_tensor_value_info(self.name(), element, shape))
        self.output(*build(*[value.name for value in self.graph.input]))
        inner, self.graph = self.graph, outer
        return inner

    def output(self, *names: str) -> None:
        self.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)

    def model(self) -> onnx.ModelProto:
        opsets = [helper.make_opsetid(domain, version) for domain, version in self.opsets.items()]
        return helper.make_model(self.graph, opset_imports=opsets, functions=self.functions, ir_version=10)

    def feeds(self) -> list[dict[str, np.ndarray]]:
        return [{name: feed(call) for name, feed in self._feeders.items()} for call in range(self.calls)]

    def _size(self, extent: int | str, call: int) -> int:
        return self._sizes[extent][call % len(self._sizes[extent])] if isinstance(extent, str) else extent
