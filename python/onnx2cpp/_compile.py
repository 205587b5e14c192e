"""From `compile`'s arguments to a recipe."""

import io
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from onnx2cpp._cache import Recipe, listing
from onnx2cpp._model import Model
from onnx2cpp._sources import Source, read_declarations, read_source

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def _as_npy(value: "ArrayLike") -> bytes:
    file = io.BytesIO()
    np.save(file, np.asarray(value), allow_pickle=False)
    return file.getvalue()


def _assignments(option: str, values: Mapping[str, object] | None, separator: str = "=") -> Iterator[str]:
    return (f"{option}={name}{separator}{value}" for name, value in sorted((values or {}).items()))


def compile(
    model: Source,
    device: Literal["cpu", "cuda"] = "cpu",
    *,
    shapes: Mapping[str, Sequence[int | str]] | None = None,
    dims: Mapping[str, int] | None = None,
    constants: Mapping[str, "ArrayLike"] | None = None,
    outputs: Sequence[str] = (),
    state: Mapping[str, str] | None = None,
    swappable: bool = False,
    custom_ops: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = (),
    max_sizes: Mapping[str, int] | None = None,
    int16: Mapping[str, int] | None = None,
    nchwc_block: int | None = None,
    demapper: bool | None = None,
    bits: int | None = None,
    input_scale: float | None = None,
    bit_order: Sequence[int] = (),
    flip_bits: Sequence[int] = (),
    precision: Literal["fp32", "fp16"] = "fp32",
    gemm: Literal["auto", "builtin", "library"] = "auto",
    convolution: Literal["auto", "direct"] = "auto",
    isa: str | Sequence[str] = (),
    target: str | Sequence[str] = (),
    sizes: Mapping[str, int] | None = None,
    schedule: str | os.PathLike[str] | None = None,
    dump_after: str | None = None,
    session: Mapping[str, str | int] | None = None,
) -> Model:
    """Compiles a model, given as a path, a ModelProto or its bytes, or loads it from the cache.

    The keywords are the command line's options. `session` holds those of a session, such as
    `{"launch": "resident"}`. Raises Error if the model is refused or the compiler fails.
    """
    if device not in ("cpu", "cuda"):
        raise ValueError(f"the device must be 'cpu' or 'cuda', not {device!r}")
    shape_texts = {name: f"[{','.join(map(str, shape))}]" for name, shape in (shapes or {}).items()}
    scalars = {
        "--nchwc-block": nchwc_block,
        "--bits": bits,
        "--input-scale": input_scale,
        "--bit-order": ",".join(map(str, bit_order)) or None,
        "--flip-bits": ",".join(map(str, flip_bits)) or None,
        "--precision": precision,
        "--gemm": gemm,
        "--convolution": convolution,
    }
    arguments = (
        *_assignments("--shape", shape_texts),
        *(f"--outputs={name}" for name in ([outputs] if isinstance(outputs, str) else outputs)),
        *(f"--state={name}={output}" for name, output in (state or {}).items()),
        *_assignments("--dim", dims),
        *(f"--target={name}" for name in ([target] if isinstance(target, str) else target)),
        *(f"--isa={name}" for name in ([isa] if isinstance(isa, str) else isa)),
        *_assignments("--size", sizes),
        *_assignments("--max", max_sizes),
        *_assignments("--int16", int16, ":"),
        *(f"{option}={value}" for option, value in scalars.items() if value is not None),
        *([] if demapper is None else ["--demapper" if demapper else "--no-demapper"]),
    )
    files = tuple((name, _as_npy(value)) for name, value in sorted((constants or {}).items()))
    source, label = read_source(model)
    session = dict(session or {})
    saved = None if schedule is None else (str(schedule), Path(schedule).read_bytes())
    operators = [custom_ops] if isinstance(custom_ops, str | os.PathLike) else custom_ops
    declarations = tuple(map(read_declarations, operators))
    recipe = Recipe(source, label, device, arguments, files, saved, declarations, swappable)
    if dump_after is not None:
        print(listing(recipe, dump_after), end="")
    return Model(recipe, session)
