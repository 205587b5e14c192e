"""Times one library of the receiver at several bandwidths, and compares its outputs with ONNX Runtime's."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from bench.gpu.folding import evaluate
from bench.gpu.library import Library
from bench.gpu.results import Ours, Result, error_limit
from bench.gpu.stopwatch import Stopwatch
from bench.gpu.workers import Failure, Workers
from tests.conformance.cases import DataSet

BLOCKS = (24, 106, 273)


def make_slot(model: onnx.ModelProto, blocks: int) -> DataSet:
    random = np.random.default_rng(0)
    inputs: dict[str, np.ndarray] = {
        "rx_slot": random.normal(size=(1, 12 * blocks, 13, 1, 2)).astype(np.float32),
        "h_hat": random.normal(size=(1, 18 * blocks, 1, 1, 2)).astype(np.float32),
        "active_dmrs_ports": np.ones((1, 1), np.float32),
        "dmrs_ofdm_pos": np.array([[2, 7, 11]], np.int32),
        "dmrs_subcarrier_pos": np.arange(0, 12, 2, dtype=np.int32)[None],
    }
    return DataSet(inputs, list(evaluate(model, inputs, [model.graph.output[0].name]).values()))


def prepare(model: Path, precision: str, folder: Path, stopwatch: Stopwatch) -> Callable[[], list[Ours]]:
    library = Library(model, precision, folder)
    slots = [make_slot(onnx.load(model), blocks) for blocks in BLOCKS]
    return lambda: [library.measure(slot, stopwatch) for slot in slots]


class Sweep:
    def __init__(
        self, model: Path, precision: str, folder: Path, stopwatch: Stopwatch, pool: Workers
    ) -> None:
        self._precision = precision
        preparation = partial(prepare, model, precision, folder / "receiver" / precision, stopwatch)
        self._worker = pool.add(preparation, len(onnx.load(model).graph.node))

    def measure(self) -> list[Result]:
        limit = error_limit(self._precision)
        results = [Result(f"receiver, {blocks} PRBs", self._precision, limit) for blocks in BLOCKS]
        try:
            for result, ours in zip(results, self._worker.measure()):
                result.ours = ours
        except Failure as failure:
            for result in results:
                result.failures["onnx2cpp"] = str(failure)
        return results
