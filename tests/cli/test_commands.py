"""build, verify and bench."""

import json
import os
import pty
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from onnx import numpy_helper

from tests.support.program import PROGRAM, parse, refusal, run, save
from tests.support.toolchain import shell

PICKER = """g (float[N] values, int64 index) => (picked, positions) {
  picked = Gather(values, index)
  positions = NonZero(values)
}"""
LAYERS = """g (float[N, 3] x) => (y) <float factor = {3.25}> {
  [first] a = Sin(x)
  [second] b = Mul(a, factor)
  [third] y = Tanh(b)
}"""


def identity_demapper():
    """Its weights are large enough for a side file."""
    model = parse("g (float[N, 2] x) => (y) { wide = MatMul(x, up) y = MatMul(wide, down) }")
    up = np.eye(2, 4096, dtype=np.float32)
    model.graph.initializer.extend([numpy_helper.from_array(up, "up"), numpy_helper.from_array(up.T, "down")])
    return model


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


def test_libraries_serve_a_c_program(tmp_path):
    strict = {"CXXFLAGS": "-O0 -Wall -Wextra -Werror"}
    run("build", save(PICKER, tmp_path / "p.onnx"), "-o", tmp_path / "libpicker.so", environment=strict)
    model, weights = save(identity_demapper(), tmp_path / "d.onnx"), tmp_path / "a,b.bin"
    run("build", model, "-o", tmp_path / "libdemapper.so", "--weights", weights, environment=strict)
    (tmp_path / "cut.bin").write_bytes(weights.read_bytes()[:-1])
    (tmp_path / "wrong.bin").write_bytes(weights.read_bytes()[:-1] + b"\x55")

    source = Path(__file__).with_name("c_interface_user.c")
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-I.", "-L.", "-Wl,-rpath,."]
    subprocess.run(["cc", source, *flags, "-lpicker", "-ldemapper"], cwd=tmp_path, check=True)
    subprocess.run(["./a.out"], cwd=tmp_path, check=True)
    exported = subprocess.check_output(
        ["nm", "-Dj", "--defined-only", "libpicker.so"], cwd=tmp_path, text=True
    )
    assert all(symbol.startswith("picker_") for symbol in exported.split())


def write_data(folder, inputs, outputs):
    folder.mkdir(parents=True)
    for stem, arrays in (("input", inputs), ("output", outputs)):
        for position, array in enumerate(arrays):
            save(numpy_helper.from_array(array), folder / f"{stem}_{position}.pb")


def test_verify_judges_data(tmp_path):
    model = save("g (float[N] x) => (y) { y = Neg(x) }", tmp_path / "m.onnx")
    x = np.float32([100, 1, 0, np.nan, np.inf])
    errors = {
        (0.1, 0.0019, 0.0009, 0, 0): "matches in 5 values",
        (0.11, 0, 0, 0, 0): "MISMATCH in 1 of 5 values, first at 0",
        (0, 0.0021, 0.0011, 0, 0): "MISMATCH in 2 of 5 values, first at 1",
        (0, 0, np.nan, 0, np.inf): "MISMATCH in 2 of 5 values, first at 2",
    }
    for number, error in enumerate(errors):
        with np.errstate(invalid="ignore"):
            write_data(tmp_path / f"data/test_data_set_{number}", [x], [-x + np.float32(error)])
    write_data(tmp_path / f"data/test_data_set_{len(errors)}", [x], [-x.reshape(5, 1)])
    fast_math = {"CXXFLAGS": "-O1 -ffast-math"}
    lines = run(
        "verify", model, "--data", tmp_path / "data", status=1, environment=fast_math
    ).stdout.splitlines()
    for line, verdict in zip(lines[1::2], [*errors.values(), "MISMATCH: its shape"], strict=True):
        assert verdict in line
    assert "agrees with the interpreter" in lines[-1] and "doesn't clear onnx2cpp" in lines[-1]
    run("verify", model, "--data", tmp_path / "data/test_data_set_2", "--rtol", "0", "--atol", "0.003")

    write_data(tmp_path / "doubles", [x.astype(np.float64)], [x])
    write_data(tmp_path / "inputs", [x], [])
    for folder, cause in [
        ("doubles", "holds float64[5]"),
        ("inputs", "output_0.pb"),
        ("absent", "not a folder"),
    ]:
        assert cause in refusal("verify", model, "--data", tmp_path / folder)


