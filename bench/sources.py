"""How the benchmarks are told which models to time."""

import argparse
import os
from pathlib import Path


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "names",
        nargs="*",
        metavar="MODEL",
        help="a folder with model.onnx and test_data_set_0 (default: all)",
    )
    parser.add_argument(
        "--models",
        type=Path,
        action="append",
        help="where those folders are; repeatable (default: ONNX2CPP_TEST_MODELS, and `families` beside it)",
    )


def find_models(
    parser: argparse.ArgumentParser, folders: list[Path] | None, needed: set[str]
) -> dict[str, Path]:
    """The folder of each model that is there, by name."""
    given = os.environ.get("ONNX2CPP_TEST_MODELS")
    folders = folders or ([Path(given), Path(given).parent / "families"] if given else [])
    present = {
        model.parent.name: model.parent.absolute() for one in folders for model in one.glob("*/model.onnx")
    }
    if not present:
        parser.error("set ONNX2CPP_TEST_MODELS, or --models, to the folder of the public models")
    if unknown := sorted(needed.difference(present)):
        parser.error(f"no model named {', '.join(unknown)}; there are: {', '.join(sorted(present))}")
    return dict(sorted(present.items()))
