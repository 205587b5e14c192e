"""Reduces a model to the tensor work of one set of sizes, so that a peer pays for no shape arithmetic."""

import copy
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

Arrays = dict[str, np.ndarray]


def open_session(model: onnx.ModelProto, folded_path: Path | None = None) -> Any:
    levels = onnxruntime.GraphOptimizationLevel
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.graph_optimization_level = levels.ORT_ENABLE_BASIC if folded_path else levels.ORT_DISABLE_ALL
    if folded_path:
        options.optimized_model_filepath = str(folded_path)
        # Otherwise quantized weights would be converted in every call.
        options.add_session_config_entry("session.disable_quant_qdq", "1")
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def evaluate(model: onnx.ModelProto, inputs: Arrays, names: list[str]) -> Arrays:
    """The names may be those of any tensors of the main graph."""
    exposed = copy.deepcopy(model)
    present = {output.name for output in model.graph.output}
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name not in present)
    feeds = {value.name: inputs[value.name] for value in model.graph.input}
    return dict(zip(names, open_session(exposed).run(names, feeds)))


def fix_inputs(model: onnx.ModelProto, inputs: Arrays) -> None:
    """An integer scalar is a setting, such as a sample rate, and becomes a constant."""
    del model.graph.input[:]
    for name, array in inputs.items():
        if array.ndim == 0 and np.issubdtype(array.dtype, np.integer):
            model.graph.initializer.append(numpy_helper.from_array(array, name))
        else:
            kind = helper.np_dtype_to_tensor_dtype(array.dtype)
            model.graph.input.append(helper.make_tensor_value_info(name, kind, array.shape))
    model.ir_version = max(model.ir_version, 4)  # Before it, weights had to be inputs too.


def take_branches(model: onnx.ModelProto, inputs: Arrays) -> None:
    """Replaces each If by the branch that these inputs take. ONNX Runtime fails to, where they are nested."""
    graph = model.graph
    while conditions := {node.input[0] for node in graph.node if node.op_type == "If"}:
        truth = evaluate(model, inputs, sorted(conditions))
        nodes = []
        for node in map(copy.deepcopy, graph.node):
            if node.op_type != "If":
                nodes.append(node)
                continue
            taken = "then_branch" if truth[node.input[0]].item() else "else_branch"
            branch = helper.get_node_attr_value(node, taken)
            graph.initializer.extend(branch.initializer)
            nodes += branch.node
            for inner, outer in zip(branch.output, node.output):
                nodes.append(helper.make_node("Identity", [inner.name], [outer]))
        del graph.node[:]
        graph.node.extend(nodes)


def fold(path: Path, inputs: Arrays) -> tuple[onnx.GraphProto, Arrays]:
    """Also returns the value of every tensor in the graph."""
    model = onnx.load(path)
    fix_inputs(model, inputs)
    take_branches(model, inputs)
    with tempfile.TemporaryDirectory() as folder:
        open_session(model, Path(folder, "folded.onnx"))
        model = onnx.load(Path(folder, "folded.onnx"))
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    computed = [name for node in model.graph.node for name in node.output if name]
    return model.graph, weights | inputs | evaluate(model, inputs, computed)
