"""Times PyTorch on a model, eager or compiled, in CUDA graphs that C++ launches and awaits."""

from collections.abc import Callable
from typing import Any

import torch
import torch._inductor.config
from torch.fx.experimental.proxy_tensor import make_fx

from bench.gpu.results import Peer, relative_error
from bench.gpu.stopwatch import CALLS_IN_A_ROW, Stopwatch
from bench.gpu.torch_model import TorchModel
from tests.conformance.cases import Case

DEVICE = "cuda"
ERROR_LIMIT = 5e-2
"""Wider than ours in float32: PyTorch keeps its defaults, so cuDNN may round operands to TF32."""


class TorchPeer:
    def __init__(self, case: Case, precision: str, is_compiled: bool) -> None:
        torch.set_grad_enabled(False)
        torch.backends.cudnn.benchmark = True
        torch.set_num_threads(1)  # The other cores have workers of their own.
        torch._inductor.config.compile_threads = 1
        data = case.data_sets[0]
        model = TorchModel(case.model_path, data.inputs, DEVICE, precision == "fp16", is_compiled)
        self._expected = data.outputs
        self._inputs = model.inputs
        self._model = model
        if is_compiled:
            # The trace has only PyTorch's operators, so no Python of the translation can break the graph.
            self._model = torch.compile(make_fx(lambda *inputs: model(*inputs))(*model.inputs))
        self._host_inputs = [tensor.cpu().pin_memory() for tensor in self._inputs]
        self._host_outputs = [torch.zeros_like(tensor).cpu().pin_memory() for tensor in self._on_device()]
        self._stream = torch.cuda.Stream()
        self._device_graph = self._capture(self._on_device, CALLS_IN_A_ROW)
        self._host_graph = self._capture(self._host_to_host, 1)

    def measure(self, stopwatch: Stopwatch) -> Peer:
        for tensor in self._host_outputs:
            tensor.fill_(99)
        device, host = (
            stopwatch.time_graph(graph.raw_cuda_graph_exec(), self._stream.cuda_stream)
            for graph in (self._device_graph, self._host_graph)
        )
        error = relative_error([tensor.numpy() for tensor in self._host_outputs], self._expected)
        if error > ERROR_LIMIT:
            raise ArithmeticError(f"its outputs are wrong by {error:.1e}")
        return Peer(device / CALLS_IN_A_ROW, host, error)

    def _on_device(self) -> Any:
        return self._model(*self._inputs)

    def _host_to_host(self) -> None:
        for on_device, on_host in zip(self._inputs, self._host_inputs):
            on_device.copy_(on_host, non_blocking=True)
        for on_host, on_device in zip(self._host_outputs, self._on_device()):
            on_host.copy_(on_device, non_blocking=True)

    def _capture(self, call: Callable[[], Any], repeats: int) -> Any:
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            for _ in range(2):  # The first calls on a stream choose algorithms, and allocate workspaces.
                call()
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=self._stream):
            for _ in range(repeats):
                call()
        return graph
