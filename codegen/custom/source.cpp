#include "codegen/custom/source.hpp"

#include <algorithm>

#include "codegen/text/embedded.hpp"
#include "codegen/text/templates.hpp"
#include "codegen/text/text.hpp"
#include "rmodel/support/fail.hpp"
#include "runtime/checksum.hpp"

namespace onnx2cpp::custom {
namespace {

std::string without_spaces(std::string_view line) {
  std::string text(line);
  std::erase_if(text, [](char character) { return character == ' ' || character == '\t'; });
  return text;
}

std::string_view without_byte_order_mark(std::string_view source) {
  constexpr std::string_view mark = "\xEF\xBB\xBF";
  return source.starts_with(mark) ? source.substr(mark.size()) : source;
}

}  // namespace

void check_source(const std::string& source) {
  if (source.find('\0') != std::string::npos) fail("it isn't source code: it holds a zero byte");
  for (const std::string_view line : codegen::lines_of(without_byte_order_mark(source))) {
    if (without_spaces(line).starts_with("#include\"")) {
      fail("it is pasted into the header, where a file beside it can't be found; use angle brackets in: {}",
           line);
    }
  }
}

std::string source_namespace(const std::string& source) {
  const std::string identity = codegen::runtime_namespace() + source;
  return fmt::format("onnx2cpp_custom_{:016x}", onnx2cpp_runtime::checksum(identity.data(), identity.size()));
}

std::string pasted_source(const std::string& source) {
  const std::string space = source_namespace(source);
  std::string body;
  for (const std::string_view line : codegen::lines_of(without_byte_order_mark(source))) {
    const std::string directive = without_spaces(line);
    if (directive.starts_with("#include<")) {
      // It stays under its conditions, but leaves the namespace.
      body += fmt::format("}} }}\n{}\nnamespace {} {{ namespace {{\n", line, space);
    } else if (!directive.starts_with("#pragmaonce")) {
      body.append(line).push_back('\n');
    }
  }
  return codegen::fill_template("custom_source.hxx.in", {{"guard", codegen::upper_case(space)},
                                                         {"space", space},
                                                         {"runtime_namespace", codegen::runtime_namespace()},
                                                         {"source", body}});
}

}  // namespace onnx2cpp::custom
