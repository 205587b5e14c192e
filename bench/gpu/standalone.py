"""Builds the benchmarks that are C++ programs, which print their own tables."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path

import onnx
from onnx import helper

from bench.gpu.programs import build, generate
from tests.cuda.layers import write_layers


def prepare_demapper(model: Path, folder: Path) -> Callable[[], None]:
    generate(model, folder / "demapper.hxx")
    generate(model, folder / "demapper_half.hxx", "--precision", "fp16", "--backend", "cuda")
    write_layers(model, folder / "demapper.layers")
    program = build("demapper.cu", folder / "demapper", "-lcublasLt")

    def measure() -> None:
        subprocess.run([program], cwd=folder, check=True)

    return measure


def prepare_launches(folder: Path) -> Callable[[], None]:
    """Each step needs all rows of the one before, so no two fuse."""
    nodes = []
    for step in range(10):
        nodes.append(helper.make_node("ReduceMean", [f"x{step}"], [f"mean{step}"], axes=[0]))
        nodes.append(helper.make_node("Sub", [f"x{step}", f"mean{step}"], [f"centred{step}"]))
        nodes.append(helper.make_node("Transpose", [f"centred{step}"], [f"turned{step}"]))
        nodes.append(helper.make_node("Cos", [f"turned{step}"], [f"x{step + 1}"]))
    ends = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n", "n"])] for name in ("x0", "x10")
    ]
    model = helper.make_model(
        helper.make_graph(nodes, "short", *ends), opset_imports=[helper.make_opsetid("", 17)]
    )
    onnx.save(model, folder / "short_kernels.onnx")
    generate(folder / "short_kernels.onnx", folder / "short_kernels.hxx", "--backend", "cuda")
    program = build("launches.cu", folder / "launches")

    def measure() -> None:
        subprocess.run([program], env=os.environ | {"CUDA_LAUNCH_BLOCKING": "1"}, check=True)
        subprocess.run([program], check=True)

    return measure
