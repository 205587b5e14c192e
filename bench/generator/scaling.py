"""The generator's time and peak memory on a model, and on one with ten times the nodes or weights."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.generator.measure import GENERATOR, Cost, cost_of

Link = Callable[[int], tuple[str, list[str | np.ndarray]]]
"""Gives node n its operator and operands. Node n makes t{n + 1}, and t0 is the input."""

RANDOM = np.random.default_rng(0)


def weights(*shape: int) -> np.ndarray:
    return RANDOM.standard_normal(shape, np.float32)


def unary(n: int) -> tuple[str, list[str | np.ndarray]]:
    return ["Sin", "Neg", "Tanh", "Abs"][n % 4], [f"t{n}"]


def with_constants(n: int) -> tuple[str, list[str | np.ndarray]]:
    return ["Add", "Mul"][n % 2], [f"t{n}", weights(8)]


def ladder(n: int) -> tuple[str, list[str | np.ndarray]]:
    return ["Sub", "Max"][n % 2], [f"t{n}", f"t{max(n - 1, 0)}"]


def layers(width: int) -> Link:
    return lambda n: (
        ("Relu", [f"t{n}"]) if n % 2 else ("Gemm", [f"t{n}", weights(width, width), weights(width)])
    )


def save_chain(path: Path, link: Link, length: int, width: int = 8) -> Path:
    graph = onnx.GraphProto(name="chain")
    for n in range(length):
        operator, operands = link(n)
        names = [each if isinstance(each, str) else f"w{n}.{at}" for at, each in enumerate(operands)]
        for name, operand in zip(names, operands, strict=True):
            if not isinstance(operand, str):
                graph.initializer.append(numpy_helper.from_array(operand, name))
        graph.node.append(helper.make_node(operator, names, [f"t{n + 1}"]))
    graph.input.append(helper.make_tensor_value_info("t0", onnx.TensorProto.FLOAT, ["n", width]))
    graph.output.add(name=f"t{length}")
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), path)
    return path


# Each takes a path and a scale, 1 or 10.
MODELS: dict[str, Callable[[Path, int], Path]] = {
    "unary": lambda path, scale: save_chain(path, unary, 2000 * scale),
    "constants": lambda path, scale: save_chain(path, with_constants, 2000 * scale),
    "layers": lambda path, scale: save_chain(path, layers(8), 2000 * scale),
    "ladder": lambda path, scale: save_chain(path, ladder, 200 * scale),
    "embedded": lambda path, scale: save_chain(path, layers(width := round(1250 * scale**0.5)), 8, width),
    "side_file": lambda path, scale: save_chain(path, layers(width := round(1768 * scale**0.5)), 8, width),
}


def succeeded(cost: Cost) -> Cost:
    if cost.status != 0:
        sys.exit(cost.messages)
    return cost


def compare(name: str, folder: Path, repeats: int) -> None:
    models = [MODELS[name](folder / f"{scale}.onnx", scale) for scale in (1, 10)]
    options: list[str | Path] = ["--weights", folder / "model.bin"] if name == "side_file" else []
    rounds = [
        [succeeded(cost_of(GENERATOR, model, "-o", folder / "model.hxx", *options)) for model in models]
        for _ in range(repeats)
    ]
    small, large = (min(costs, key=lambda cost: cost.seconds) for costs in zip(*rounds, strict=True))
    print(
        f"{name:10} {small.seconds:6.3f} s to {large.seconds:6.3f} s, {large.seconds / small.seconds:4.1f}x;"
        f" {small.megabytes:4.0f} MB to {large.megabytes:4.0f} MB, {large.megabytes / small.megabytes:4.1f}x;"
        f" the larger file has {models[1].stat().st_size / 1e6:.1f} MB",
        flush=True,
    )


def compile_header(folder: Path) -> None:
    source = folder / "main.cpp"
    source.write_text(
        '#include "model.hxx"\nvoid call(const float* x, float* y) { model::Session().run(9, x, y); }\n'
    )
    cost = succeeded(cost_of("c++", "-std=c++17", "-O2", "-march=native", "-c", source, "-o", folder / "o"))
    print(f"{'':10} its header compiles in {cost.seconds:.0f} s and {cost.megabytes:.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--repeats", type=int, default=5, help="the fastest counts")
    parser.add_argument("--compile", action="store_true", help="also compile the larger header")
    arguments = parser.parse_args()
    for name in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            compare(name, Path(folder), arguments.repeats)
            if arguments.compile:
                compile_header(Path(folder))


if __name__ == "__main__":
    main()
