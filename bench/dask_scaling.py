"""Times examples/dask/score.py with one worker and with two, on a perceptron that is bound by arithmetic."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench.cpu import families

SCRIPT = Path(__file__).resolve().parents[1] / "examples/dask/score.py"
FILES = 40
ROWS = 8000
FEATURES = 64


def score(folder: Path, workers: int) -> tuple[float, pa.Table]:
    """The seconds that the script reports, which leave out starting the cluster, and all that it wrote."""
    scores = folder / f"scores{workers}"
    command = [sys.executable, SCRIPT, folder / "model.onnx", folder / "data", scores, f"--workers={workers}"]
    report = subprocess.run([str(word) for word in command], check=True, capture_output=True, text=True)
    return float(report.stdout.split()[-2]), pq.read_table(scores)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        families.write(folder, families.FAMILIES["mlp_wide"])
        (folder / "data").mkdir()
        random = np.random.default_rng(0)
        for part in range(FILES):
            columns = {f"x{column}": random.normal(size=ROWS).astype("f") for column in range(FEATURES)}
            pq.write_table(pa.table(columns), folder / "data" / f"{part:02}.parquet")
        (one, alone), (two, shared) = score(folder, 1), score(folder, 2)
    if not alone.equals(shared) or alone.num_rows != FILES * ROWS:
        sys.exit("the rows differ")
    print(
        f"{alone.num_rows} equal rows: one worker {one:.2f} s, two {two:.2f} s, {one / two:.2f} times as fast"
    )


if __name__ == "__main__":
    main()
