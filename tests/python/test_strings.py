"""Strings from fixed tables, in Python, in C++ and in `verify`. ONNX Runtime is the reference."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.conformance.cases import DataSet, write_data_sets
from tests.differential.harness import onnxruntime_session
from tests.support import program
from tests.support.toolchain import DEVICES, STRICT, shell

OPSETS = '"" : 21, "ai.onnx.ml" : 4'
MODEL = program.parse(
    """g (string[n, 2] words, float[n, 2] x, bool flag) => (string[n] label, float[n, 3] hot,
      string[n, 2] renamed, int64[n, 2] codes, bool[n, 2] is_red, string[n] chosen, string[2, 1] listed,
      string[n] branched, float[n, 2] counts, string[n] mapped)
      <int64 zero = {0}, string red = {"red"}, string[2, 1] pair = {"one", "two"},
       string[1] unused = {"nobody"}> {
      first, scores = ai.onnx.ml.LinearClassifier<classlabels_strings = ["süß", "sour"],
        coefficients = [1.0, 0.0, 0.0, 1.0], intercepts = [0.0, 0.0]>(x)
      label = Cast<to = 8>(first)
      column = Gather<axis = 1>(words, zero)
      hot = ai.onnx.ml.OneHotEncoder<cats_strings = ["blue", "red", ""]>(column)
      renamed = ai.onnx.ml.LabelEncoder<keys_strings = ["red", "green", "blue"],
        values_strings = ["warm", "cold", "cold"], default_string = "other">(words)
      codes = ai.onnx.ml.LabelEncoder<keys_tensor = string[2] {"cold", "other"},
        values_tensor = int64[2] {7, 9}, default_tensor = int64[1] {-5}>(renamed)
      is_red = Equal(words, red)
      feeling = Gather<axis = 1>(renamed, zero)
      column_is_red = Gather<axis = 1>(is_red, zero)
      chosen = Where(column_is_red, label, feeling)
      listed = Identity(pair)
      branched = If(flag) <then_branch = yes () => (a) { a = Identity(label) },
                           else_branch = no () => (b) { b = Identity(feeling) }>
      counts = TfIdfVectorizer<mode = "TF", min_gram_length = 1, max_gram_length = 2, max_skip_count = 0,
        ngram_counts = [0, 1], ngram_indexes = [0, 1], pool_strings = ["red", "blue", "red"]>(words)
      code = Gather<axis = 1>(codes, zero)
      mapped = ai.onnx.ml.CategoryMapper<cats_int64s = [9, 7], cats_strings = ["nine", "seven"]>(code)
    }""",
    OPSETS,
)
WORDS = np.array([["red", "red"], ["blue", "red"], ["", "green"], ["mauve", "süß"], ["red", "blue"]], object)
X = np.float32([[1, 0], [0, 1], [2, 3], [5, 4], [-1, 0]])


def reference(flag):
    feed = {"words": WORDS, "x": X, "flag": np.array(flag)}
    return DataSet(feed, onnxruntime_session(MODEL.SerializeToString()).run(None, feed))


@pytest.fixture(scope="module", params=DEVICES)
def model(request, tmp_path_factory):
    return program.package(tmp_path_factory.mktemp("cache")).compile(MODEL, request.param)


@pytest.mark.parametrize("flag", [False, True])
@pytest.mark.parametrize(
    "words", [WORDS, WORDS.astype(str), WORDS.tolist()], ids=["objects", "unicode", "lists"]
)
def test_python_takes_and_gives_the_strings_themselves(model, words, flag):
    for got, want in zip(model(words, X, flag), reference(flag).outputs, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


def test_a_number_is_no_string(model):
    with pytest.raises(TypeError, match="'words' must hold strings, not 1"):
        model([[1, "red"]], X[:1], True)


def test_verify_reads_strings_and_sees_a_wrong_one(tmp_path):
    path = program.save(MODEL, tmp_path / "model.onnx")
    write_data_sets(tmp_path, [reference(True)])
    program.run("verify", path, "--data", tmp_path)
    program.run("verify", path)
    onnx.save_tensor(
        numpy_helper.from_array(np.array(["sour"] * 5, object)), tmp_path / "test_data_set_0/output_0.pb"
    )
    assert "label" in program.run("verify", path, "--data", tmp_path, status=1).stdout


def test_the_tables_are_constexpr_and_survive_a_saved_model(tmp_path):
    program.run(program.save(MODEL, tmp_path / "model.onnx"), "--save-ir", tmp_path / "model.rmodel")
    program.run(tmp_path / "model.rmodel", "-o", tmp_path / "taste.hxx", "--outputs", "label,hot")
    (tmp_path / "user.cpp").write_text("""
      #include "taste.hxx"
      using taste::Session;
      constexpr auto words = Session::inputs[0].strings;
      static_assert(Session::outputs[0].strings.size() == 2 && Session::outputs[0].strings[1] == "sour");
      static_assert(words.find("mauve") == -1 && words[words.find("red")] == "red");
      int main() {
        int64_t given[] = {words.find("red"), words.find("mauve")};
        const float x[] = {3, 1};
        const bool flag = true;
        const auto [label, hot] = Session().infer(1, given, x, &flag);
        if (Session::outputs[0].strings[label[0]] != "süß" || hot != std::vector<float>{0, 1, 0}) return 1;
        given[0] = words.size();
        try { Session().infer(1, given, x, &flag); } catch (const std::exception&) { return 0; }
        return 2;
      }""")
    shell("g++", "-std=c++17", *STRICT, tmp_path / "user.cpp", "-o", tmp_path / "user")
    shell(tmp_path / "user")


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        ("g (string[2] a) => (string[2] y) { y = Identity(a) }", "repeats an input's strings"),
        ("g (string[2] a, string[2] b) => (bool[2] y) { y = Equal(a, b) }", "two inputs' strings"),
        ("g (string[2] a) => (float[2] y) { y = Cast<to = 1>(a) }", "must hold numbers"),
        ("g (string[2] a, int64[2] b) => (y) { y = Concat<axis = 0>(a, b) }", "can't be mixed"),
        (
            """g (string[2] a, int64[2] k) => (bool[2] y) {
              name = ai.onnx.ml.LabelEncoder<keys_int64s = [1], values_strings = ["one"]>(k)
              y = Equal(a, name) }""",
            "can't meet 'one'",
        ),
    ],
)
def test_what_a_table_cannot_answer_is_refused(graph, cause, tmp_path):
    assert cause in program.refusal(
        "inspect", program.save(program.parse(graph, OPSETS), tmp_path / "model.onnx")
    )
