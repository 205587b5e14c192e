"""The receiver plugin, built by CMake against a stand-in for OAI's tree, and called by the gNB's stand-in."""

import dataclasses
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from onnx import numpy_helper

from tests.differential.harness import onnxruntime_session
from tests.gnb.project import build_plugin
from tests.gnb.slots import Gnb, Slot, read_metrics, wait_until
from tests.support import program, toolchain
from tests.support.toolchain import ALLOCATION_COUNTER, ARM_COMPILER, ARM_EMULATOR, REPOSITORY, STRICT, shell

HERE = Path(__file__).parent
# Two layers and two antennas. Each LLR depends on its sample, its pilots, and the pilots' places.
TOY = """g (float[1, {carriers}, 6, 2, 2] rx_slot, float[1, {pilots}, 2, 2, 2] h_hat,
           float[1, 2] active_dmrs_ports, int32[2, 2] dmrs_ofdm_pos, int32[2, 6] dmrs_subcarrier_pos)
  => (float[1, 4, 2, N, 6] llrs, float[] unused)
  <int64[5] by_pair = {{2, -1, 1, 2, 4}}, int64[4] by_carrier = {{-1, 2, 6, 4}},
   int64[5] five = {{1, 4, 2, -1, 6}}> {{
  pilots = Reshape(h_hat, by_pair)
  places = Cast<to = 1>(dmrs_ofdm_pos)
  channel = Einsum<equation = "dpolc,ld->polc">(pilots, places)
  samples = Reshape(rx_slot, by_carrier)
  mixed = Einsum<equation = "pesc,polc,cb->blpes">(samples, channel, weights)
  flat = Reshape(mixed, five)
  active = ReduceMean(active_dmrs_ports)
  llrs = Mul(flat, active)
  unused = Det(places)
}}"""
TOY_SLOT = Slot(antennas=2, layers=2, ports=3, first_symbol=3, symbols=6, dmrs=(4, 7))


def toy_model(seed=0, blocks=None):
    model = program.parse(
        TOY.format(carriers=12 * blocks if blocks else "C", pilots=12 * blocks if blocks else "D")
    )
    weights = np.float32(np.random.default_rng(seed).normal(size=(4, 4)))
    model.graph.initializer.append(numpy_helper.from_array(weights, "weights"))
    return model


def toy_slot(**changes):
    return dataclasses.replace(TOY_SLOT, **changes)


def peer(model):
    return onnxruntime_session(model if isinstance(model, Path) else model.SerializeToString())


def build(folder, model, arguments="", flags="-O1 -march=native", toolchain_file=None):
    if not isinstance(model, Path):
        model = program.save(model, folder / "model.onnx")
    oai = HERE / "stand_in_oai"
    command = f'onnx2cpp_add_oai_receiver(aot MODEL "{model}" OAI_SOURCE_DIR "{oai}" {arguments})'
    return build_plugin(folder, command, flags, toolchain_file) / "libreceiver_aot.so"


def build_standin(folder, *flags, compiler="gcc"):
    sources = [HERE / "receiver_standin.c", ALLOCATION_COUNTER]
    flags = ("-std=gnu11", "-O1", *STRICT, *flags, f"-I{REPOSITORY}")
    shell(compiler, *flags, *sources, "-o", folder / "standin")
    return folder / "standin"


@pytest.fixture(scope="module")
def standin(tmp_path_factory):
    return build_standin(tmp_path_factory.mktemp("standin"))


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    return build(tmp_path_factory.mktemp("toy"), toy_model(), "SWAPPABLE OPTIONS --first-symbol 3")


def check(gnb, slot, session, **options):
    expected = slot.expected(session, **options)
    assert expected.std() > 1
    np.testing.assert_allclose(gnb.llrs(slot), expected, rtol=0, atol=0.52, err_msg=str(slot))


def test_the_kits_model_equals_onnx_runtime(standin, tmp_path):
    model = toolchain.public_model("receiver")
    plugin, session = build(tmp_path, model), peer(model)
    with Gnb(standin, plugin, tmp_path) as gnb:
        for slot in (
            Slot(1),
            Slot(7, dmrs=(0, 5, 10), empty_groups=2),
            Slot(24, level=9),
            Slot(273, fft_size=4096),
        ):
            check(gnb, slot, session)
    assert len(re.findall(r"PRBs took \d+ us, and a slot lasts 500", gnb.messages)) == 1
    names = {f"receiver_{name}" for name in ("init", "init_thread", "shutdown", "compute_llr")}
    assert toolchain.exported_names(plugin) == names
    assert toolchain.needed_libraries(plugin) <= toolchain.RUNTIME_LIBRARIES


