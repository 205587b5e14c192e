"""Times a call beside ONNX Runtime's, for a model with one input of rows: python_call.py MODEL."""

import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import onnx2cpp
import onnxruntime


def medians(calls: list[Callable[[], object]]) -> list[float]:
    """In microseconds. The calls take turns, so that a change in the machine's load meets them all."""
    times: list[list[int]] = [[] for _ in calls]
    for _ in range(20):
        for call, samples in zip(calls, times):
            for _ in range(200):
                start = time.perf_counter_ns()
                call()
                samples.append(time.perf_counter_ns() - start)
    return [float(np.median(samples)) / 1000 for samples in times]


def main(path: str) -> None:
    model = onnx2cpp.compile(path)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    peer = onnxruntime.InferenceSession(path, options)
    [port] = model.inputs
    for rows in (1, 3276):
        values = np.random.default_rng(0).standard_normal([rows, int(port.shape[1] or 0)]).astype(port.dtype)
        np.testing.assert_allclose(
            model(values)[0], peer.run(None, {port.name: values})[0], rtol=1e-3, atol=1e-4
        )
        ours, theirs = medians([partial(model, values), partial(peer.run, None, {port.name: values})])
        print(f"{rows} rows: {ours:.2f} us, ONNX Runtime {theirs:.2f} us, {theirs / ours:.1f}x")


if __name__ == "__main__":
    main(sys.argv[1])
