"""Compiles the harness and the libraries that it loads, each only when its sources or flags have changed."""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from bench.cpu.measure import ONLY_AVX2

SOURCES = Path(__file__).resolve().parent
REPOSITORY = SOURCES.parents[1]
TARGETS = {
    "native": ["-march=native"],
    "avx512": ["-march=x86-64-v4"],
    "avx2": ["-march=x86-64-v3"],
    "baseline": [],
}
SHARED = ["-shared", "-fPIC"]


def default_targets() -> list[str]:
    return ["native", "avx2"] if "avx512f" in Path("/proc/cpuinfo").read_text() else ["native"]


class Programs:
    """Methods return paths relative to `folder`, so that the folder can be moved to another machine."""

    def __init__(self, folder: Path, targets: list[str], generator_options: str) -> None:
        self.folder = folder
        self.targets = targets
        self.generator_options = shlex.split(generator_options)
        self.compiler = shlex.split(os.environ.get("CXX", "c++"))
        (folder / "lib").mkdir(parents=True, exist_ok=True)

    def build_harness(self) -> None:
        root = Path(os.environ["ONNXRUNTIME_ROOT"])
        # conda-forge's build needs the C++ runtime that it came with.
        for name in ("libonnxruntime.so.1", "libstdc++.so.6", "libgcc_s.so.1"):
            if (root / "lib" / name).exists() and not (self.folder / "lib" / name).exists():
                shutil.copy(root / "lib" / name, self.folder / "lib")
        counter = REPOSITORY / "tests/support/allocations.c"
        self._compile("allocations.o", ["-O2", "-c", "-xc", str(counter)], [counter], ["cc"])
        flags = [
            "-O1",
            str(SOURCES / "harness.cpp"),
            "allocations.o",
            "-l:libonnxruntime.so.1",
            "-ldl",
            "-Llib",
        ]
        flags += [
            f"-isystem{root}/include/{part}" for part in ("", "onnxruntime", "onnxruntime/core/session")
        ]
        flags += ["-Wl,-rpath,$ORIGIN/lib", "-Wl,--allow-shlib-undefined"]
        self._compile("harness", flags, [SOURCES / "harness.cpp", SOURCES / "timing.hpp", counter])
        # Models are built side by side, and share these.
        self.openvino()
        self.blas()
        for target in self.targets:
            self.peak(target)

    def openvino(self) -> str:
        root = Path(os.environ["OPENVINO_ROOT"])
        wanted = ("libopenvino.so", "libopenvino_intel_cpu", "libopenvino_onnx", "libtbb", "libhwloc")
        for library in (root / "libs").iterdir():
            if library.name.startswith(wanted) and not (self.folder / "lib" / library.name).exists():
                shutil.copy(library, self.folder / "lib")
        source = SOURCES / "openvino.cpp"
        flags = ["-O1", *SHARED, f"-isystem{root}/include", str(source), "-Wl,-rpath,$ORIGIN"]
        flags.append(f"-l:{next((root / 'libs').glob('libopenvino.so*')).name}")
        return self._compile("lib/openvino.so", [*flags, "-Llib"], [source])

    def generate(self, name: str) -> None:
        model, header = self.folder / name / "model.onnx", self.folder / name / "model.hxx"
        command = [
            os.environ["ONNX2CPP_EXECUTABLE"],
            str(model),
            "-o",
            str(header),
            "--backend",
            "cpu",
            "--quiet",
        ]
        subprocess.run(command + self.generator_options, check=True)

    def model(self, name: str, target: str) -> str:
        source = SOURCES / "model.cpp"
        flags = ["-O2", *TARGETS[target], *SHARED, "-fvisibility=hidden", f"-I{name}", str(source)]
        flags += ["-lopenblas"] if "library" in " ".join(self.generator_options) else []
        flags += shlex.split(os.environ.get("CXXFLAGS", ""))
        output = f"{name}/{target}.so"
        return self._compile(output, flags, [source, self.folder / name / "model.hxx"])

    def peak(self, target: str) -> str:
        source = SOURCES / "peak.cpp"
        flags = ["-O2", "-ffp-contract=fast", *TARGETS[target], *SHARED, str(source)]
        return self._compile(f"lib/peak-{target}.so", flags, [source])

    def hide_wider_sets(self) -> None:
        """Its constructor must run before those of the peers."""
        source = SOURCES / "only_avx2.c"
        self._compile(ONLY_AVX2, ["-O1", *SHARED, "-Wl,-z,initfirst", str(source)], [source], ["cc"])

    def blas(self) -> str:
        source = SOURCES / "blas.cpp"
        flags = ["-O3", *TARGETS[self.targets[0]], *SHARED, str(source), "-lopenblas"]
        return self._compile("lib/blas.so", flags, [source])

    def _compile(
        self, output: str, flags: list[str], sources: list[Path], compiler: Sequence[str] = ()
    ) -> str:
        command = [*(compiler or [*self.compiler, "-std=c++17"]), f"-I{REPOSITORY}", *flags, "-o", output]
        contents = b"".join(source.read_bytes() for source in [*sources, SOURCES / "libraries.hpp"])
        key = hashlib.sha256(repr(command).encode() + contents).hexdigest()
        stamp = self.folder / f"{output}.key"
        if not ((self.folder / output).exists() and stamp.exists() and stamp.read_text() == key):
            start = time.monotonic()
            subprocess.run(command, cwd=self.folder, check=True)
            stamp.write_text(key)
            print(f"compiled {output} in {time.monotonic() - start:.1f} s", file=sys.stderr)
        return output
