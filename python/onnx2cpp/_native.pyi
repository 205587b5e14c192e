from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

class Error(RuntimeError): ...

_Port = tuple[np.dtype[Any], Sequence[int]]

class Sessions:
    def __init__(self, path: str, name: str, device: int, options: str, seed: int, /) -> None: ...
    def describe(self) -> str: ...
    def set_ports(
        self,
        inputs: Sequence[_Port],
        optional_inputs: set[int],
        outputs: Sequence[_Port],
        dims: int,
        counts: int,
        /,
    ) -> None: ...
    def try_run(self, arrays: tuple[object, ...], /) -> list[NDArray[Any]] | None: ...
    def output_shape(self, output: int, dims: Sequence[int], /) -> list[int]: ...
    def run_on_device(
        self, dims: Sequence[int], inputs: Sequence[int], outputs: Sequence[int], wait: Callable[[], None], /
    ) -> None: ...
    def demap(
        self,
        count: int,
        symbols: NDArray[np.int16],
        magnitudes: NDArray[np.int16],
        llrs: NDArray[np.int16],
        scale: float,
        /,
    ) -> None: ...

class DeviceTensor:
    def __init__(self, capsule: object, /) -> None: ...
    @property
    def address(self) -> int: ...
    @property
    def type(self) -> tuple[int, int]: ...
    @property
    def shape(self) -> list[int]: ...
    @property
    def is_dense(self) -> bool: ...
