"""Subnormal numbers count as zero where a processor would stall on them, unless that could show."""

import numpy as np
import pytest

from tests.support import program
from tests.support.toolchain import STRICT, require_tools, require_x86, shell

PRODUCT = (
    "g (float[1, 8] x, float[8, 8] w) => (y) <float eps = {1e-6}, float zero = {0}> { p = MatMul(x, w) %s }"
)
SUM = np.float32(8 * 2.0**-140)
# By name: the model's last nodes, and the first output on a processor that stalls and on one that doesn't.
CASES = {
    "plain": ("y = LeakyRelu(p)", 0, SUM),
    "guarded": ("q = Add(p, eps) r = Sqrt(q) y = Div(p, r)", 0, SUM / np.sqrt(np.float32(1e-6))),
    "logarithm": ("t = Transpose(p) q = MatMul(w, t) y = Log(q)", np.log(8 * SUM), np.log(8 * SUM)),
    "quotient": ("y = Div(p, p)", 1, 1),
    "comparison": ("q = Greater(p, zero) y = Cast<to = 1>(q)", 1, 1),
}
CALLER = """
template <class Session>
void call() {
  float x[8], w[64], y[8];
  for (float& value : x) value = 0x1p-140F;
  for (float& value : w) value = 1;
  const unsigned mode = _mm_getcsr() & ~63U;
  Session().run(x, w, y);
  std::printf("%.9g\\n", (_mm_getcsr() & ~63U) == mode ? y[0] : -1);
}
"""


@pytest.fixture(scope="module")
def caller(tmp_path_factory):
    require_x86()
    require_tools("qemu-x86_64")
    folder = tmp_path_factory.mktemp("subnormals")
    for name, (nodes, _, _) in CASES.items():
        model = program.save(PRODUCT % nodes, folder / f"{name}.onnx")
        program.run(model, "-o", folder / f"{name}.hxx", "--backend", "cpu")
    includes = (
        "".join(f'#include "{name}.hxx"\n' for name in CASES) + "#include <xmmintrin.h>\n#include <cstdio>\n"
    )
    calls = "".join(f"call<{name}::Session>();" for name in CASES)
    (folder / "main.cpp").write_text(f"{includes}{CALLER}int main() {{ {calls} }}")
    shell("g++", "-std=c++17", "-O2", *STRICT, "main.cpp", cwd=folder)
    return folder / "a.out"


@pytest.mark.parametrize(("processor", "column"), [("Nehalem", 1), ("Opteron_G3", 2)])
def test_results_and_the_callers_mode(caller, processor, column):
    printed = shell("qemu-x86_64", "-cpu", processor, caller).stdout.split()
    np.testing.assert_allclose(np.float64(printed), [case[column] for case in CASES.values()], rtol=1e-5)
