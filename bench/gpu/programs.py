"""Generates headers and compiles the benchmark's programs."""

import os
import subprocess
from pathlib import Path

HERE = Path(__file__).parent


def generate(model: Path, header: Path, *options: str) -> None:
    header.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run([os.environ["ONNX2CPP_EXECUTABLE"], model, "-o", header, "--quiet", *options], check=True)


def build(source: str, output: Path, *flags: str) -> Path:
    """The headers lie beside the output."""
    command = [
        os.environ.get("CUDACXX", "nvcc"),
        "-std=c++17",
        "-O2",
        "-arch=native",
        "-Xcompiler=-march=native",
    ]
    command += [f"-I{HERE.parents[1]}", f"-I{output.parent}", str(HERE / source), "-o", str(output), *flags]
    subprocess.run(command, check=True)
    return output
