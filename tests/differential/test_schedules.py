"""Any legal schedule gives the same results. To repeat one: scripts/conformance --schedules 0 ..."""

import pytest

from tests.conformance.runners import Toolchain, failures, run_compiled, run_interpreted
from tests.differential.harness import all_generators, make_cases
from tests.differential.schedules import give_random_schedule
from tests.support.toolchain import NEEDS_GPU

KERNELS = [
    name
    for name in all_generators()
    if name.startswith(("networks.", "cpu_products.", "cpu_blocks.", "gpu_kernels.", "gpu_blocks."))
]


def scheduled_cases(names, seeds, folder):
    cases = make_cases(names, seeds, folder)
    assert sum(give_random_schedule(case, 0, folder / "schedules") for case in cases) > 2 * len(cases)
    return cases


def test_on_the_interpreter(tmp_path):
    cases = scheduled_cases(all_generators(), range(2), tmp_path)
    for device in ("cpu", "cuda"):
        assert not failures(run_interpreted(cases, tmp_path, ["--passes", device]))


@pytest.mark.parametrize(
    "toolchain", [Toolchain.cpu(), pytest.param(Toolchain.gpu(), marks=NEEDS_GPU)], ids=["cpu", "gpu"]
)
def test_compiled(toolchain, tmp_path):
    assert not failures(
        run_compiled(scheduled_cases(KERNELS, range(2), tmp_path), tmp_path / "bundle", toolchain)
    )
