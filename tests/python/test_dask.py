"""examples/dask, on a real cluster that loses a worker."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from tests.support.program import package, save

distributed = pytest.importorskip("distributed")
pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")


def test_a_killed_worker_loses_no_row(tmp_path):
    package(tmp_path / "cache")
    from examples.dask import score

    marker = tmp_path / "killed"

    class DieOnce(distributed.WorkerPlugin):
        started = 0

        def transition(self, key, start, finish, **_):
            self.started += finish == "executing"
            if self.started == 3 and not marker.exists():
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)

    rows = np.arange(800, dtype=np.float32)
    for part, values in enumerate(np.split(rows, 8)):
        (tmp_path / f"data/day={part}").mkdir(parents=True)
        pq.write_table(pa.table({"a": values, "b": 2 * values}), tmp_path / f"data/day={part}/part.parquet")
    graph = "g (float[N, 2] x) => (score) <float[2] w = {1, 10}> { score = MatMul(x, w) }"
    arguments = [save(graph, tmp_path / "m.onnx"), tmp_path / "data", tmp_path / "scores"]

    with score.local_cluster(2) as cluster, distributed.Client(cluster) as client:
        client.register_plugin(DieOnce())
        subprocess.run(
            [sys.executable, score.__file__, *arguments, "--scheduler", cluster.scheduler_address], check=True
        )

    table = pq.read_table(tmp_path / "scores").sort_by("a")
    assert marker.exists()
    np.testing.assert_array_equal(table["score"].to_numpy(), 21 * rows)
    assert len(list(tmp_path.glob("cache/*/libmodel.so"))) == 1
