"""--target, --size, --schedule, --dump-after, profile and tune."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from onnx import numpy_helper

from tests.support.program import (
    PROGRAM,
    QUICK_COMPILER,
    inspect,
    package,
    parse,
    public_models,
    refusal,
    run,
    save,
)
from tests.support.toolchain import NEEDS_GPU

PINNED = Path(__file__).parent / "data/version_1.schedule.json"
OPTIMIZED = {"CXXFLAGS": "-O1"}


def network(path, seed=0, prefix="", width=96):
    """A light layer, and a heavy one that can't join it. The pinned schedule is for this graph."""
    model = parse(
        f"""g (float[N, 24] x) => (y) {{
      [{prefix}light] a = MatMul(x, {prefix}first)
      [{prefix}squash] b = Tanh(a)
      [{prefix}mean] m = ReduceMean<axes = [0]>(b)
      [{prefix}centre] c = Sub(b, m)
      [{prefix}heavy] y = MatMul(c, {prefix}second)
    }}""",
        '"" : 17',
    )
    random = np.random.default_rng(seed)
    for name, shape in (("first", (24, width)), ("second", (width, 640))):
        values = random.normal(0, 0.2, shape).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(values, prefix + name))
    return save(model, path)


@pytest.fixture
def model(tmp_path):
    return network(tmp_path / "model.onnx")


def methods(report, device):
    return [
        kernel["method"] for plan in report["plans"] if plan["device"] == device for kernel in plan["kernels"]
    ]


def edited(folder, change):
    schedule = json.loads(PINNED.read_text())
    change(schedule)
    (folder / "edited.json").write_text(json.dumps(schedule))
    return folder / "edited.json"


def test_the_pinned_schedule_is_followed(model, tmp_path):
    report = inspect(model, "--schedule", PINNED)
    assert methods(report, "cpu")[0] == "tiles of 6 rows"
    assert methods(report, "cuda")[0] == "tiles of 2 rows; 128 threads"
    assert report["plans"][0]["target"].startswith("neon")
    assert "no longer" not in run(model, "-o", tmp_path / "m.hxx", "--schedule", PINNED).stderr
    run("verify", model, "--schedule", PINNED)


def test_a_schedule_fits_a_retrained_and_renamed_model(tmp_path):
    retrained = network(tmp_path / "new.onnx", seed=1, prefix="new_")
    assert methods(inspect(retrained, "--schedule", PINNED), "cpu")[0] == "tiles of 6 rows"


def test_decisions_that_no_longer_apply_are_left_out(model, tmp_path):
    def age(schedule):
        first = schedule["decisions"][0]
        schedule["decisions"] += [first | {"knob": "retired"}, first | {"step": "product 9"}]

    done = run("inspect", model, "--schedule", edited(tmp_path, age))
    assert "2 of its 5 decisions no longer apply" in done.stderr
    assert "tiles of 6 rows" in done.stdout


def test_a_schedule_may_be_saved_by_any_editor(model, tmp_path):
    (tmp_path / "s.json").write_bytes(b"\xef\xbb\xbf" + PINNED.read_bytes().replace(b"\n", b"\r\n"))
    assert inspect(model, "--schedule", tmp_path / "s.json") == inspect(model, "--schedule", PINNED)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda schedule: schedule.update(version=2), "newer onnx2cpp"),
        (lambda schedule: schedule.pop("format"), "isn't a schedule"),
        (lambda schedule: schedule.pop("decisions"), "'decisions' is missing"),
        (lambda schedule: schedule.update(targets=["z80"]), "z80"),
        (lambda schedule: schedule["decisions"][0].update(value=0), "decisions[0].value"),
        (lambda schedule: schedule["decisions"][0].update(value="six"), "expected an integer"),
        (lambda schedule: schedule["decisions"][0].update(node=5), "from 0 to 4"),
        (lambda schedule: schedule["decisions"].append(schedule["decisions"][0]), "twice"),
    ],
)
def test_a_damaged_schedule_is_refused(change, cause, model, tmp_path):
    message = refusal(model, "-o", tmp_path / "m.hxx", "--schedule", edited(tmp_path, change))
    assert cause in message
    assert "edited.json" in message
    assert not (tmp_path / "m.hxx").exists()


