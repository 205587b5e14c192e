"""Builds a model's library with `onnx2cpp build`, unless this machine has done so before."""

import fcntl
import hashlib
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from onnx2cpp._native import Error

GENERATOR = Path(__file__).parent / "bin" / "onnx2cpp"
NAME = "model"
LIBRARY = f"lib{NAME}.so"
WEIGHTS = "weights.bin"

# Larger weights compile faster in a side file.
_MOST_EMBEDDED_BYTES = 4 << 20
_CPU_FIELDS = ("vendor_id", "cpu family", "model", "flags", "Features", "CPU implementer", "CPU part")


@dataclass(frozen=True)
class Declarations:
    """A file of custom operators."""

    label: str
    text: str
    files: tuple[tuple[str, bytes], ...]
    """Those that the text names."""


@dataclass(frozen=True)
class Recipe:
    """All that a library is built from, on any machine."""

    source: bytes
    """An ONNX file without external data, or a saved RModel."""
    label: str
    """What messages call the source."""
    device: str
    arguments: tuple[str, ...]
    constants: tuple[tuple[str, bytes], ...]
    """Inputs, each with its value as a .npy file."""
    schedule: tuple[str, bytes] | None = None
    """What messages call a schedule file, and its contents."""
    custom_ops: tuple[Declarations, ...] = ()
    is_swappable: bool = False

    @property
    def has_weights_file(self) -> bool:
        return self.is_swappable or len(self.source) > _MOST_EMBEDDED_BYTES


def run_generator(arguments: Sequence[str | Path]) -> str:
    done = subprocess.run([GENERATOR, *arguments], capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode != 0:
        raise Error(
            done.stderr.strip().removeprefix("onnx2cpp: ") or f"onnx2cpp ended with {done.returncode}"
        )
    return done.stdout


def _cache_folder() -> Path:
    if folder := os.environ.get("ONNX2CPP_CACHE"):
        return Path(folder).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "onnx2cpp" / "models"


def _identify_program(name: str | Path) -> str:
    """By its file, since asking a compiler for its version takes longer than loading a model."""
    path = shutil.which(name)
    if path is None:
        return ""
    status = os.stat(path)
    return f"{os.path.realpath(path)} {status.st_size} {status.st_mtime_ns}"


def _identify_compiler(variable: str, defaults: Sequence[str]) -> Iterator[str]:
    command = os.environ.get(variable, "")
    yield command
    for word in [command, *shlex.split(command)] if command else defaults:
        yield _identify_program(word)


def _identify_machine(device: str) -> Iterator[str]:
    yield _identify_program(GENERATOR)
    yield from _identify_compiler("CXX", ["c++"])
    yield os.environ.get("CXXFLAGS", "")
    with open("/proc/cpuinfo") as lines:
        for line in lines:
            if not line.strip():
                break
            if line.partition(":")[0].strip() in _CPU_FIELDS:
                yield line
    if device == "cuda":
        from onnx2cpp._cuda import compute_capabilities

        yield from _identify_compiler("CUDACXX", ["nvcc", "/usr/local/cuda/bin/nvcc"])
        yield os.environ.get("CUDAFLAGS", "")
        yield str(compute_capabilities())


def _key(recipe: Recipe) -> str:
    settings = (
        recipe.device,
        recipe.arguments,
        recipe.constants,
        recipe.schedule and recipe.schedule[1],
        [(each.text, each.files) for each in recipe.custom_ops],
        recipe.is_swappable,
        *_identify_machine(recipe.device),
    )
    digest = hashlib.sha256(ascii(settings).encode())
    digest.update(recipe.source)
    return digest.hexdigest()[:32]


def _follow(recipe: Recipe, inputs: Path, command: Sequence[str | Path]) -> str:
    """Runs the generator on the recipe's files, which it writes into the folder `inputs`."""
    source, schedule = inputs / "model", inputs / "schedule"
    source.write_bytes(recipe.source)
    labels = {source: recipe.label}
    arguments = [*command, source, "--name", NAME, "--quiet", *recipe.arguments]
    for number, (name, value) in enumerate(recipe.constants):
        (inputs / f"{number}.npy").write_bytes(value)
        arguments.append(f"--const={name}=@{inputs}/{number}.npy")
    if recipe.schedule:
        schedule.write_bytes(recipe.schedule[1])
        arguments += ["--schedule", schedule]
        labels[schedule] = recipe.schedule[0]
    for number, declarations in enumerate(recipe.custom_ops):
        folder = inputs / f"operators-{number}"
        for name, contents in (("all.json", declarations.text.encode()), *declarations.files):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(contents)
        arguments += ["--custom-ops", folder / "all.json"]
        labels[folder / "all.json"] = declarations.label
    if recipe.is_swappable:
        arguments.append("--swappable")
    try:
        return run_generator(arguments)
    except Error as error:
        message = str(error)
        for path, label in labels.items():
            message = message.replace(str(path), label)
        raise Error(message) from None


def listing(recipe: Recipe, dump_after: str) -> str:
    with tempfile.TemporaryDirectory() as inputs:
        command = ["--dump-after", dump_after, "--backend", recipe.device, "--weights", f"{inputs}/{WEIGHTS}"]
        return _follow(recipe, Path(inputs), command)


def weights_of(recipe: Recipe) -> bytes:
    """The weights file that the recipe's library would have. Nothing is compiled."""
    with tempfile.TemporaryDirectory() as folder:
        backend = "cpu" if recipe.device == "cpu" else "all"  # As `build` has it.
        command = ["-o", f"{folder}/{NAME}.hxx", "--backend", backend, "--weights", f"{folder}/{WEIGHTS}"]
        _follow(recipe, Path(folder), command)
        return Path(folder, WEIGHTS).read_bytes()


def _build(recipe: Recipe, folder: Path) -> None:
    inputs = folder / "inputs"
    inputs.mkdir(parents=True)
    command: list[str | Path] = ["build", "-o", folder / LIBRARY, "--device", recipe.device]
    _follow(recipe, inputs, command + (["--weights", folder / WEIGHTS] if recipe.has_weights_file else []))
    shutil.rmtree(inputs)


def built_folder(recipe: Recipe) -> Path:
    """The folder that holds the library. It appears whole, and of processes that race only one builds it."""
    folder = _cache_folder() / _key(recipe)
    if (folder / LIBRARY).exists():
        return folder
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(folder.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (folder / LIBRARY).exists():
            return folder
        # A killed builder's compiler may still be writing to its own folder, so each has another.
        for leftover in [folder, *folder.parent.glob(f"{folder.name}.building-*")]:
            shutil.rmtree(leftover, ignore_errors=True)
        unfinished = folder.with_suffix(f".building-{os.urandom(8).hex()}")
        try:
            _build(recipe, unfinished)
            unfinished.rename(folder)
        finally:
            shutil.rmtree(unfinished, ignore_errors=True)
    return folder
