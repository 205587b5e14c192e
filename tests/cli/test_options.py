"""The command line: what options do to the signature, and which files are written."""

import os
import re
import resource
import subprocess

import pytest

from tests.support.program import inspect, parse, public_models, refusal, run, save

PAIR = "g (float[batch, max_len] x, float[batch, ?] z) => (y) { y = Concat<axis = 1>(x, z) }"
RESHAPE = "g (float[24] x, int64[2] target) => (y) { y = Reshape(x, target) }"


@pytest.fixture
def pair(tmp_path):
    return save(PAIR, tmp_path / "pair.onnx")


def shapes(report, side="inputs"):
    return [port["shape"] for port in report[side]]


def test_free_dimensions_are_read_off_the_inputs(pair):
    report = inspect(pair)
    assert report["dimensions"] == ["batch", "max_len", "z.shape[1]"]
    assert shapes(report, "outputs") == [["batch", None]]


@pytest.mark.parametrize(
    "options, expected",
    [
        *(
            (["--shape", text], [[1, 2], ["batch", "z.shape[1]"]])
            for text in ("x=1x2", "x=1X2", "x=1,2", "x=[1, 2]", "x=(1, 2)", "x:1x2", "'x':1x2", "x = 1 x 2")
        ),
        (["--shape", "x:1x2,z:1x4"], [[1, 2], [1, 4]]),
        (["--shape", "x=1,2,z=1,4"], [[1, 2], [1, 4]]),
        (["--shape", "x=Bxmax_len", "--shape", "z=Bxmax_len"], [["B", "max_len"], ["B", "max_len"]]),
        (["--dim", "batch=3", "--dim", "z.shape[1]=0"], [[3, "max_len"], [3, 0]]),
        (["--dim", "batch = 3,max_len=010"], [[3, 10], [3, "z.shape[1]"]]),
        (["--shape", "x=(None, None)"], [["x.shape[0]", "x.shape[1]"], ["batch", "z.shape[1]"]]),
        (["--shape", "x=['batch', 2]"], [["batch", 2], ["batch", "z.shape[1]"]]),
        (["--shape", "z=batchxK", "--dim", "K=7"], [["batch", "max_len"], ["batch", 7]]),
    ],
)
def test_spellings_of_shapes(pair, options, expected):
    assert shapes(inspect(pair, *options)) == expected


@pytest.mark.parametrize("name", ["input:0", "a=b", "a,b:1=", "a b", "вход"])
def test_names_that_hold_separators(tmp_path, name):
    model = parse("g (float[N] x, float[N] input) => (y) { y = Add(x, input) }")
    model.graph.input[0].name = model.graph.node[0].input[0] = name
    path = save(model, tmp_path / "m.onnx")
    assert shapes(inspect(path, "--shape", f"{name}=3,input:3")) == [[3], [3]]
    assert shapes(inspect(path, "--const", f"{name}=1,2.5", "--dim", "N=2")) == [[2]]
    for text in (name, f"{name}:4"):
        assert [port["type"] for port in inspect(path, "--int16", text)["inputs"]] == ["int16", "float32"]


def test_a_dimension_that_the_model_calls_none_keeps_its_name(tmp_path):
    path = save("g (float[None, k] x) => (y) { y = Neg(x) }", tmp_path / "m.onnx")
    assert shapes(inspect(path, "--shape", "x=None,3")) == [["None", 3]]


def test_a_constant_leaves_the_signature(tmp_path):
    path = save(RESHAPE, tmp_path / "m.onnx")
    report = inspect(path, "--const", "target=-1,6")
    assert (shapes(report), shapes(report, "outputs")) == ([[24]], [[4, 6]])
    assert "don't fit" in refusal("inspect", path, "--const", "target=2,3,4")
    assert "not a value of int64" in refusal("inspect", path, "--const", "target=2.5,6")
    assert "contradicts" in refusal("inspect", path, "--shape", "x=12")


@pytest.mark.parametrize(
    "options, status, cause",
    [
        (["--shpae", "x=1x2"], 2, "did you mean '--shape'?"),
        (["--device", "cpu"], 2, "no option '--device' here; it is for build, verify, bench"),
        (["--shape", "x=1x"], 2, "INPUT=SHAPE"),
        (["--shape", "x=1x-3"], 2, "INPUT=SHAPE"),
        (["--shape", "x=1x99999999999999999999"], 2, "INPUT=SHAPE"),
        (["--shape", "x=1x2", "--shape", "x=1x3"], 2, "twice"),
        (["--dim", "batch=-1"], 2, "NAME=N"),
        (["--const", "x=one"], 2, "INPUT=2,7,11"),
        (["--precision", "fp8"], 2, "fp32 or fp16"),
        (["--bits", "0x4"], 2, "number"),
        (["--bits", "many"], 2, "number"),
        (["--demapper", "--no-demapper"], 2, "excludes"),
        (["--name", "log"], 2, "log_model"),
        (["--name", "a;b"], 2, "a_b"),
        (["--shape"], 2, "--shape"),
        (["other.onnx"], 2, "too many"),
        (["--shape", "xx=1x2"], 1, "did you mean 'x'?"),
        (["--dim", "btach=1"], 1, "did you mean 'batch'?"),
        (["--int16", "yy"], 1, "did you mean 'y'?"),
        (["--max", "yy=3"], 1, "did you mean 'y'?"),
        (["--shape", "x=1x2x3"], 1, "contradicts"),
        (["--dim", f"batch={2**41}"], 1, "must be from 0"),
    ],
)
def test_wrong_options(pair, tmp_path, options, status, cause):
    assert cause in refusal(pair, "-o", tmp_path / "m.hxx", *options, status=status)
    assert os.listdir(tmp_path) == ["pair.onnx"]


