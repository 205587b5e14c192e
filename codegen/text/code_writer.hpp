#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

namespace onnx2cpp::codegen {

/// Collects indented lines of code.
class CodeWriter {
 public:
  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    verbatim(fmt::format(format, std::forward<Args>(args)...));
  }

  /// Writes the line with an opening brace, and indents what follows.
  template <class... Args>
  void open(fmt::format_string<Args...> format, Args&&... args) {
    const std::string head = fmt::format(format, std::forward<Args>(args)...);
    verbatim(head.empty() ? "{" : head + " {");
    ++depth_;
  }

  void close(std::string_view after_brace = "") {
    --depth_;
    verbatim("}" + std::string(after_brace));
  }

  /// Closes one block and opens the next on the same line.
  void reopen(std::string_view between) {
    close(" " + std::string(between) + " {");
    ++depth_;
  }

  void verbatim(std::string_view code) {
    if (!code.empty() && code[0] != '#') text_.append(2 * depth_, ' ');
    text_.append(code).push_back('\n');
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
  std::size_t depth_ = 0;
};

}  // namespace onnx2cpp::codegen
