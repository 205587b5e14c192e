"""Times generated code on the GPU beside its peers, after checking that their outputs agree."""

import argparse
import importlib
import importlib.util
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import onnx
from onnx import helper

from bench.gpu.models import time_models
from bench.gpu.programs import build, generate
from tests.cuda.layers import write_layers


def time_demapper(models: Path, folder: Path) -> None:
    model = models / "demapper/model.onnx"
    generate(model, folder / "demapper.hxx")
    generate(model, folder / "demapper_half.hxx", "--precision", "fp16", "--backend", "cuda")
    write_layers(model, folder / "demapper.layers")
    subprocess.run([build("demapper.cu", folder / "demapper", "-lcublasLt")], cwd=folder, check=True)


def time_launches(_models: Path, folder: Path) -> None:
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
    subprocess.run([program], env=os.environ | {"CUDA_LAUNCH_BLOCKING": "1"}, check=True)
    subprocess.run([program], check=True)


def time_receiver(models: Path, folder: Path) -> None:
    if importlib.util.find_spec("torch") is None:
        print("The receiver is skipped: python3 needs torch, onnx and onnxruntime.")
        return
    importlib.import_module("bench.gpu.receiver").compare(models / "receiver/model.onnx", folder)


def main() -> None:
    parts: dict[str, Callable[[Path, Path], None]] = {
        "demapper": time_demapper,
        "launches": time_launches,
        "receiver": time_receiver,
        "models": time_models,
    }
    parser = argparse.ArgumentParser(prog="bench/gpu/run", description=__doc__)
    parser.add_argument("--only", action="append", choices=list(parts), help="repeatable (default: all)")
    parser.add_argument("--folder", type=Path, required=True, help="for headers and programs")
    parser.add_argument("--models", help="a folder of other models, such as bench/gpu/families.py writes")
    arguments = parser.parse_args()
    models = arguments.models or os.environ.get("ONNX2CPP_TEST_MODELS")
    if not models:
        sys.exit("Set ONNX2CPP_TEST_MODELS to the folder of the public models.")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.only or (["models"] if arguments.models else parts):
        parts[name](Path(models).resolve(), arguments.folder.resolve())


if __name__ == "__main__":
    main()