def test_aerials_model_equals_onnx_runtime(standin, tmp_path):
    model = toolchain.public_model("../families/aerial_nrx").resolve()
    if not model.exists():
        pytest.skip("the families of models are not beside the public ones")
    with Gnb(standin, build(tmp_path, model), tmp_path) as gnb:
        for blocks, groups in ((2, 1), (24, 2)):
            check(gnb, Slot(blocks, 4, bits=2, symbols=12, dmrs=(0, 5, 10), empty_groups=groups), peer(model))


def test_layers_antennas_and_a_late_start(standin, toy, tmp_path):
    with Gnb(standin, toy, tmp_path, RECEIVER_SCALE=3.5) as gnb:
        for changes in ({}, {"blocks": 1}, {"first_block": 12}, {"dmrs": (3, 8), "empty_groups": 2}):
            check(gnb, toy_slot(**changes), peer(toy_model()), scale=3.5)
    assert "Det" not in next(toy.parent.glob("*/receiver_aot.hxx")).read_text()


def check_every_size(gnb):
    """Shuffled, so that a call finds in the plugin's memory what both larger and smaller ones have left."""
    session = peer(toy_model())
    for blocks in np.random.default_rng(0).permutation(range(1, 274)).tolist():
        check(gnb, toy_slot(blocks=blocks, fft_size=4096), session)


def test_one_plugin_serves_every_size_and_writes_nothing_beyond(standin, toy, tmp_path):
    with Gnb(standin, toy, tmp_path) as gnb:
        check_every_size(gnb)
    assert " 273 calls, 0 on the GPU, 0 fallbacks" in gnb.messages


def test_it_equals_onnx_runtime_on_arm(tmp_path):
    c_compiler = ARM_COMPILER.replace("g++", "gcc")
    toolchain.require_tools(ARM_COMPILER, c_compiler, ARM_EMULATOR[0])
    model, toolchain_file = toy_model(), REPOSITORY / "cmake/aarch64-toolchain.cmake"
    plugin = build(tmp_path, model, "OPTIONS --first-symbol 3", "-O2 -march=armv8-a", toolchain_file)
    standin, session = build_standin(tmp_path, compiler=c_compiler), peer(model)
    # At this scale many LLRs saturate.
    with Gnb(standin, plugin, tmp_path, ARM_EMULATOR, RECEIVER_SCALE=32) as gnb:
        for slot in (
            toy_slot(blocks=1),
            toy_slot(blocks=273, fft_size=4096),
            toy_slot(blocks=7, dmrs=(3, 8), empty_groups=2),
        ):
            check(gnb, slot, session, scale=32)


def test_a_model_of_a_fixed_size_takes_tiles(standin, tmp_path):
    model = toy_model(blocks=4)
    with Gnb(standin, build(tmp_path, model, "OPTIONS --first-symbol 3"), tmp_path) as gnb:
        for blocks in (4, 8, 11):
            check(gnb, toy_slot(blocks=blocks), peer(model), tile=4)
        assert gnb.llrs(toy_slot(blocks=3)) is None
    assert "(size 1)" in gnb.messages


def test_what_the_model_does_not_serve_is_left_and_counted(standin, toy, tmp_path):
    misfits = {
        "modulation": [{"bits": 2}, {"bits": 6}, {"bits": 200}],
        "antennas": [{"antennas": 1}, {"antennas": 4}],
        "layers": [{"layers": 1, "ports": 1}],
        "symbols": [{"symbols": 7}, {"first_symbol": 4}],
        "dmrs": [{"dmrs": (4,)}, {"dmrs": (3, 5, 7)}, {"dmrs_type": 1}, {"ports": 5}],
        "precoding": [{"is_precoded": True}],
        "size": [{"blocks": 0}, {"blocks": 276, "fft_size": 4096}],
        "silence": [{"level": 0}],
    }
    with Gnb(standin, toy, tmp_path, METRICS_DIR=tmp_path) as gnb:
        for changes in sum(misfits.values(), []):
            assert gnb.llrs(toy_slot(**changes)) is None
        llrs = gnb.llrs(TOY_SLOT)
        wait_until(lambda: read_metrics(tmp_path / "receiver.prom")["calls_total cpu"] == 1)
        metrics = read_metrics(tmp_path / "receiver.prom")
    assert {reason: metrics[f"fallbacks_total {reason}"] for reason in misfits} == {
        reason: len(cases) for reason, cases in misfits.items()
    }
    assert metrics["llrs_total"] == llrs.size and 0 < metrics["latency_seconds 0.5"] < 10
    assert 0 < metrics["saturated_llr_ratio"] == pytest.approx((abs(llrs) == 127).mean())
    assert "17 calls, 0 on the GPU, 16 fallbacks to the built-in receiver (modulation 3, " in gnb.messages


