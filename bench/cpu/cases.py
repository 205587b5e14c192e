"""Writes what the harness reads: a JSON description of each case, and its tensors as raw files."""

import copy
import json
import math
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from bench.cpu.measure import TWO_THREADS
from bench.cpu.programs import Programs

Array = NDArray[Any]
Feeds = dict[str, Array]
Json = dict[str, Any]

DEMAPPER_SIZES = (1, 64, 512, 3276)
VARIED_BYTES = 1 << 17
RECEIVER_BLOCKS = (48, 106, 273)
# A model with one of these has multiply-adds that `count_multiply_adds` would miss, or that needn't be float.
UNCOUNTED = {
    "If",
    "Loop",
    "Scan",
    "GRU",
    "LSTM",
    "RNN",
    "STFT",
    "ConvTranspose",
    "Einsum",
    "DequantizeLinear",
}


def evaluate(model: Any, feeds: Feeds, optimize: bool) -> list[Array]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return list(onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds))


def nudged(model: Any) -> Any:
    """With scales that are found in the call, one last bit makes many values round the other way."""
    if all(node.op_type != "DynamicQuantizeLinear" for node in model.graph.node):
        return model
    changed = copy.deepcopy(model)
    for tensor in changed.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.dims) == 1:
            values = numpy_helper.to_array(tensor)
            tensor.CopyFrom(numpy_helper.from_array(np.nextafter(values, 2 * values), tensor.name))
    return changed


