"""Fills a folder with each fuzzer's first inputs, from ONNX's own test data: seeds.py PROGRAM FOLDER."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from tests.conformance.cases import ONNX_DATA

MOST_BYTES = 8192


def with_constant_parameters(case):
    """Small integer inputs become initializers, so that shapes and axes are accepted, and get mutated."""
    model = onnx.load(case / "model.onnx")
    for position, port in enumerate(model.graph.input):
        path = case / f"test_data_set_0/input_{position}.pb"
        if (
            port.type.tensor_type.elem_type == onnx.TensorProto.INT64
            and path.exists()
            and path.stat().st_size < 200
        ):
            model.graph.initializer.append(onnx.load_tensor(path))
            model.graph.initializer[-1].name = port.name
    return model.SerializeToString()


def main(program, folder):
    for reader in ("onnx", "rmodel", "tensor"):
        (folder / reader).mkdir(parents=True, exist_ok=True)
    for number, case in enumerate(sorted(ONNX_DATA.glob("node/*"))):
        if "expanded" in case.name or len(model := with_constant_parameters(case)) > MOST_BYTES:
            continue
        (folder / "onnx" / case.name).write_bytes(model)
        if number % 8 == 0:
            subprocess.run(
                [program, folder / "onnx" / case.name, "--save-ir", folder / "rmodel" / case.name],
                capture_output=True,
            )
    for dtype in ("?", "i1", ">i4", "u8", "f2", "f8"):
        values = np.arange(6).reshape(2, 3).astype(dtype)
        np.save(folder / "tensor" / f"{values.dtype.name}.npy", values.T)
        onnx.save_tensor(
            numpy_helper.from_array(values.astype(values.dtype.name)),
            folder / "tensor" / f"{values.dtype.name}.pb",
        )


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
