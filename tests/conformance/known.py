"""The cases in ONNX's node tests that don't pass, and why."""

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
        "logsoftmax_small_log_probability_*_expanded",
        Verdict.WRONG,
        "The graph's Log of a sum that rounds to 1 is 0, in ONNX's reference too. The case expects more.",
    ),
    Known(
        "logsoftmax_small_log_probability_*_expanded_ver18",
        Verdict.WRONG,
        "The same graphs, at opset 18.",
    ),
    Known(
        "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
        Verdict.WRONG,
        "The case counts the overhang of `ceil_mode` as padding. Neither ONNX Runtime nor onnx2cpp does.",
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
