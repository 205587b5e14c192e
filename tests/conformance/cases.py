"""Cases in ONNX's test layout: a folder with model.onnx and test_data_set_K/{input,output}_J.pb."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

RANDOM_OPERATORS = {
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
}


@dataclass(frozen=True)
class Tolerance:
    """A float matches if |error| <= relative * |want| + absolute + of_largest * max|want|."""

    relative: float = 1e-3
    absolute: float = 0.0
    of_largest: float = 1e-5
    integer_steps: int = 0
    signed_zeros: bool = False


EXACT = Tolerance(relative=0, of_largest=0, signed_zeros=True)


@dataclass
class DataSet:
    inputs: dict[str, np.ndarray]
    outputs: list[np.ndarray]


@dataclass
class Case:
    name: str
    folder: Path
    tolerance: Tolerance = Tolerance()
    options: list[str] = field(default_factory=list)
    """More arguments for the generator."""
    states: dict[str, str] = field(default_factory=dict)
    """By output, the input whose buffer it overwrites in the data sets that are frames of a stream."""
    first_frame: int = 0

    @property
    def model_path(self) -> Path:
        return self.folder / "model.onnx"

    @cached_property
    def model(self) -> onnx.ModelProto:
        return onnx.load(self.model_path, load_external_data=False)

    @cached_property
    def inputs(self) -> list[onnx.ValueInfoProto]:
        return run_time_inputs(self.model.graph)

    @cached_property
    def data_sets(self) -> list[DataSet]:
        count = len(list(self.folder.glob("test_data_set_*")))
        return [self._read(self.folder / f"test_data_set_{number}") for number in range(count)]

    def input_file(self, name: str) -> Path:
        return self.folder / f"test_data_set_0/input_{[value.name for value in self.inputs].index(name)}.pb"

    def _read(self, folder: Path) -> DataSet:
        def tensor(name: str) -> np.ndarray:
            return np.asarray(numpy_helper.to_array(onnx.load_tensor(folder / name)))

        inputs = {value.name: tensor(f"input_{number}.pb") for number, value in enumerate(self.inputs)}
        return DataSet(
            inputs, [tensor(f"output_{number}.pb") for number in range(len(self.model.graph.output))]
        )


def run_time_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    constants = {tensor.name for tensor in graph.initializer}
    constants |= {tensor.values.name for tensor in graph.sparse_initializer}
    return [value for value in graph.input if value.name not in constants]


def write_data_sets(folder: Path, data_sets: list[DataSet]) -> None:
    for number, data_set in enumerate(data_sets):
        target = folder / f"test_data_set_{number}"
        target.mkdir(parents=True)
        for kind, arrays in (("input", list(data_set.inputs.values())), ("output", data_set.outputs)):
            for position, array in enumerate(arrays):
                onnx.save_tensor(numpy_helper.from_array(array), target / f"{kind}_{position}.pb")


def cases_in(folder: Path, tolerance: Tolerance) -> list[Case]:
    """The folder itself if it is a case, or else the cases directly inside it."""
    models = [*folder.glob("model.onnx")] or sorted(folder.glob("*/model.onnx"))
    return [Case(model.parent.name.removeprefix("test_"), model.parent, tolerance) for model in models]


def exclusion(case: Case) -> str | None:
    """Why a case is outside the project's scope, if it is."""
    graph = case.model.graph
    types = [value.type for value in (*graph.input, *graph.output)]
    operators = {node.op_type for node in graph.node}
    if any(kind.HasField("sequence_type") or kind.HasField("optional_type") for kind in types):
        return "sequence or optional inputs and outputs"
    if any(kind.tensor_type.elem_type == onnx.TensorProto.STRING for kind in types):
        return "strings"
    if any(node.domain.endswith(".training") for node in graph.node) or _drops_at_random(case):
        return "training"
    if operators & RANDOM_OPERATORS:
        return "random numbers"
    return "image decoding" if "ImageDecoder" in operators else None


def _drops_at_random(case: Case) -> bool:
    fed = {value.name for value in case.inputs}
    for node in case.model.graph.node:
        if node.op_type == "Dropout" and len(node.input) == 3 and fed.issuperset(node.input):
            ratio, training = (case.data_sets[0].inputs[name] for name in node.input[1:])
            return bool(ratio and training)
    return False
