"""The `onnx2cpp` command."""

import os
import signal
import sys

from onnx2cpp._cache import GENERATOR


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(GENERATOR, ["onnx2cpp", *sys.argv[1:]])


if __name__ == "__main__":
    main()
