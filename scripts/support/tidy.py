"""Runs clang-tidy over many files at once, and remembers which inputs have passed."""

import argparse
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
SETTINGS = REPOSITORY / ".clang-tidy"


@dataclass
class Unit:
    file: Path
    flags: list[str]
    directory: Path


def built_units(build: Path) -> dict[Path, Unit]:
    """By source. Sources that are compiled in one batch have the same unit."""
    units = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        file = Path(entry["file"]).resolve()
        unit = Unit(file, words[1 : words.index("-o")], Path(entry["directory"]))
        is_batch = file.parent.name == "Unity"
        for source in re.findall(r'#include "(.*)"', file.read_text()) if is_batch else [file]:
            units[Path(source).resolve()] = unit
    return units


def generate_headers(build: Path) -> Path:
    """Examples, benchmarks and test programs include a generated header, and need one to be parsed."""
    folder = build / "lint"
    folder.mkdir(exist_ok=True)
    demapper = REPOSITORY / "examples/demapper/demapper.onnx"
    generator = build / "bin/onnx2cpp"
    if generator.exists():
        for name in ("demapper", "model"):
            command = [
                generator,
                demapper,
                "-o",
                folder / f"{name}.hxx",
                "--backend=cpu",
                "--c-api",
                "--quiet",
            ]
            subprocess.run([str(word) for word in command], check=True)
        stream = REPOSITORY / "tests/deployment/stream.py"
        subprocess.run([sys.executable, stream, folder / "stream.onnx"], check=True)
        options = ["--backend=cpu", "--swappable", "--weights=stream.weights", "--state=sum=next", "--quiet"]
        for name in ("stream", "denoiser"):
            subprocess.run([generator, "stream.onnx", "-o", f"{name}.hxx", *options], cwd=folder, check=True)
    return folder


def loose_unit(file: Path, includes: list[Path]) -> Unit:
    """A file that this build doesn't compile: a runtime header, an example, or a test's own program."""
    standard = "-std=c++17" if file.is_relative_to(REPOSITORY / "runtime") else "-std=c++20"
    flags = ["-xc", "-std=gnu11"] if file.suffix == ".c" else ["-xc++", standard]
    flags.append(f"-I{REPOSITORY}")
    for folder in includes:
        flags += ["-isystem", str(folder)]
    return Unit(file, flags, REPOSITORY)


def check(unit: Unit, settings: bytes, cache: Path) -> bool:
    name = os.path.relpath(unit.file, REPOSITORY)
    source = subprocess.run(
        ["c++", *unit.flags, "-E", "-fdirectives-only", "-C", "-w", str(unit.file)],
        cwd=unit.directory,
        capture_output=True,
    )
    if source.returncode != 0 and unit.directory == REPOSITORY and b"No such file" in source.stderr:
        missing = source.stderr.decode().partition("fatal error: ")[2].partition(":")[0]
        print(f"clang-tidy: skipped {name}, which needs {missing}")
        return True
    stamp = cache / hashlib.sha256(settings + repr(unit.flags).encode() + source.stdout).hexdigest()
    if source.returncode == 0 and stamp.exists():
        return True
    quiet = ["-Wno-unknown-warning-option", "-Wno-pragma-once-outside-header"]
    result = subprocess.run(
        ["clang-tidy", "--quiet", f"--config-file={SETTINGS}", str(unit.file), "--", *unit.flags, *quiet],
        cwd=unit.directory,
        capture_output=True,
        text=True,
    )
    if result.returncode != 0:
        print(f"clang-tidy: {name}\n{result.stdout or result.stderr}", flush=True)
        return False
    stamp.touch()
    return True


def is_unit(file: Path) -> bool:
    """Other headers are checked through the files that include them. Clang can't parse recent CUDA."""
    if file.is_relative_to(REPOSITORY / "runtime") and file.suffix == ".hpp":
        return "<<<" not in (text := file.read_text()) and "__global__" not in text
    return file.suffix in (".c", ".cpp")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--onnxruntime", type=Path, required=True)
    parser.add_argument("--openvino", type=Path, required=True)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("files", type=Path, nargs="+")
    arguments = parser.parse_args()

    build = arguments.build.resolve()
    built = built_units(build)
    files = [file.resolve() for file in arguments.files if is_unit(file.resolve())]
    includes = [
        arguments.onnxruntime / "include" / part for part in ("onnxruntime/core/session", "onnxruntime", "")
    ]
    includes.append(arguments.openvino / "include")
    if any(file not in built and file.suffix != ".hpp" for file in files):
        includes.append(generate_headers(build))
    if nvcc := shutil.which("nvcc"):
        includes.append(Path(nvcc).resolve().parents[1] / "include")
    every_unit = [built.get(file) or loose_unit(file, includes) for file in files]
    units = {unit.file: unit for unit in every_unit}.values()

    arguments.cache.mkdir(parents=True, exist_ok=True)
    settings = subprocess.check_output(["clang-tidy", "--version"]) + SETTINGS.read_bytes()
    with ThreadPoolExecutor(arguments.jobs) as pool:
        passed = list(pool.map(lambda unit: check(unit, settings, arguments.cache), units))
    print(f"clang-tidy: {sum(passed)} of {len(passed)} units without findings")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
