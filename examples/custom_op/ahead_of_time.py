"""Compiles a Triton kernel to the files that --custom-ops reads. It needs no GPU."""

import json
from pathlib import Path
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


def compile_kernel(
    kernel: Any, signature: list[str], constants: dict[str, int], architecture: int, stem: Path
) -> None:
    """Writes STEM.cubin, STEM.ptx and STEM.json. The signature has a type for each argument that isn't a
    constant, such as "*fp32:16" or "i32", and those arguments come first."""
    types = {name: entry.partition(":")[0] for name, entry in zip(kernel.arg_names, signature)}
    hints = {
        (position,): [["tt.divisibility", 16]]
        for position, entry in enumerate(signature)
        if entry.endswith(":16")
    }
    source = ASTSource(kernel, types | dict.fromkeys(constants, "constexpr"), constants, hints)
    compiled = triton.compile(source, target=GPUTarget("cuda", architecture, 32))
    stem.with_suffix(".cubin").write_bytes(compiled.asm["cubin"])
    stem.with_suffix(".ptx").write_text(compiled.asm["ptx"])
    metadata = compiled.metadata._asdict() | {"compiled_signature": signature}
    stem.with_suffix(".json").write_text(json.dumps(metadata, default=vars))