def test_a_cut_or_missing_schedule_is_refused(model, tmp_path):
    (tmp_path / "cut.json").write_bytes(PINNED.read_bytes()[:200])
    assert "isn't JSON" in refusal("inspect", model, "--schedule", tmp_path / "cut.json")
    assert "absent.json" in refusal("inspect", model, "--schedule", tmp_path / "absent.json")


def test_a_foreign_schedule_is_refused_with_the_command_to_run(model, tmp_path):
    other = network(tmp_path / "other.onnx", width=64)
    assert re.search(
        r"another graph.*\n  onnx2cpp tune \S*other.onnx'? -o ",
        refusal("inspect", other, "--schedule", PINNED),
    )
    assert "--dim N=8" in refusal("inspect", model, "--schedule", PINNED, "--dim", "N=8")
    assert refusal("inspect", model, "--schedule", PINNED, "--precision", "fp16").endswith(
        "--precision fp16\n"
    )


def test_a_schedule_is_an_input(model, tmp_path):
    schedule = shutil.copy(PINNED, tmp_path / "s.json")
    run(model, "-o", tmp_path / "m.hxx", "--schedule", schedule, "--depfile", tmp_path / "m.d")
    assert "s.json" in (tmp_path / "m.d").read_text()
    refusal(model, "-o", schedule, "--schedule", schedule)
    assert schedule.read_bytes() == PINNED.read_bytes()


def test_targets_and_sizes_change_the_schedule_alone(model):
    def gpu(*options):
        return methods(inspect(model, *options), "cuda")[0]

    assert gpu("--size", "N=128").startswith("tiles of 1 row,")
    assert gpu("--size", "N=128", "--target", "orin").startswith("tiles of 8 rows")
    assert gpu("--size", "N=100000").startswith("tiles of 32 rows")
    assert inspect(model, "--size", "N=128")["dimensions"] == ["N"]
    assert inspect(model, "--target", "H100") == inspect(model, "--target", "hopper,avx2") | {
        "schedule": inspect(model, "--target", "H100")["schedule"]
    }
    assert "read, not measured" in run("inspect", model, "--target", "thor").stdout
    assert "orin, thor" in refusal("inspect", model, "--target", "jetson", status=2)
    assert "one CPU and one GPU" in refusal(
        "inspect", model, "--target", "orin", "--target", "thor", status=2
    )
    assert "no free dimension 'M'" in refusal("inspect", model, "--size", "M=1")


def test_dump_after(model):
    assert "matmul" not in run(model, "--dump-after", "lower").stdout
    assert run(model, "--dump-after", "find_matmuls").stdout.count("= matmul") == 2
    headings = re.findall(r"^# run.*, after (\w+)", run(model, "--dump-after", "all").stdout, re.MULTILINE)
    assert headings[0] == "lower"
    assert headings.count("inline_maps") == 1
    assert headings.count("schedule") == 2
    assert "inline_maps" in refusal(model, "--dump-after", "inlining")


def test_python_takes_the_options(model, tmp_path, capsys):
    onnx2cpp = package(tmp_path / "cache")
    x = np.random.default_rng(0).normal(size=(7, 24)).astype(np.float32)
    tuned = onnx2cpp.compile(model, target="avx512", sizes={"N": 7}, schedule=PINNED, dump_after="schedule")
    assert "kernel of" in capsys.readouterr().out
    np.testing.assert_allclose(tuned(x)[0], onnx2cpp.compile(model)(x)[0], atol=1e-5)
    with pytest.raises(onnx2cpp.Error, match=PINNED.name):
        onnx2cpp.compile(model, schedule=PINNED, gemm="builtin")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NEEDS_GPU)])
def test_profile_lists_the_kernels_of_inspect(device, model, tmp_path):
    options = [model, "--size", "N=2000"]
    done = run(
        "profile", *options, "--device", device, "--json", "--keep", tmp_path / "kept", environment=OPTIMIZED
    )
    profile = json.loads(done.stdout)
    [plan] = [plan for plan in inspect(*options)["plans"] if plan["device"] == device]
    if device == "cuda":
        assert profile["kernels"].pop()["method"] == "copies and the launch"
    assert [kernel["nodes"] for kernel in profile["kernels"]] == [
        kernel["nodes"] for kernel in plan["kernels"]
    ]
    assert all(kernel["starts"] == 1 for kernel in profile["kernels"])
    heavy = profile["kernels"][-1]
    assert heavy["gflops"] * heavy["us"] * 1000 == pytest.approx(plan["kernels"][-1]["flops"], rel=0.01)
    assert heavy["of_peak"] == pytest.approx(heavy["gflops"] / profile["peak_gflops"], abs=0.002)
    assert json.loads(subprocess.check_output([tmp_path / "kept/profile"])).keys() == profile.keys()


