"""What --custom-ops refuses, and what it depends on. Nothing here is compiled."""

import copy
import json
import re
import struct

import pytest

from tests.support.program import parse, refusal, run, save

NODE = "y = test.Scale <factor = 2.0> (x)"
OPERATOR = {
    "domain": "test",
    "type": "Scale",
    "inputs": [{"name": "x", "type": "float32", "shape": ["rows", 4]}],
    "outputs": [{"name": "y", "type": "float32", "shape": "x"}],
    "attributes": [{"name": "factor", "type": "float32"}],
    "cpu": {"source": "scale.hpp", "function": "scale", "arguments": ["x", "y", "size(x)", "factor"]},
    "triton": {
        "binary": "scale.ptx",
        "metadata": "metadata.json",
        "arguments": ["x", "y", "size(x)", "factor"],
        "signature": ["*fp32:16", "*fp32", "i32", "fp32"],
        "grid": ["rows"],
    },
}
LIST = {"name": "factor", "type": "int64[]"}
WITH_LIST = {"attributes.0": LIST, "triton.signature.3": "*i64", "requires": ["factor[1] > 0"]}
CUDA = OPERATOR["cpu"] | {"grid": [1], "block": [32]}
METADATA = {"name": "scale", "target": {"backend": "cuda", "arch": 90}, "num_warps": 4, "shared": 0}
CUT_CUBIN = struct.pack("<16sHHIQQQIHHHHHH", b"\x7fELF\2\1", 2, 190, 1, 0, 0, 4000, 0, 64, 56, 0, 64, 9, 1)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scale.hpp").write_text("void scale(const float*, float*, std::int64_t, float) {}")
    (tmp_path / "scale.ptx").write_text(".target sm_90a\n.visible .entry scale() {}")
    (tmp_path / "metadata.json").write_text(json.dumps(METADATA))
    return tmp_path


def command(files, changes=None, node=NODE, shape="n, 4"):
    """`changes` maps paths such as "cpu.arguments.0" to new values."""
    operator = copy.deepcopy(OPERATOR)
    for path, value in (changes or {}).items():
        *parents, last = (int(key) if key.isdigit() else key for key in path.split("."))
        place = operator
        for key in parents:
            place = place[key]
        place[last] = value
    (files / "ops.json").write_text(json.dumps({"version": 1, "operators": [operator]}))
    save(parse(f"g (float[{shape}] x) => (float[?, ?] y) {{ {node} }}", '"" : 21, "test" : 1'), "model.onnx")
    return "model.onnx", "-o", "model.hxx", "--custom-ops", "ops.json"


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"ouputs": []}, "operators[0]: the key 'ouputs' is unknown; did you mean 'outputs'?"),
        ({"type": None}, "operators[0]: the key 'type' is missing"),
        ({"type": 3}, "operators[0].type: expected a string"),
        ({"type": "Relu", "domain": "ai.onnx"}, "Relu is built in"),
        ({"outputs": []}, "outputs: expected 1 to 256 items"),
        ({"inputs.0.type": "float"}, "inputs[0].type: the type 'float' is none of float32"),
        ({"inputs.0.name": "x; y"}, "'x; y' isn't a name"),
        ({"outputs.0.name": "rows"}, "the name 'rows' is taken"),
        ({"outputs.0.shape": "y"}, "'y' isn't an input"),
        ({"outputs.0.shape": ["row"]}, "shape[0]: the name 'row' is unknown; did you mean 'rows'?"),
        ({"outputs.0.shape": ["rows +"]}, "expected a name or an integer at character 7"),
        ({"outputs.0.shape": ["rows); exit(1"]}, "expected the end at character 5"),
        ({"outputs.0.shape": ["exit(1)"]}, "there is no function 'exit'"),
        ({"outputs.0.shape": ["(" * 5000]}, "at most 256 characters"),
        ({"outputs.0.shape": ["9" * 20]}, "no 64-bit integer"),
        ({"outputs.0.shape": ["factor"]}, "'factor' is no extent and no integer attribute"),
        ({"requires": ["rows"]}, "requires[0]: expected a comparison"),
        ({"attributes.0.type": "string"}, "an attribute is an int64 or a float32"),
        ({"attributes.0.default": 1e60}, "too large for a float32"),
        ({"attributes.0": {"name": "factor", "type": "int64", "default": 2**63}}, "expected an integer"),
        ({"attributes.0": LIST | {"default": [0.5]}}, "default[0]: expected an integer"),
        ({"outputs.0.shape": ["x[0]"]}, "'x' is no int64[] attribute"),
        ({"attributes.0": LIST, "outputs.0.shape": ["factor"]}, "'factor' is no extent"),
        ({"cpu": None, "triton": None}, "there is no implementation"),
        ({"cuda": CUDA}, "not both"),
        ({"cuda": CUDA | {"block": [64, 32]}, "triton": None}, "at most 1024 threads"),
        ({"cpu.function": "scale; int x"}, "isn't a function's name"),
        ({"cpu.function": "a::::scale"}, "isn't a function's name"),
        ({"cpu.function": "shift"}, "scale.hpp: it doesn't mention 'shift'"),
        ({"cpu.source": "absent.hpp"}, "cpu.source: absent.hpp: "),
        ({"cpu.source": "scale.hpp\0.txt"}, "zero byte"),
        ({"cpu.arguments.1": "x"}, "the output 'y' isn't among them"),
        ({"triton.grid": [1, 1, 1, 1]}, "grid: expected 1 to 3 items"),
        ({"triton.signature": ["*fp32"]}, "it has 1 types for 4 arguments"),
        ({"triton.signature.0": "*fp16"}, "signature[0]: the argument is *fp32, not '*fp16'"),
        ({"triton.signature.2": "fp32"}, "expected i32 or i64"),
        ({"triton.signature.2": "i32:1"}, "the only hint is ':16'"),
    ],
)
def test_a_wrong_declaration_is_located(files, changes, message):
    error = refusal(*command(files, changes))
    assert "--custom-ops ops.json: " in error and message in error
    assert not (files / "model.hxx").exists()


