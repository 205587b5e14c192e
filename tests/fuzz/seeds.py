"""Fills a folder with a fuzzer's first inputs: seeds.py READER PROGRAM FOLDER."""

import io
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from tests.conformance.node_cases import node_cases
from tests.differential.harness import all_generators
from tests.differential.sample import Sample

MOST_BYTES = 8192
CUSTOM_EXAMPLE = Path(__file__).parents[2] / "examples/custom_op"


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


def onnx_models(_program):
    """ONNX's node tests, and our random graphs, which have free dimensions and more to fuse."""
    for case in node_cases():
        if "expanded" not in case.name:
            yield with_constant_parameters(case.folder)
    for generate in all_generators().values():
        for seed in range(4):
            sample = Sample(np.random.default_rng(seed))
            generate(sample)
            yield sample.model().SerializeToString()


def saved_models(program):
    with tempfile.TemporaryDirectory() as folder:
        source, saved = Path(folder, "m.onnx"), Path(folder, "m.rmodel")
        for model in [model for model in onnx_models(program) if len(model) <= MOST_BYTES][::4]:
            source.write_bytes(model)
            if subprocess.run([program, source, "--save-ir", saved], capture_output=True).returncode == 0:
                yield saved.read_bytes()


def tensors(_program):
    for dtype in ("?", "i1", ">i4", "u8", "f2", "f8"):
        values = np.arange(6).reshape(2, 3).astype(dtype)
        np.save(file := io.BytesIO(), values.T)
        yield file.getvalue()
        yield numpy_helper.from_array(values.astype(values.dtype.name)).SerializeToString()


def custom_operators(_program):
    metadata = {"name": "rms_norm", "target": {"backend": "cuda", "arch": 90}, "num_warps": 4, "shared": 0}
    sources = [(CUSTOM_EXAMPLE / name).read_text() for name in ("rms_norm.hpp", "rms_norm.cuh")]
    ptx = ".target sm_90a\n.visible .entry rms_norm() {}"
    cubin = "\x7fELF".ljust(18, "\0").encode() + b"\xbe".ljust(46, b"\0") + b".text.rms_norm\0"
    for name, kernel in (("cuda.json", b""), ("triton.json", ptx.encode()), ("triton.json", cubin)):
        declaration = (CUSTOM_EXAMPLE / name).read_text()
        yield "\f".join([declaration, json.dumps(metadata), *sources, ""]).encode() + kernel


SEEDS = {
    "onnx": onnx_models,
    "rmodel": saved_models,
    "tensor": tensors,
    "custom": custom_operators,
    "weights": lambda _program: [bytes(512 + 256)],
    "capture": lambda _program: [b"0.000000001\n1.5\nQPSK\n2\n80 -80\n-240 80\n1.6\nQAM16\n1\n1 2 3 4\n"],
}


def main(reader, program, folder):
    seeds = [seed for seed in SEEDS[reader](program) if len(seed) <= MOST_BYTES]
    folder.mkdir(parents=True)
    for number, seed in enumerate(seeds):
        (folder / f"seed-{number}").write_bytes(seed)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
