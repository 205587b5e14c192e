"""ONNX's node tests. The package computes them when asked, so they are written once into the build folder."""

import json
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

from tests.conformance.cases import Case, Tolerance
from tests.conformance.runners import BUILD

FOLDER = BUILD / f"tests/conformance/onnx-{onnx.__version__}"


def _serialized(value, port: onnx.ValueInfoProto) -> bytes:
    if isinstance(value, onnx.TensorProto):
        return value.SerializeToString()
    encode = {
        "tensor_type": lambda array, name: numpy_helper.from_array(np.asarray(array), name),
        "sequence_type": numpy_helper.from_list,
        "optional_type": numpy_helper.from_optional,
        "map_type": numpy_helper.from_dict,
    }[port.type.WhichOneof("value")]
    return encode(value, port.name).SerializeToString()


def _tolerance(test) -> tuple[float, float]:
    """As in ONNX's runner, which allows a bfloat16 two units in the last place."""
    types = {port.type.tensor_type.elem_type for port in test.model.graph.output}
    return max(test.rtol, 2**-6) if onnx.TensorProto.BFLOAT16 in types else test.rtol, test.atol


def _write(folder: Path) -> None:
    with warnings.catch_warnings(action="ignore"):
        tests = load_model_tests(kind="node")
    for test in tests:
        graph = test.model.graph
        for number, (inputs, outputs) in enumerate(test.data_sets):
            data = folder / test.name / f"test_data_set_{number}"
            data.mkdir(parents=True)
            for kind, values, ports in (("input", inputs, graph.input), ("output", outputs, graph.output)):
                for position, (value, port) in enumerate(zip(values, ports, strict=False)):
                    (data / f"{kind}_{position}.pb").write_bytes(_serialized(value, port))
        onnx.save(test.model, folder / test.name / "model.onnx")
    (folder / "tolerances.json").write_text(json.dumps({test.name: _tolerance(test) for test in tests}))


def node_cases() -> list[Case]:
    if not FOLDER.exists():
        FOLDER.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=FOLDER.parent) as scratch:
            _write(Path(scratch) / "cases")
            with suppress(OSError):  # Another process was first.
                (Path(scratch) / "cases").rename(FOLDER)
    tolerances = json.loads((FOLDER / "tolerances.json").read_text())
    return [
        Case(name.removeprefix("test_"), FOLDER / name, Tolerance(relative, absolute, of_largest=0))
        for name, (relative, absolute) in sorted(tolerances.items())
    ]