@pytest.mark.parametrize(
    "name, contents, message",
    [
        ("ops.json", '{"version": 1,\n}', "it isn't JSON: parse error at line 2"),
        ("ops.json", '{"version": 1, "version": 1}', "the key 'version' twice"),
        ("ops.json", '{"version": 2, "kernels": []}', "it has the version 2"),
        ("ops.json", "[]", "expected an object"),
        ("ops.json", "[" * 100000, "nest more than"),
        (
            "ops.json",
            {"version": 1, "operators": [OPERATOR] * 2},
            "operators[1]: test.Scale is declared twice",
        ),
        ("scale.hpp", ' # include "scale.h"', "use angle brackets"),
        ("scale.ptx", "print('scale')", "neither a whole cubin nor PTX"),
        ("scale.ptx", CUT_CUBIN, "neither a whole cubin nor PTX"),
        ("scale.ptx", ".target sm_90a .entry scale_2() {}", "it has no kernel 'scale'"),
        ("metadata.json", METADATA | {"target": {"backend": "hip"}}, "must be compiled for 'cuda'"),
        ("metadata.json", METADATA | {"num_ctas": 2}, "clusters aren't supported"),
        ("metadata.json", METADATA | {"global_scratch_size": 128}, "scratch memory"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_wrong_file_is_named(files, name, contents, message):
    arguments = command(files)
    contents = json.dumps(contents) if isinstance(contents, dict) else contents
    (files / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
    error = refusal(*arguments)
    assert name in error and message in error


@pytest.mark.parametrize(
    "case, message",
    [
        ({"changes": {"cpu": None}}, "leave the CPU out with --backend cuda"),
        ({"changes": {"triton": None}}, "leave the GPU out with --backend cpu"),
        ({"changes": {"type": "Other"}}, "test.Scale, at node"),
        ({"shape": "n, 5"}, "axis 1 of the input 'x' must be 4"),
        ({"shape": "4"}, "must have rank 2"),
        ({"node": f"z = Cast <to = 6> (x) {NODE.replace('(x)', '(z)')}"}, "the input 'x' must be float32"),
        ({"node": NODE.replace("(x)", "(x, x)")}, "the number of inputs is 2"),
        ({"node": "y = test.Scale (x)"}, "the attribute 'factor' is missing"),
        ({"node": NODE.replace("2.0", "2")}, "the attribute 'factor' has the wrong type"),
        ({"node": NODE.replace("2.0", "2.0, mode = 1")}, "the attribute 'mode' isn't declared"),
        ({"changes": WITH_LIST}, "the attribute 'factor' has the wrong type"),
        ({"changes": WITH_LIST, "node": NODE.replace("2.0", "[2]")}, "is too short for 'factor[1] > 0'"),
        ({"shape": "3, 4", "changes": {"requires": ["rows > 3"]}}, "it requires rows > 3"),
        ({"changes": {"triton.grid": ["rows / 0"]}}, "a divisor in 'rows / 0' must be positive"),
        ({"changes": {"triton.grid": [f"{2**62} * 4"]}}, "overflows 64 bits"),
        ({"changes": {"triton.grid": [1, 65536]}}, "0 to 65535"),
        ({"changes": {"triton.arguments.2": 2**31}}, "to be an i32"),
        ({"shape": "3, 4", "changes": {"triton.signature.2": "i32:16"}}, "a multiple of 16, but it is 12"),
    ],
)
def test_a_node_that_does_not_fit_is_refused(files, case, message):
    assert message in refusal(*command(files, **case))


def test_verify_asks_for_data(files):
    assert "verify needs --data" in refusal("verify", command(files)[0], "--custom-ops", "ops.json")


def test_every_file_is_in_the_depfile_and_the_fingerprint(files):
    arguments = command(files)
    fingerprints = set()
    names = ["ops.json", "scale.hpp", "scale.ptx", "metadata.json"]
    for changed in ["unrelated", *names]:
        with open(changed, "a") as file:
            file.write("\n")
        run(*arguments, "--depfile", "model.d")
        fingerprints.add(re.search(r'fingerprint = "(\w+)"', (files / "model.hxx").read_text())[1])
    assert len(fingerprints) == 1 + len(names)
    assert all(str(files / name) in (files / "model.d").read_text() for name in names)


def test_an_output_never_replaces_a_source(files):
    source = (files / "scale.hpp").read_text()
    refusal(command(files)[0], "-o", "scale.hpp", "--custom-ops", "ops.json")
    assert (files / "scale.hpp").read_text() == source


def test_the_signature_that_was_compiled_outranks_the_declared_one(files):
    def refusal_with(*signature):
        (files / "metadata.json").write_text(json.dumps(METADATA | {"compiled_signature": signature}))
        return refusal(*command(files, shape="3, 4"))

    assert "a multiple of 16, but it is 12" in refusal_with("*fp32:16", "*fp32", "i32:16", "fp32")
    assert "the kernel takes 'i64', not i32" in refusal_with("*fp32:16", "*fp32", "i64", "fp32")
