"""`demap` without a scale: LLRs for an int8 decoder, from models of any scale and convention."""

import os
import re

import numpy as np
import onnx
import pytest

from tests.gnb import link
from tests.header.driver import Driver, ModelError
from tests.header.networks import Network
from tests.support import program, toolchain


def formula_model(bits, inputs=2, gain=1.0, threshold=1.0, order=None, divides=False):
    """OAI's formula. `gain` may have a value for each bit, and `order` lists the outputs' bits."""
    lines = ["d0, top = Split<axis = 1, num_outputs = 2>(x)"]
    if inputs == 2:
        lines = ["d0 = Identity(x)", f"top = Constant<value_float = {threshold}>()"]
    for depth in range(1, bits // 2):
        lines += [
            f"share{depth} = Constant<value_float = {2.0 ** (1 - depth)}>()",
            f"edge{depth} = Mul(top, share{depth})",
            f"size{depth} = Abs(d{depth - 1})",
            f"d{depth} = Sub(edge{depth}, size{depth})",
        ]
    columns = [f"d{depth}" for depth in range(bits // 2)]
    if divides:
        lines += [f"{column}n = Div({column}, top)" for column in columns]
        columns = [f"{column}n" for column in columns]
    mixing = (np.eye(bits) * gain)[:, order or range(bits)]
    lines += [f"all = Concat<axis = 1>({', '.join(columns)})", "y = MatMul(all, mixing)"]
    constants = f"<float[{bits}, {bits}] mixing = {{{', '.join(map(str, mixing.ravel()))}}}>"
    return program.parse(f"g (float[n, {inputs}] x) => (y) {constants} {{ {' '.join(lines)} }}")


def scaled(path, factor):
    model = onnx.load(path)
    output = model.graph.output[0].name
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(factor), "factor"))
    model.graph.node.append(onnx.helper.make_node("Mul", [output, "factor"], ["scaled"]))
    model.graph.output[0].name = "scaled"
    return model


FORMULAS = {
    "qpsk": (2, formula_model(2, 4, 7.0)),
    "qam16_of_4": (4, formula_model(4, 4, 0.01)),
    "qam16_of_4_divided": (4, formula_model(4, 4, 300.0, divides=True)),
    "qam64": (6, formula_model(6, 2, 1000.0)),
    "qam256": (8, formula_model(8, 2, 0.001)),
}
DISAGREEING = {
    "negated": (4, formula_model(4, gain=-1.0), "--flip-bits 0,1,2,3"),
    "amplitudes": (4, formula_model(4, 4, gain=[1, 1, -1, -1]), "--flip-bits 2,3"),
    "by_axis": (6, formula_model(6, order=[0, 2, 4, 1, 3, 5]), "--bit-order 0,3,1,4,2,5"),
    "unit_energy": (4, formula_model(4, threshold=2 / 10**0.5), "--input-scale 0.632456"),
    "everything": (
        4,
        formula_model(4, gain=[-1, 1, 1, 1], threshold=5.0, order=[3, 2, 1, 0]),
        r"--input-scale (5|4\.99\d*|5\.00\d*) --bit-order 3,2,1,0 --flip-bits 0",
    ),
}
FACTORS = {"a_tenth": 0.1, "once": 1, "tenfold": 10}


def cure_for(path, bits):
    refusal = program.refusal(path, "-o", path.with_suffix(".hxx"), "--oai-demapper", "--bits", bits)
    return re.search(r"It agrees with (.*)", " ".join(refusal.split()))[1]


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weighting")
    trained = toolchain.EXAMPLE_MODEL
    if os.environ.get("ONNX2CPP_TEST_MODELS"):
        trained = toolchain.public_model("demapper")
    models = {name: model for name, (_, model, *_) in (FORMULAS | DISAGREEING).items()}
    models |= {name: scaled(trained, factor) for name, factor in FACTORS.items()}
    models["other"] = Network.random([2, 4, 4]).model()
    for name, model in models.items():
        path = program.save(model, folder / f"{name}.onnx")
        options = cure_for(path, DISAGREEING[name][0]).split() if name in DISAGREEING else []
        program.run(path, "-o", path.with_suffix(".hxx"), "--backend", "cpu", *options)
    return Driver(folder, [folder / f"{name}.hxx" for name in models], "g++", ["-O0"])


def check_information(driver, name, bits, count):
    for snr_db, fades in ((9, False), (8, True), (16, True)):
        sent = link.transmit(bits, snr_db + 3 * (bits - 4), fades, count)
        llrs = driver.demap(name, sent.symbols, sent.magnitudes, bits, 0)
        assert abs(llrs).max() <= 127
        assert link.information(sent, llrs) > link.information(sent, link.formula(sent)) - 0.012


@pytest.mark.parametrize("name", FACTORS)
def test_a_trained_model_of_any_scale_keeps_the_information_of_the_formula(driver, name):
    check_information(driver, name, 4, 20000)


@pytest.mark.parametrize("name", FORMULAS | DISAGREEING)
def test_the_formula_comes_out_at_24_next_to_a_boundary(driver, name):
    bits = (FORMULAS | DISAGREEING)[name][0]
    check_information(driver, name, bits, 5000)
    sent = link.transmit(bits, 20, True, 500)
    nearest = 160 / 2 ** (bits // 2 - 1)
    wanted = np.clip(link.formula(sent) * (24 / nearest), -127, 127)
    if bits > 2:
        wanted[sent.magnitudes[:, 0] == 0] = 0
    # OAI's formula rounds its thresholds.
    got = driver.demap(name, sent.symbols, sent.magnitudes, bits, 0)
    np.testing.assert_allclose(got, wanted, atol=0.6 + 24 / nearest)


@pytest.mark.parametrize("name", DISAGREEING)
def test_a_plugin_that_disagrees_is_refused_with_its_cure(tmp_path, name):
    bits, model, cure = DISAGREEING[name]
    assert re.fullmatch(cure, cure_for(program.save(model, tmp_path / "m.onnx"), bits))


def test_another_model_needs_a_scale(driver):
    sent = link.transmit(4, 9, False, 3)
    with pytest.raises(ModelError, match="Pass a scale"):
        driver.demap("other", sent.symbols, sent.magnitudes, 4, 0)
    assert driver.demap("other", sent.symbols, sent.magnitudes, 4, 256).any()


@pytest.mark.parametrize(
    "options", [["--bit-order", "0,1,1,2"], ["--bit-order", "0,1,2,4"], ["--flip-bits", "4"]]
)
def test_bits_that_are_not_there_are_refused(options):
    assert options[0] in program.refusal("inspect", toolchain.EXAMPLE_MODEL, *options)
