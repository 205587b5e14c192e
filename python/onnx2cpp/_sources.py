"""Reads what a recipe is made from, so that it depends on no file."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any, Protocol

from onnx2cpp._cache import Declarations, run_generator
from onnx2cpp._native import Error

_FILE_KEYS = ("source", "binary", "metadata")


class _Message(Protocol):
    def SerializeToString(self) -> bytes: ...


Source = str | os.PathLike[str] | bytes | _Message


def read_source(model: Source) -> tuple[bytes, str]:
    """A model's bytes, and what messages call it."""
    if isinstance(model, bytes):
        return model, "the model"
    if not isinstance(model, str | os.PathLike):
        return model.SerializeToString(), "the model"
    path = Path(model)
    source = path.read_bytes()
    # The key under which a tensor names its external file. Saving the model draws such files in.
    if b"\x0a\x08location\x12" in source:
        with tempfile.TemporaryDirectory() as folder:
            run_generator([path.absolute(), "--save-ir", f"{folder}/model.rmodel"])
            source = Path(folder, "model.rmodel").read_bytes()
    return source, str(path)


def read_declarations(file: str | os.PathLike[str]) -> Declarations:
    """A file of custom operators, and those that it names, each of which gets a folder of its own."""
    path = Path(file)
    folders: dict[str, int] = {}
    files: dict[str, bytes] = {}

    def with_carried_files(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        entry = dict(pairs)
        if len(entry) != len(pairs):
            raise Error(f"{path}: an object has the same key twice")
        for key in _FILE_KEYS:
            if isinstance(name := entry.get(key), str):
                entry[key] = f"{folders.setdefault(name, len(folders))}/{Path(name).name}"
                files[entry[key]] = (path.parent / name).read_bytes()
        return entry

    try:
        document = json.loads(path.read_bytes(), object_pairs_hook=with_carried_files)
    except ValueError as error:
        raise Error(f"{path}: it isn't JSON: {error}") from None
    return Declarations(str(path), json.dumps(document), tuple(files.items()))