@pytest.mark.parametrize(
    "options, status, finding",
    [
        ([], 1, "The first tensor that diverges from the interpreter is"),
        (["--precision", "fp16", "--atol", "1"], 0, "grows most at"),
    ],
)
def test_verify_finds_the_layer_that_a_compiler_gets_wrong(tmp_path, options, status, finding):
    faulty = script(
        tmp_path / "faulty",
        'sed -i "s/3\\.25/3.5/g; s/0x1\\.ap+1/3.5/g" "$TMPDIR"/m.hxx 2>/dev/null; exec c++ "$@"',
    )
    report = run(
        "verify", save(LAYERS, tmp_path / "m.onnx"), *options, status=status, environment={"CXX": faulty}
    )
    assert f"{finding} 'b', from node 'second' (Mul)" in report.stdout


def test_verify_owns_a_fault_that_only_fused_code_has(tmp_path):
    x = np.float32([[1, 2, 3]])
    write_data(tmp_path / "data", [x], [np.tanh(np.sin(x) * np.float32(3.25))])
    faulty = script(
        tmp_path / "faulty",
        'grep -qs out_b "$TMPDIR"/m.hxx ||\n'
        'sed -i "s/3\\.25/0.5/g; s/0x1\\.ap+1/0.5/g" "$TMPDIR"/m.hxx 2>/dev/null\n'
        'exec c++ "$@"',
    )
    model = save(LAYERS, tmp_path / "m.onnx")
    report = run("verify", model, "--data", tmp_path / "data", status=1, environment={"CXX": faulty}).stdout
    assert "The interpreter matches the data, so the fault is in onnx2cpp's code" in report


def test_no_session_option_is_ignored(tmp_path):
    model = save("g (float[N] x) => (y) { y = Neg(x) }", tmp_path / "m.onnx")
    for options, cause in [
        (["--session", "launch=resident", "--session", "threads=1"], "'launch' needs --device cuda"),
        (["--session", "threads=2", "--device", "cuda"], "'threads' has no effect"),
    ]:
        assert cause in refusal("bench", model, *options, status=2)
    run("verify", model, "--keep", tmp_path / "one")
    shell(tmp_path / "one/verify", "threads=2")
    assert "needs --device cuda" in shell(tmp_path / "one/verify", "launch=graph", status=2).stderr


def test_bench_uses_the_threads_that_it_is_given(tmp_path):
    model = save("g (float[N, 64] x) => (y) { y = Softmax(x) }", tmp_path / "m.onnx")
    core = min(os.sched_getaffinity(0))
    run("bench", model, "--size", "N=4096", "--session", f"threads=2,cores={core}")
    assert "may not use" in refusal("bench", model, "--session", "threads=2,cores=1023")


def test_verify_finds_sizes_that_are_tied(tmp_path):
    graph = """g (float[A] a, float[B] b) => (y) <int64[2] sevens = {-1, 7}, int64[2] nines = {-1, 9}> {
      left = Reshape(a, sevens)
      right = Reshape(b, nines)
      y = Concat<axis = 1>(left, right)
    }"""
    model = save(graph, tmp_path / "m.onnx")
    assert "A=7, B=9\n  y: matches in 16 values" in run("verify", model).stdout
    assert "refuses seeded inputs with A=8" in refusal("verify", model, "--size", "A=8")