def varied(feeds: Feeds) -> list[Feeds]:
    """The feeds, and others with their floats rotated. One input alone flatters the skipping of zeros."""
    count = np.clip(VARIED_BYTES // max(sum(array.nbytes for array in feeds.values()), 1), 2, 32)
    return [
        {
            name: np.roll(array, 37 * turn) if array.dtype.kind == "f" else array
            for name, array in feeds.items()
        }
        for turn in range(count)
    ]


def count_multiply_adds(model: Any, feeds: Feeds) -> int:
    """Those of Conv, Gemm and MatMul, or 0 where the model has others that matter."""
    nodes = [node for node in model.graph.node if node.op_type in ("Conv", "Gemm", "MatMul")]
    if not nodes or any(node.op_type in UNCOUNTED for node in model.graph.node):
        return 0
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    names = list(dict.fromkeys(name for node in nodes for name in (node.input[1], node.output[0])))
    del probe.graph.output[:]
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    values = dict(zip(names, evaluate(probe, feeds, optimize=False)))
    total = 0
    for node in nodes:
        weights, result = values[node.input[1]], values[node.output[0]]
        if node.op_type == "Conv":
            total += result.size * math.prod(weights.shape[1:])
        else:
            total += result.size * math.prod(weights.shape[-2:]) // result.shape[-1]
    return int(total)


class CaseWriter:
    def __init__(self, source: Path, programs: Programs) -> None:
        self.name = source.name
        self.programs = programs
        self.folder = programs.folder / self.name
        self.folder.mkdir(exist_ok=True)
        self.model = onnx.load(source / "model.onnx")
        (self.folder / "model.onnx").write_bytes(self.model.SerializeToString())
        constants = {tensor.name for tensor in self.model.graph.initializer}
        self.inputs = [value for value in self.model.graph.input if value.name not in constants]
        self.sample: Feeds = {
            value.name: numpy_helper.to_array(onnx.load_tensor(source / f"test_data_set_0/input_{index}.pb"))
            for index, value in enumerate(self.inputs)
        }
        shutil.rmtree(self.folder / "data", ignore_errors=True)
        (self.folder / "data").mkdir()
        programs.generate(self.name)

    def tensor(self, array: Array, name: str = "") -> Json:
        file = f"{self.name}/data/{len(list((self.folder / 'data').iterdir()))}.bin"
        array.tofile(self.programs.folder / file)
        return describe(array, name) | {"file": file}

    def dimensions(self, feeds: Feeds) -> list[int]:
        """The sizes that `run` takes: one for each distinct name, and one for each other free axis."""
        sizes: dict[object, int] = {}
        for value in self.inputs:
            for axis, declared in enumerate(value.type.tensor_type.shape.dim):
                if not declared.HasField("dim_value") or declared.dim_value < 0:
                    key = (value.name, axis) if declared.dim_param in ("", "?") else declared.dim_param
                    sizes.setdefault(key, feeds[value.name].shape[axis])
        return list(sizes.values())

    def write(self, variant: str, feeds: Feeds, threads: int = 1, **peers: Json) -> str:
        """A case without a variant is the model's headline."""
        programs = self.programs
        builds = [
            {"name": target, "library": programs.model(self.name, target), "threads": 1}
            for target in programs.targets
        ]
        if threads > 1:
            builds = [builds[0] | {"threads": threads}, builds[0] | {"name": "one thread"}]
        # Where ONNX Runtime differs from itself, as on a quantized model, others get as much room.
        plain, optimized = evaluate(self.model, feeds, False), evaluate(nudged(self.model), feeds, True)
        if any(array.dtype != np.float32 for array in plain):
            raise SystemExit(f"{self.name}: the harness compares float outputs only")
        multiply_adds = count_multiply_adds(self.model, feeds) if threads == 1 else 0
        case = {
            "name": self.name,
            "variant": variant,
            "model": f"{self.name}/model.onnx",
            "dimensions": self.dimensions(feeds),
            "inputs": [[self.tensor(array, name) for name, array in each.items()] for each in varied(feeds)],
            "threads": threads,
            "openvino": programs.openvino(),
            "outputs": [
                self.tensor(one, value.name) | {"spread": float(np.abs(one - other).max())}
                for value, one, other in zip(self.model.graph.output, plain, optimized)
            ],
            "builds": builds,
            "multiply_adds": multiply_adds,
            "floors": [
                {"name": target, "library": programs.peak(target)}
                for target in programs.targets
                if multiply_adds
            ],
            **peers,
        }
        path = f"{self.name}/{variant.replace(' ', '') or 'sample'}.json"
        (programs.folder / path).write_text(json.dumps(case))
        return path


def describe(array: Array, name: str) -> Json:
    element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    return {"name": name, "type": element_type, "shape": array.shape, "bytes": array.nbytes}


def demapper_case(writer: CaseWriter, count: int) -> str:
    """`run`, `demap` and plain BLAS calls, all on the same symbols."""
    ((name, sample),) = writer.sample.items()
    random = np.random.default_rng(count)
    magnitudes = random.integers(100, 220, (count, 1)).repeat(2, axis=1).astype(np.int16)
    symbols = (magnitudes * random.uniform(-2, 2, (count, 2))).astype(np.int16)
    values = (symbols.astype(np.float32) / magnitudes).astype(sample.dtype)
    graph = writer.model.graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    weights, biases = (
        [writer.tensor(constants[node.input[1]]) for node in graph.node if node.op_type == operator]
        for operator in ("MatMul", "Add")
    )
    blas = {
        "library": writer.programs.blas(),
        "input": writer.tensor(values.astype(np.float32)),
        "layers": [{"weights": weight, "bias": bias} for weight, bias in zip(weights, biases)],
    }
    demap = {"symbols": writer.tensor(symbols), "magnitudes": writer.tensor(magnitudes)}
    return writer.write(f"n = {count}", {name: values}, demap=demap, blas=blas)


def receiver_case(writer: CaseWriter, blocks: int) -> str:
    feeds = dict(writer.sample)
    for name, per_block in (("rx_slot", 12), ("h_hat", 18)):
        feeds[name] = feeds[name].take(range(blocks * per_block), axis=1, mode="wrap")
    return writer.write(f"{blocks} PRBs", feeds)


def write_cases(source: Path, programs: Programs, quick: bool) -> list[str]:
    """Builds one model's libraries, and returns its cases' paths."""
    writer = CaseWriter(source, programs)
    cases = [writer.write("", writer.sample)]
    if not quick:
        cases.append(writer.write(TWO_THREADS, writer.sample, threads=2))
    if not quick and writer.name == "demapper":
        cases += [demapper_case(writer, count) for count in DEMAPPER_SIZES]
    if not quick and writer.name == "receiver":
        cases += [receiver_case(writer, blocks) for blocks in RECEIVER_BLOCKS]
    return cases
