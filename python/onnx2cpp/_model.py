"""A compiled model."""

import dataclasses
import json
import os
import tempfile
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from onnx2cpp import _ports
from onnx2cpp._cache import LIBRARY, NAME, WEIGHTS, Recipe, built_folder, weights_of
from onnx2cpp._native import Error, Sessions
from onnx2cpp._ports import Array, Port
from onnx2cpp._sources import Source, read_source

_DLPACK_CUDA = 2


def _is_on_gpu(value: Any) -> bool:
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] == _DLPACK_CUDA


def _remove(path: str, owner: int) -> None:
    """A forked child leaves its parent's file alone."""
    if os.getpid() == owner:
        os.remove(path)


class Model:
    """Made by `compile`. Threads may call it at once, and a pickled one compiles where it is loaded."""

    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    states: tuple[Port, ...]
    """What it keeps between calls. Only one thread at a time may use a model that has any."""
    bits_per_symbol: int
    """0 if the model has no `demap`."""
    fingerprint: str

    def __init__(self, recipe: Recipe, session: Mapping[str, str | int]) -> None:
        self._recipe, self._session = recipe, session
        self._remove_weights: Callable[[], object] = lambda: None
        folder = built_folder(recipe)
        options = {**session, **({"weights": folder / WEIGHTS} if recipe.has_weights_file else {})}
        option_text = ",".join(f"{key}={value}" for key, value in options.items())
        # The library refuses a seed in the text that is out of range.
        seed = int(session.get("seed", 0)) % 2**64
        self._sessions = Sessions(
            str(folder / LIBRARY), NAME, int(recipe.device == "cuda"), option_text, seed
        )

        description = json.loads(self._sessions.describe())
        self.inputs = tuple(_ports.port_from(entry, is_output=False) for entry in description["inputs"])
        self.outputs = tuple(_ports.port_from(entry, is_output=True) for entry in description["outputs"])
        self.states = tuple(_ports.port_from(entry, is_output=True) for entry in description["states"])
        self._state_dtypes = [_ports.stored_dtype(entry) for entry in description["states"]]
        if self.states:
            self._sessions.keep_to_one()
        self.bits_per_symbol = description["bits_per_symbol"]
        self.fingerprint = description["fingerprint"]
        self._counts: int = description["counts"]
        self._is_plain = all(map(_ports.is_plain, self.inputs + self.outputs))
        self._declare_ports(description)

    def _declare_ports(self, description: Mapping[str, Any]) -> None:
        dimensions = description["dimensions"]
        inputs = [
            (
                _ports.stored_dtype(entry),
                [axis if isinstance(axis, int) else ~dimensions.index(axis) for axis in port.shape],
            )
            for port, entry in zip(self.inputs, description["inputs"])
        ]
        outputs = [
            (
                _ports.stored_dtype(entry),
                [~axis["count"] if isinstance(axis, dict) else 0 for axis in entry["shape"]],
            )
            for entry in description["outputs"]
        ]
        optional = {position for position, port in enumerate(self.inputs) if port.is_optional}
        factors = [port.factors for port in self.inputs]
        self._sessions.set_ports(inputs, optional, outputs, len(dimensions), self._counts, factors)

    def __reduce__(
        self,
    ) -> tuple[type["Model"], tuple[Recipe, Mapping[str, str | int]], dict[str, Array] | None]:
        return Model, (self._recipe, self._session), self.read_state() or None

    def __setstate__(self, state: Mapping[str, object]) -> None:
        self.write_state(state)

    def load_weights(self, retrained: Source) -> None:
        """Takes on the weights of a model with the same graph, without compiling. Calls may be under way."""
        if not self._recipe.is_swappable:
            raise Error("the model takes no other weights; compile it with swappable=True")
        source, label = read_source(retrained)
        recipe = dataclasses.replace(self._recipe, source=source, label=label)
        weights = weights_of(recipe)
        descriptor, path = tempfile.mkstemp(suffix=".weights")
        removal = weakref.finalize(self, _remove, path, os.getpid())
        try:
            with open(descriptor, "wb") as file:
                file.write(weights)
            self._sessions.load_weights(path)
        except Error as error:
            removal()
            raise Error(str(error).replace(f"weights file '{path}'", f"the weights of {label}")) from None
        self._remove_weights()
        self._recipe, self._remove_weights = recipe, removal

    def reset(self) -> None:
        """The next call starts from a state of zeros."""
        self._sessions.reset()

    def read_state(self) -> dict[str, Array]:
        """Copies of the state's tensors, by the names of their inputs."""
        return {
            port.name: self._sessions.read_state(position, len(port.shape), stored).view(port.dtype)
            for position, (port, stored) in enumerate(zip(self.states, self._state_dtypes))
        }

    def write_state(self, state: Mapping[str, object]) -> None:
        """Restores what `read_state` gave."""
        arrays = [
            _ports.as_dense_array(port.name, port.dtype, value)
            for port, value in zip(self.states, _ports.in_order(self.states, (), state))
        ]
        for port, array in zip(self.states, arrays):
            extents = zip(port.shape, array.shape)
            if array.ndim != len(port.shape) or any(isinstance(a, int) and a != b for a, b in extents):
                raise ValueError(
                    f"the state {port.name!r} has the shape {list(port.shape)}, not {list(array.shape)}"
                )
        self.reset()
        for position, (array, stored) in enumerate(zip(arrays, self._state_dtypes)):
            # An empty one is as a reset leaves it.
            if array.size != 0:
                self._sessions.write_state(position, array.view(stored))

    def __repr__(self) -> str:
        inputs, outputs = ([port.name for port in ports] for ports in (self.inputs, self.outputs))
        return f"<onnx2cpp.Model {inputs} -> {outputs} on {self._recipe.device}>"

    def __call__(self, /, *positional: object, **named: object) -> list[Any]:
        """Takes the inputs by position or name, and gives NumPy arrays, or CUDA tensors for CUDA tensors."""
        if self._is_plain and not named and (results := self._sessions.try_run(positional)) is not None:
            return results
        values = _ports.in_order(self.inputs, positional, named)
        return self._run_on_gpu(values) if any(map(_is_on_gpu, values)) else self._run_converted(values)

    def _run_converted(self, values: list[object]) -> list[Array | None]:
        arrays = list(map(_ports.to_library, self.inputs, values))
        given = [(port, array) for port, array in zip(self.inputs, arrays) if array is not None]
        _ports.free_dimensions([port for port, _ in given], [array.shape for _, array in given])
        results = self._sessions.try_run(
            tuple(None if array is None else np.asarray(array) for array in arrays)
        )
        assert results is not None
        return list(map(_ports.from_library, self.outputs, results))

    def _run_on_gpu(self, values: list[object]) -> list[Any]:
        from onnx2cpp._cuda import run_on_gpu

        if self._recipe.device != "cuda":
            raise TypeError("CUDA tensors need a model that was compiled with device='cuda'")
        if self._counts != 0 or not self._is_plain:
            raise TypeError(
                "a model with packed types, strings, optionals or data-dependent output sizes "
                "takes NumPy arrays only"
            )
        return run_on_gpu(
            self._sessions, self.inputs, self.outputs, values, int(self._session.get("device", 0))
        )

    def demap(
        self, symbols: Any, magnitudes: Any, scale: float | None = None
    ) -> np.ndarray[Any, np.dtype[np.int16]]:
        """Turns int16 arrays of n (real, imaginary) pairs into int16 LLRs of shape (n, bits_per_symbol).

        They are the model's outputs times `scale`, or without one, ready for an int8 decoder.
        """
        if self.bits_per_symbol == 0:
            raise Error("the model has no demap; compiling it with demapper=True tells why")
        pairs = []
        for name, value in (("symbols", symbols), ("magnitudes", magnitudes)):
            array = _ports.as_dense_array(name, np.dtype(np.int16), value)
            if array.shape not in ((array.size // 2, 2), (array.size // 2 * 2,)):
                raise ValueError(
                    f"the input {name!r} must have the shape [n, 2] or [2 * n], not {list(array.shape)}"
                )
            pairs.append(array)
        count = pairs[0].size // 2
        if pairs[1].size != 2 * count:
            raise ValueError(
                f"the input 'magnitudes' has {pairs[1].size // 2} pairs, and 'symbols' has {count}"
            )
        llrs = np.empty((count, self.bits_per_symbol), np.int16)
        self._sessions.demap(count, pairs[0], pairs[1], llrs, scale or 0)
        return llrs
