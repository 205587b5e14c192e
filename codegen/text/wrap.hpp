#pragma once

#include <string>
#include <string_view>

namespace onnx2cpp::codegen {

/// Appends a line of C++ or a // comment, broken into lines that fit a review tool even after a template has
/// indented them further. A directive stays as it is.
void append_wrapped(std::string_view line, std::string& text);

}  // namespace onnx2cpp::codegen