def test_profile_counts_a_loop_and_shows_demap(tmp_path):
    model = parse("""g (float[N, 2] x) => (y) <int64 trips = {5}> {
      y = Loop(trips, "", x) <body = b (int64 i, bool c, float[N, 2] s) => (c, t) { [turn] t = Sin(s) }>
    }""")
    text = run("profile", save(model, tmp_path / "m.onnx"), "--size", "N=9", "--demapper").stdout
    assert len(re.findall(r"% +5 .* turn, y\n", text)) == 2
    assert "\ndemap on 9" in text


def test_tune_saves_a_schedule_that_is_followed(model, tmp_path):
    done = run("tune", model, "-o", tmp_path / "s.json", "--size", "N=64", "--budget", "25")
    assert "by default" in done.stderr + done.stdout
    assert json.loads((tmp_path / "s.json").read_text())["sizes"] == {"N": 64}
    assert "no longer" not in run("verify", model, "--schedule", tmp_path / "s.json").stderr


def test_an_interrupted_tune_leaves_its_best_and_no_litter(model, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    environment = os.environ | QUICK_COMPILER | {"TMPDIR": str(scratch)}
    command = [PROGRAM, "tune", model, "-o", tmp_path / "s.json", "--size", "N=64", "--budget", "1000"]
    command = ["/usr/bin/env", "--default-signal=INT", *command]  # A background job inherits it as ignored.
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as tuner:
        assert "candidates" in tuner.stderr.readline()
        time.sleep(0.5)
        tuner.send_signal(signal.SIGINT)
        assert tuner.wait(20) == -signal.SIGINT
    assert not list(scratch.iterdir())
    run("inspect", model, "--schedule", tmp_path / "s.json")


def test_tune_elsewhere_goes_on_from_the_times_that_come_back(tmp_path):
    model = save("g (float[N, 30] x) => (y) { y = Softmax(x) }", tmp_path / "m.onnx")
    command = [
        "tune",
        model,
        "-o",
        tmp_path / "s.json",
        "--size",
        "N=50",
        "--elsewhere",
        "--keep",
        tmp_path / "kept",
    ]
    assert "rebuild.sh" in run(*command).stdout
    away = shutil.copytree(tmp_path / "kept", tmp_path / "another machine")
    # One candidate's header is made to compute something else.
    header = away / "candidate_1.hxx"
    header.write_text(header.read_text().replace("simd::exp", "simd::tanh"))
    subprocess.run([away / "rebuild.sh"], check=True)
    assert "candidate_1: its output y differs" in subprocess.check_output([away / "tune"], text=True)
    shutil.copy(away / "times.bin", tmp_path / "kept")
    progress = run(*command).stderr
    assert "candidate 1 is left out" in progress
    assert "us by default" in progress


def test_inspect_lists_the_launches_of_the_header(tmp_path):
    for model in public_models():
        run(model, "-o", tmp_path / "m.hxx", "--backend", "cuda", "--weights", tmp_path / "m.bin")
        launches = re.findall(
            r"^ *launcher\.launch\w*\(\s*(?:kernel\d|cuda::\w+Gemm)",
            (tmp_path / "m.hxx").read_text(),
            re.MULTILINE,
        )
        assert len(launches) == len(methods(inspect(model), "cuda")), model


def test_a_header_can_be_read(model, tmp_path):
    for source in [model, *(public_models() if os.environ.get("ONNX2CPP_TEST_MODELS") else [])]:
        run(source, "-o", tmp_path / "m.hxx")
        lines = (tmp_path / "m.hxx").read_text().splitlines()
        entries = [
            entry.groups() for line in lines[:200] if (entry := re.fullmatch(r"// +(\d+)  (\S.*)", line))
        ]
        assert len(entries) == 7
        assert all(lines[int(number) - 1] == f"// ==== {heading}" for number, heading in entries)
        assert not [line for line in lines if len(line) >= 120 and not line.startswith('"')]
        assert not re.search(
            r"\bi\d+\b",
            "\n".join(line for line in lines[int(entries[1][0]) : int(entries[-1][0])] if "//" not in line),
        )
