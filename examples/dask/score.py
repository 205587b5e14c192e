"""Scores a partitioned Parquet data set with an ONNX model on a Dask cluster.

The model takes one [rows, features] input. Each file of the data set becomes a file with the same columns
and one more for each of the model's outputs.
"""

import argparse
import contextlib
import os
import pickle
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import distributed
import numpy as np
import onnx2cpp
import pyarrow as pa
import pyarrow.parquet as pq


def score_file(pickled_model: bytes, source: Path, target: Path, columns: Sequence[str]) -> int:
    # Loaded here and not by Dask, so that a machine's one compilation doesn't stall its worker's heartbeat.
    model: onnx2cpp.Model = pickle.loads(pickled_model)
    table = pq.ParquetFile(source).read()
    features = np.column_stack([table[name].to_numpy() for name in columns or table.column_names])
    for port, scores in zip(model.outputs, model(features.astype(model.inputs[0].dtype))):
        width = int(np.prod(scores.shape[1:]))
        values = pa.array(scores.ravel())
        table = table.append_column(
            port.name, values if width == 1 else pa.FixedSizeListArray.from_arrays(values, width)
        )

    # A dead worker's task runs again, so the file must appear whole or not at all. Readers skip dot files.
    target.parent.mkdir(parents=True, exist_ok=True)
    unfinished = target.with_name(f".{target.name}.{os.urandom(8).hex()}")
    pq.write_table(table, unfinished)
    unfinished.replace(target)
    return int(table.num_rows)


def local_cluster(workers: int | None) -> distributed.LocalCluster:
    """It listens on the loopback interface alone."""
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )


@contextlib.contextmanager
def connect(scheduler: str | None, workers: int | None) -> Iterator[distributed.Client]:
    with contextlib.ExitStack() as stack:
        yield stack.enter_context(
            distributed.Client(scheduler or stack.enter_context(local_cluster(workers)))
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path, help="a folder of Parquet files that every worker can read")
    parser.add_argument("scores", type=Path, help="a folder that every worker can write")
    parser.add_argument(
        "--columns", nargs="+", default=[], help="the features, in order (default: all columns)"
    )
    parser.add_argument(
        "--scheduler", help="the address of a running scheduler (default: start a local cluster)"
    )
    parser.add_argument("--workers", type=int, help="of the local cluster (default: one for each core)")
    arguments = parser.parse_args()

    data, scores = arguments.data.absolute(), arguments.scores.absolute()
    sources = sorted(data.rglob("*.parquet"))
    if not sources or scores.resolve().is_relative_to(data.resolve()):
        parser.error(f"{data} must hold .parquet files, and the scores must go outside it")
    model = onnx2cpp.compile(arguments.model)
    with connect(arguments.scheduler, arguments.workers) as client:
        start = time.perf_counter()
        # A task's result, unlike scattered data, is made again if the worker that holds it dies.
        pickled = client.submit(bytes, pickle.dumps(model))
        tasks = [
            client.submit(
                score_file, pickled, source, scores / source.relative_to(data), arguments.columns, pure=False
            )
            for source in sources
        ]
        rows = sum(client.gather(tasks))
        print(f"scored {rows} rows of {len(sources)} files in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
