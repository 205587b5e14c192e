"""The interface that ONNX's backend test runner calls: `onnx.backend.test.BackendTest(onnx2cpp.backend)`."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import onnx
import onnx.backend.base

from onnx2cpp import Error, Model, _cuda, compile

_DEVICES: dict[str, Literal["cpu", "cuda"]] = {"CPU": "cpu", "CUDA": "cuda"}


class Representation:
    """Compiles when it is run, since an input that decides a shape or an axis must become a constant."""

    def __init__(self, model: onnx.ModelProto, device: str) -> None:
        stored = {tensor.name for tensor in model.graph.initializer}
        self._source: bytes = model.SerializeToString()
        kind, _, number = device.partition(":")
        self._device, self._session = _DEVICES[kind], {"device": int(number or 0)}
        self._input_names = [port.name for port in model.graph.input if port.name not in stored]
        self._constant_names: list[str] = []

    def _compile(self, feed: Mapping[str, Any]) -> Model:
        while True:
            try:
                constants = {name: feed[name] for name in self._constant_names}
                return compile(self._source, self._device, constants=constants, session=self._session)
            except Error as error:
                cures = [
                    name
                    for name in feed
                    if f"--const {name}=" in str(error) and name not in self._constant_names
                ]
                if not cures:
                    raise
                self._constant_names += cures

    def run(
        self, inputs: Sequence[Any] | Mapping[str, Any] | np.ndarray[Any, Any], **_: object
    ) -> tuple[Any, ...]:
        if not isinstance(inputs, Mapping):
            inputs = dict(
                zip(self._input_names, [inputs] if isinstance(inputs, np.ndarray) else inputs, strict=True)
            )
        model = self._compile(inputs)
        results = model(**{name: value for name, value in inputs.items() if name not in self._constant_names})
        outputs = onnx.backend.base.namedtupledict("Outputs", [port.name for port in model.outputs])
        named: tuple[Any, ...] = outputs(*results)
        return named


def supports_device(device: str) -> bool:
    if device.partition(":")[0] != "CUDA":
        return device == "CPU"
    try:
        return bool(_cuda.compute_capabilities())
    except Error:
        return False


def prepare(model: onnx.ModelProto, device: str = "CPU", **_: object) -> Representation:
    return Representation(model, device)


def run_model(model: onnx.ModelProto, inputs: Any, device: str = "CPU", **_: object) -> tuple[Any, ...]:
    return prepare(model, device).run(inputs)
