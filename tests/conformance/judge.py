"""Compares what a case gave with what it should have."""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from tests.conformance.cases import Case, Tolerance
from tests.conformance.exchange import Reply


class Verdict(Enum):
    PASSED = "passed"
    PASSED_WITH_CONST = "passed with --const"
    REFUSED = "refused"
    WRONG = "wrong"
    FAULT = "fault"
    """A crash, a hang, an internal error, or a header that doesn't compile."""


@dataclass(frozen=True)
class Result:
    verdict: Verdict
    detail: str = ""

    @property
    def passed(self) -> bool:
        return self.verdict in (Verdict.PASSED, Verdict.PASSED_WITH_CONST)

    def __str__(self) -> str:
        return f"{self.verdict.value}: {self.detail}" if self.detail else self.verdict.value


def mismatches(got: np.ndarray, want: np.ndarray, tolerance: Tolerance) -> np.ndarray:
    if "float" not in want.dtype.name:
        if tolerance.integer_steps == 0:
            return np.asarray(got != want)
        return np.asarray(np.abs(got.astype(np.int64) - want.astype(np.int64)) > tolerance.integer_steps)
    with np.errstate(invalid="ignore", over="ignore"):
        got, want = got.astype(np.float64), want.astype(np.float64)
        largest = np.abs(want[np.isfinite(want)]).max(initial=0)
        absolute = tolerance.absolute + tolerance.of_largest * largest
        wrong = ~np.isclose(got, want, rtol=tolerance.relative, atol=absolute, equal_nan=True)
    if tolerance.signed_zeros:
        wrong |= (want == 0) & (np.signbit(got) != np.signbit(want))
    return np.asarray(wrong)


def _shape_fits(bound: tuple[int, ...], counts: tuple[int, ...], want: tuple[int, ...]) -> bool:
    return len(bound) == len(want) and all(
        extent == most or (extent < most and extent in counts)
        for extent, most in zip(want, bound, strict=True)
    )


def _difference(reply: Reply, wanted: list[np.ndarray], tolerance: Tolerance) -> str | None:
    if len(reply.outputs) != len(wanted):
        return f"{len(reply.outputs)} outputs, not {len(wanted)}"
    if not set(reply.counts) <= {extent for want in wanted for extent in want.shape}:
        return f"the counts {reply.counts} don't fit the shapes {[want.shape for want in wanted]}"
    for position, (output, want) in enumerate(zip(reply.outputs, wanted, strict=True)):
        if not _shape_fits(output.shape, reply.counts, want.shape):
            return f"output {position} has shape {output.shape} and counts {reply.counts}, not {want.shape}"
        got = output.as_array(want)
        wrong = mismatches(got, want, tolerance)
        if wrong.any():
            at = tuple(int(index) for index in np.argwhere(wrong)[0])
            return (
                f"output {position} differs in {wrong.sum()} of {want.size} elements; "
                f"at {list(at)} it is {got[at]!s}, not {want[at]!s}"
            )
    return None


def judge(case: Case, replies: list[Reply], constants: list[str]) -> Result:
    if not case.data_sets:
        raise ValueError(f"{case.folder} holds no data set")
    for number, (reply, data_set) in enumerate(zip(replies, case.data_sets, strict=True)):
        if difference := _difference(reply, data_set.outputs, case.tolerance):
            return Result(Verdict.WRONG, f"in data set {number}, {difference}")
    return Result(Verdict.PASSED_WITH_CONST, ", ".join(constants)) if constants else Result(Verdict.PASSED)
