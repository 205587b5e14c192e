"""Each public model, unedited and with no option, against ONNX Runtime."""

import pytest

from tests.conformance.judge import Result, Verdict
from tests.conformance.runners import Toolchain, run_compiled
from tests.differential.public_models import PLANS, make_case, models_folder
from tests.support.toolchain import NEEDS_GPU

pytestmark = pytest.mark.skipif(not models_folder(), reason="ONNX2CPP_TEST_MODELS is not set")


@pytest.fixture(scope="module", params=["cpu", pytest.param("gpu", marks=NEEDS_GPU)])
def results(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    cases = [make_case(models_folder() / name, folder / name) for name in PLANS]
    toolchain = Toolchain.cpu("-O2 -march=native") if request.param == "cpu" else Toolchain.gpu()
    return run_compiled(cases, folder / "bundle", toolchain)


@pytest.mark.parametrize("name", PLANS)
def test_matches(results, name):
    assert results[name] == Result(Verdict.PASSED)
