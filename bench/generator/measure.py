"""What one run of a program costs."""

import os
import resource
import subprocess
from dataclasses import dataclass
from pathlib import Path

GENERATOR = os.environ["ONNX2CPP_EXECUTABLE"]


@dataclass(frozen=True)
class Cost:
    seconds: float
    """Of CPU time, which other work on the machine disturbs least."""
    megabytes: float
    status: int
    messages: str


def cost_of(*command: str | Path) -> Cost:
    # A child of this process would inherit its peak memory. One of `time` doesn't.
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(["time", "--quiet", "--format=%M", *command], capture_output=True, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    messages, _, kibibytes = done.stderr.rstrip().rpartition("\n")
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return Cost(seconds, int(kibibytes) * 1024 / 1e6, done.returncode, messages)
