"""Times a model on its test data, beside the peers. Each contender has a process of its own."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench.gpu.library import Library
from bench.gpu.results import Ours, Peer, Result, error_limit
from bench.gpu.stopwatch import Stopwatch
from bench.gpu.workers import Failure, Workers
from tests.conformance.cases import Case

PEERS = ("compiled", "eager")


def prepare_ours(source: Path, precision: str, folder: Path, stopwatch: Stopwatch) -> Callable[[], Ours]:
    case = Case(source.name, source)
    return partial(Library(case.model_path, precision, folder).measure, case.data_sets[0], stopwatch)


def prepare_peer(source: Path, precision: str, peer: str, stopwatch: Stopwatch) -> Callable[[], Peer]:
    from bench.gpu.torch_peer import TorchPeer  # Only these processes need PyTorch.

    return partial(TorchPeer(Case(source.name, source), precision, peer == "compiled").measure, stopwatch)


class Contest:
    def __init__(
        self, source: Path, precision: str, has_peers: bool, folder: Path, stopwatch: Stopwatch, pool: Workers
    ) -> None:
        operators = [node.op_type for node in Case(source.name, source).model.graph.node]
        is_quantized = any("Quantize" in operator for operator in operators)
        self._result = Result(source.name, precision, error_limit(precision, is_quantized))
        folder = folder / "models" / source.name / precision
        self._ours = pool.add(partial(prepare_ours, source, precision, folder, stopwatch), len(operators))
        self._peers = {
            peer: pool.add(partial(prepare_peer, source, precision, peer, stopwatch), len(operators))
            for peer in (PEERS if has_peers else ())
        }

    def measure(self) -> list[Result]:
        result = self._result
        try:
            result.ours = self._ours.measure()
        except Failure as failure:
            result.failures["onnx2cpp"] = str(failure)
        for peer, worker in self._peers.items():
            try:
                result.peers[peer] = worker.measure()
            except Failure as failure:
                result.failures[peer] = str(failure)
        return [result]