@pytest.mark.parametrize(
    ("deadline", "sizes"), [(0.001, "no size within the deadline"), (1e8, "1 to 275 PRBs")]
)
def test_a_deadline_decides_the_sizes(standin, toy, tmp_path, deadline, sizes):
    with Gnb(standin, toy, tmp_path, DEADLINE_US=deadline) as gnb:
        assert (gnb.llrs(TOY_SLOT) is None) == (deadline < 1)
    assert sizes in gnb.messages and ("(deadline 1)" in gnb.messages) == (deadline < 1)


@pytest.mark.parametrize(
    ("setting", "value", "cause"),
    [
        ("DEADLINE_US", "500us", "ONNX2CPP_DEADLINE_US='500us' is not a positive number"),
        ("METRICS_DIR", "/no/such/folder", "'/no/such/folder': No such file"),
        ("WEIGHTS_DIR", "/", "receiver_aot.weights': No such file"),
    ],
)
def test_a_bad_setting_is_named_and_init_fails(standin, toy, setting, value, cause):
    assert cause in shell(standin, toy, environment={f"ONNX2CPP_{setting}": value}, status=1).stderr


def swap_during_calls(standin, plugin, folder, launcher=()):
    """A new file, a bad one, and the old one again."""
    live, old, new = (
        folder / "receiver_aot.weights",
        plugin.with_name("receiver_aot.weights"),
        folder / "new.weights",
    )
    shutil.copy(old, live)
    options = ["--oai-receiver", "--swappable", "--first-symbol", 3, "--weights", new]
    program.run(program.save(toy_model(1), folder / "new.onnx"), "-o", folder / "unused.hxx", *options)

    def weights_in_use():
        return [name for name in read_metrics(folder / "receiver.prom") if name.startswith("weights_info")]

    with Gnb(standin, plugin, folder, launcher, WEIGHTS_DIR=folder, METRICS_DIR=folder) as gnb:
        check(gnb, TOY_SLOT, peer(toy_model(0)))
        first = weights_in_use()
        gnb.ask("start", TOY_SLOT)
        wait_until(lambda: read_metrics(folder / "receiver.prom")["calls_total cpu"] > 100)
        shutil.copy(new, live)
        wait_until(lambda: weights_in_use() != first)
        live.write_bytes(old.read_bytes()[:-1])
        wait_until(lambda: "it is cut off" in gnb.messages)
        wait_until(lambda: read_metrics(folder / "receiver.prom")["refused_weights_total receiver_aot"] > 0)
        assert gnb.ask("stop")[1:4] == [
            "0",
            "0",
            "8",
        ]  # Unserved calls, allocations, and a change for each thread.
        check(gnb, TOY_SLOT, peer(toy_model(1)))
        shutil.copy2(old, live)
        wait_until(lambda: weights_in_use() == first)
        check(gnb, TOY_SLOT, peer(toy_model(0)))


def test_new_weights_while_eight_threads_call(standin, toy, tmp_path):
    swap_during_calls(standin, toy, tmp_path)


def test_thread_sanitizer_finds_nothing(tmp_path):
    plugin = build(
        tmp_path, toy_model(), "SWAPPABLE OPTIONS --first-symbol 3", "-O1 -march=native -fsanitize=thread"
    )
    launcher = toolchain.thread_sanitizer_launcher()
    swap_during_calls(build_standin(tmp_path, "-fsanitize=thread"), plugin, tmp_path, launcher)


def test_a_cuda_build_serves_from_the_gpu_or_says_why_not(standin, tmp_path):
    toolchain.require_tools("nvcc")
    with Gnb(
        standin, build(tmp_path, toy_model(), "CUDA SWAPPABLE OPTIONS --first-symbol 3"), tmp_path
    ) as gnb:
        check(gnb, TOY_SLOT, peer(toy_model()))
        if toolchain.has_gpu():
            check_every_size(gnb)
    assert (", 274 on the GPU" if toolchain.has_gpu() else "because the GPU can't be used") in gnb.messages


@pytest.mark.parametrize(
    ("old", "new", "options", "cause"),
    [
        ("h_hat", "pilot_estimates", [], "no input 'h_hat'"),
        ("C, 6, 2, 2", "C, S, 2, 2", [], "the symbols of 'rx_slot', axis 2, are free"),
        (
            "D, 2, 2, 2",
            "D, 2, 4, 2",
            [],
            "'h_hat' is [1, D, 2, 4, 2], but the other inputs make it [1, ?, 2, 2, 2]",
        ),
        ("g (", "g (float noise, ", [], "no value for the input 'noise'"),
        ("[1, 4, 2, N, 6]", "[1, B, 2, N, 6]", [], "add --bits"),
        ("", "", ["--first-symbol", 9], "6 symbols can't start at 9"),
    ],
)
def test_a_model_that_is_no_receiver_is_refused(old, new, options, cause, tmp_path):
    model = program.save(TOY.format(carriers="C", pilots="D").replace(old, new), tmp_path / "model.onnx")
    assert cause in program.refusal(model, "-o", tmp_path / "net.hxx", "--oai-receiver", *options)
