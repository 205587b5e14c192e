#include "codegen/text/text.hpp"

#include "codegen/loops/code.hpp"
#include "codegen/text/wrap.hpp"
#include "rmodel/ir/context.hpp"
#include "tests/support/catch.hpp"

namespace onnx2cpp::codegen {

TEST_CASE("text can't leave a comment") {
  CHECK(comment_text("a*/b/*c") == "a* /b/ *c");
  CHECK(comment_text("*a*") == " *a* ");
  CHECK(comment_text("line\nbreak\\") == "line_break_");
  CHECK(comment_text("?\?/") == "? ?/");
  CHECK(comment_text(std::string(500, 'x')).size() < 130);
}

TEST_CASE("a string literal holds any bytes") {
  CHECK(string_literal(std::string("\0"
                                   "1\0x\"\\\n\xff?",
                                   9)) == R"("\0001\0x\"\\\12\377\?")");
}

TEST_CASE("a long line is broken without changing its tokens") {
  const auto wrapped = [](const std::string& line) {
    std::string text;
    append_wrapped(line, text);
    for (const std::string_view part : lines_of(text)) CHECK(part.size() < 120);
    return text;
  };
  std::string call = "  f(";
  std::string words;
  for (int next = 0; next < 60; ++next) {
    call += "g(a + 1, b), ";
    words +=
        " a // b, \"c\"\n\xff"
        "7";
  }
  CHECK(replaced(wrapped(call + "0);"), "\n     ", "") == call + "0);\n");
  const std::string message = "fail(" + string_literal(words) + ");";
  const std::string pieces = wrapped(message);
  CHECK(replaced(pieces, "\"\n    \"", "") == message + "\n");
  CHECK_THAT(pieces,
             !testing::contains("\\\"\n") && !testing::contains("\\3\"") && !testing::contains("\\37\""));
  const std::string comment = wrapped("  // " + call + std::string(300, 'x'));
  for (const std::string_view line : lines_of(comment)) CHECK(line.starts_with("  //"));
}

TEST_CASE("an identifier is plain ASCII") {
  CHECK(identifier("__/layer.0/\xc3\xa9tat:0__") == "layer_0_tat_0");
  CHECK(identifier("*/").empty());
}

TEST_CASE("constants are printed exactly") {
  const ir::Context context;
  CHECK(literal(ir::constant(DType::float32, 0.1)) == "0.1f");
  CHECK(literal(ir::constant(DType::float32, -0.0)) == "-0.0f");
  CHECK(literal(ir::constant(DType::float64, 1e300)) == "1e+300");
  CHECK(literal(ir::highest(DType::float32)) == "scalar::bitcast<float>(uint32_t{0x7f800000U})");
  CHECK(literal(ir::lowest(DType::int64)) == "INT64_MIN");
  CHECK(literal(ir::highest(DType::uint64)) == "uint64_t{18446744073709551615U}");
}

}  // namespace onnx2cpp::codegen