def test_help_version_and_missing_arguments(pair):
    assert re.fullmatch(r"onnx2cpp \d+\.\d+\.\d+\n", run("--version").stdout)
    assert "onnx2cpp verify" in run("--help").stdout and "--rtol" in run("verify", "--help").stdout
    assert "name a model" in refusal(status=2)
    assert "-o model.hxx" in refusal(pair, status=2)
    assert "did you mean 'inspect'?" in refusal("inspcet", pair, status=2)
    assert "must come first" in refusal("--quiet", "inspect", pair, status=2)


@pytest.mark.parametrize(
    "stem, name",
    [
        ("MLP", "MLP"),
        ("my-model.v2", "my_model_v2"),
        ("3d", "model_3d"),
        ("модель", "model"),
        *(
            (taken, f"{taken}_model")
            for taken in ["log", "main", "class", "errno", "I", "y0", "select", "sinf", "timer", "std"]
        ),
    ],
)
def test_default_names(pair, tmp_path, stem, name):
    summary = run(pair, "-o", tmp_path / f"{stem}.hxx", "--c-api").stderr
    assert f"{name}::Session::run(batch, max_len, z.shape[1], x, z, y)" in summary
    assert f"namespace {name} {{" in (tmp_path / f"{stem}.hxx").read_text()
    assert (tmp_path / f"{name}.h").exists() and (tmp_path / f"{name}.cpp").exists()


def test_ordinary_paths(tmp_path):
    folder = tmp_path / "с пробелом"
    folder.mkdir()
    model = save(PAIR, folder / "模型.ONNX")
    folder.chmod(0o555)
    header, link = tmp_path / "not/there/yet/m.hxx", tmp_path / "m.hxx"
    done = run(model, "-o", header, "--quiet", environment={"LC_ALL": "xx_XX.bogus"})
    assert (done.stdout, done.stderr) == ("", "")
    text = header.read_text()
    header.write_text("old")
    link.symlink_to(header)
    run(model, "-o", link)
    assert link.is_symlink() and header.read_text() == text


def test_outputs_are_whole_or_absent(pair, tmp_path):
    header = tmp_path / "m.hxx"
    header.write_text("before")
    (tmp_path / "m.cpp").mkdir()
    before = sorted(os.listdir(tmp_path))

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    assert "m.hxx: it can't be written" in refusal(pair, "-o", header, preexec_fn=small_disk)
    assert "m.cpp: it can't be written" in refusal(
        pair, "-o", header, "--c-api", "--save-ir", tmp_path / "m.rmodel"
    )
    assert "two outputs" in refusal(pair, "-o", header, "--weights", header)
    assert header.read_text() == "before" and sorted(os.listdir(tmp_path)) == before


def test_inputs_are_never_overwritten(pair, tmp_path):
    contents = pair.read_bytes()
    (tmp_path / "soft").symlink_to(pair)
    os.link(pair, tmp_path / "hard")
    for target in (pair, tmp_path / "soft", tmp_path / "hard"):
        assert "overwrite the input" in refusal(pair, "-o", target)
        assert "overwrite the input" in refusal(pair, "--save-ir", target)
    assert pair.read_bytes() == contents


@pytest.mark.parametrize(
    "name", ["a b", "a#b", "$(shell touch x)", "a:b", "a=b", "a!=touch x", "a|b", "a\\ b"]
)
def test_make_follows_the_depfile(tmp_path, name):
    model = save(PAIR, tmp_path / f"{name}.onnx")
    run(model, "-o", "m.hxx", "--depfile", "m.d", cwd=tmp_path)
    (tmp_path / "Makefile").write_text("m.hxx:\n\ttrue\ninclude m.d\n")

    def is_stale(time):
        os.utime(model, (time, time))
        return subprocess.run(["make", "-q", "m.hxx"], cwd=tmp_path).returncode

    assert [is_stale(0), is_stale(2**33)] == [0, 1]
    assert not (tmp_path / "x").exists()


def test_a_depfile_refuses_what_make_would_run(tmp_path):
    for name in ("a;touch x", "a\n\ttouch x"):
        assert "rename it" in refusal(
            save(PAIR, tmp_path / name), "-o", "m.hxx", "--depfile", "m.d", cwd=tmp_path
        )


def test_inspect_counts_work(tmp_path):
    path = save("g (float[N, 3] x, float[3, 5] w) => (y) { [product] y = MatMul(x, w) }", tmp_path / "m.onnx")
    for plan in inspect(path, "--size", "N=7")["plans"]:
        [kernel] = plan["kernels"]
        assert (kernel["nodes"], kernel["flops"], kernel["bytes"]) == (
            ["product"],
            2 * 7 * 3 * 5,
            4 * (21 + 15 + 35),
        )
    assert "product" in run("inspect", path).stdout
    assert re.search(r"cpu_run_0 -> cpu_run_port_\d+;", run("inspect", path, "--dot").stdout)


def test_saved_models_give_the_same_header(tmp_path):
    for model in public_models():
        run(model, "-o", tmp_path / "direct/m.hxx", "--save-ir", tmp_path / "m.rmodel")
        run(tmp_path / "m.rmodel", "-o", tmp_path / "saved/m.hxx")
        assert (tmp_path / "direct/m.hxx").read_bytes() == (tmp_path / "saved/m.hxx").read_bytes(), model
