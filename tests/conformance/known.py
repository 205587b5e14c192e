"""The cases in ONNX's suites that don't pass, and why."""

from dataclasses import dataclass
from fnmatch import fnmatch

from tests.conformance.judge import Result, Verdict


@dataclass(frozen=True)
class Known:
    pattern: str
    verdict: Verdict
    reason: str
    compiled_only: bool = False


KNOWN = [
    Known(
        "dft_inverse*",
        Verdict.WRONG,
        "A rounding difference. Where the exact value is 0, onnx2cpp gives 0 and the case expects 1.9e-7.",
    ),
    Known(
        "qlinearmatmul_?D_int8_*",
        Verdict.WRONG,
        "The expected values wrap around. The specification saturates, and so do onnx2cpp and ONNX Runtime.",
    ),
]


def explanation(name: str, verdict: Verdict) -> Known | None:
    return next((known for known in KNOWN if fnmatch(name, known.pattern) and verdict == known.verdict), None)


def unexplained(results: dict[str, Result]) -> dict[str, Result]:
    return {
        name: result
        for name, result in results.items()
        if not result.passed and not explanation(name, result.verdict)
    }