def test_a_kept_program_runs_elsewhere(tmp_path):
    scratch = tmp_path / "temporary files"
    scratch.mkdir()
    model = save(identity_demapper(), tmp_path / "m.onnx")
    report = run(
        "verify", model, "--keep", tmp_path / "kept", "--weights", "w", environment={"TMPDIR": str(scratch)}
    )
    assert "N=261" in report.stdout and "llrs: matches" in report.stdout and not os.listdir(scratch)
    model.unlink()
    moved = Path(shutil.move(tmp_path / "kept", tmp_path / "moved"))
    assert subprocess.check_output([moved / "verify"], text=True) == report.stdout
    (moved / "verify").unlink()
    subprocess.run([moved / "rebuild.sh"], check=True)
    assert subprocess.check_output([moved / "verify"], text=True) == report.stdout


def test_bench_reports_both_entry_points(tmp_path):
    report = json.loads(
        run("bench", save(identity_demapper(), tmp_path / "m.onnx"), "--size", "N=3", "--json").stdout
    )
    assert (report["sizes"], report["demap"]["symbols"]) == ({"N": 3}, 3)
    for timing in (report, report["demap"]):
        assert 0 < timing["p50_us"] <= timing["p99_us"] <= timing["max_us"] and timing["calls"] >= 10


def test_compilers_and_their_flags(tmp_path):
    model, library = save(LAYERS, tmp_path / "m.onnx"), tmp_path / "libm.so"
    echo = script(tmp_path / "a compiler", '[ "$1" = -dumpmachine ] && exit; printf "<%s>" "$@" >&2; exit 1')

    def command(flags):
        return refusal("build", model, "-o", library, environment={"CXX": echo, "CXXFLAGS": flags})

    assert "<-O2><-march=native><-DA=$(b) c>" in command("'-DA=$(b) c'")
    assert "native" not in command("-march=armv8-a")
    assert "name it in CXX" in refusal(
        "build", model, "-o", library, environment={"CXX": str(tmp_path / "absent")}
    )
    assert "CUDACXX" in refusal(
        "bench", model, "--device", "cuda", environment={"CUDACXX": str(tmp_path / "absent")}
    )
    assert not library.exists()


def test_a_long_compile_shows_progress_and_can_be_ended(tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    slow = script(
        tmp_path / "slow", f'[ "$1" = -dumpmachine ] && exit; sleep 100 & echo $! >{tmp_path}/child; wait'
    )
    terminal, its_end = pty.openpty()
    arguments = [PROGRAM, "build", save(LAYERS, tmp_path / "m.onnx"), "-o", tmp_path / "libslow.so"]
    with subprocess.Popen(
        arguments, env=os.environ | {"CXX": slow, "TMPDIR": str(scratch)}, stderr=its_end
    ) as build:
        os.close(its_end)
        assert b"compiling slow: " in os.read(terminal, 100)
        build.terminate()
    assert build.returncode == -signal.SIGTERM and not os.listdir(scratch)
    child = Path(f"/proc/{(tmp_path / 'child').read_text().strip()}/cmdline")
    deadline = time.monotonic() + 30
    while child.exists() and child.read_bytes():
        assert time.monotonic() < deadline


@pytest.mark.skipif(not shutil.which("nvcc"), reason="there is no nvcc")
def test_the_c_interface_under_nvcc(tmp_path):
    done = subprocess.run(
        [
            PROGRAM,
            "verify",
            save(PICKER, tmp_path / "m.onnx"),
            "--device",
            "cuda",
            "--session",
            "launch=stream",
        ],
        env=os.environ | {"CXXFLAGS": "-O0 -Wall -Wextra -Werror"},
        capture_output=True,
        text=True,
    )
    if os.path.exists("/dev/nvidiactl"):
        assert done.returncode == 0, done.stdout + done.stderr
    else:
        assert done.returncode == 1 and "the compiled model failed" in done.stderr and "GPU" in done.stderr
