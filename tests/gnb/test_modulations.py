"""One demapper plugin with a model for each modulation, as CMake builds it."""

import ctypes
import shutil

import numpy as np
import onnx
import pytest

from tests.gnb import link
from tests.gnb.project import build_plugin
from tests.gnb.slots import read_metrics, wait_until
from tests.support import program, toolchain
from tests.support.toolchain import EXAMPLE_MODEL


def qpsk_model(gain):
    """It levels off, as a network does beyond what it was trained on."""
    return program.parse(
        f"g (float[N, 2] x) => (float[N, 2] y) <float w = {{{gain}}}> {{ z = Mul(x, w) y = Tanh(z) }}"
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("modulations")
    program.save(qpsk_model(0.3), folder / "2.onnx")
    program.save(link.formula_model(6), folder / "6.onnx")
    flipped = link.formula_model(8)
    flipped.graph.node[-1].output[0] = "right"
    flipped.graph.node.append(onnx.helper.make_node("Neg", ["right"], ["llrs"]))
    program.save(flipped, folder / "8.onnx")
    command = f"""onnx2cpp_add_oai_demapper(aot QPSK 2.onnx QAM16 "{EXAMPLE_MODEL}" QAM64 6.onnx QAM256 8.onnx
                                            SWAPPABLE QAM256_OPTIONS --flip-bits 0,1,2,3,4,5,6,7)"""
    return build_plugin(folder, command)


@pytest.fixture(scope="module")
def plugin(folder):
    library = ctypes.CDLL(folder / "libdemapper_aot.so")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ONNX2CPP_METRICS_DIR", str(folder))
        assert library.demapper_init() == 0
    return library


def llrs_of(plugin, sent):
    llrs = np.zeros(sent.bits.shape, np.int16)
    pointers = [
        array.ctypes for array in (sent.symbols, sent.magnitudes, sent.magnitudes, sent.magnitudes, llrs)
    ]
    assert plugin.demapper_compute_llr(*pointers, len(llrs), 0, llrs.shape[1]) == 1
    return llrs


@pytest.mark.parametrize("fades", [False, True])
@pytest.mark.parametrize(("bits", "snr_db"), [(2, 2), (4, 9), (6, 15), (8, 21)])
def test_each_modulation_carries_the_information_of_the_formula(plugin, bits, snr_db, fades):
    sent = link.transmit(bits, snr_db, fades)
    formula = link.formula(sent) // (8 if bits == 2 else 1)  # OAI's QPSK is the symbol, shifted.
    assert link.information(sent, llrs_of(plugin, sent)) > link.information(sent, formula) - 0.012


def test_qpsk_needs_no_gain_control(plugin):
    sent = link.transmit(2, 5, False, 1000)
    sent.symbols //= 4
    weak = llrs_of(plugin, sent)
    sent.symbols *= 4
    np.testing.assert_allclose(llrs_of(plugin, sent), 4 * weak, atol=2.5)


def test_it_exports_only_the_entry_points(folder):
    assert len(toolchain.exported_names(folder / "libdemapper_aot.so")) == 4


def test_one_modulation_is_retrained_and_a_useless_model_is_ignored(plugin, folder, tmp_path):
    live, sent = folder / "demapper_aot_qpsk.weights", link.transmit(2, 5, False, 1000)
    old, before = shutil.copy(live, tmp_path), llrs_of(plugin, sent)

    def retrain(gain):
        model = program.save(qpsk_model(gain), tmp_path / "model.onnx")
        program.run(
            model,
            "-o",
            tmp_path / "unused.hxx",
            "--oai-demapper",
            "--bits",
            2,
            "--swappable",
            "--weights",
            live,
        )

    retrain(0)
    wait_until(lambda: read_metrics(folder / "demapper.prom")["refused_weights_total demapper_aot_qpsk"] == 1)
    np.testing.assert_array_equal(llrs_of(plugin, sent), before)
    retrain(3)
    wait_until(lambda: (llrs_of(plugin, sent) != before).any())
    shutil.copy(old, live)
    wait_until(lambda: (llrs_of(plugin, sent) == before).all())
