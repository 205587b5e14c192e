#pragma once

#include <cstddef>
#include <string_view>

namespace onnx2cpp::parser {

constexpr std::size_t signature_bytes = 1024;

/// Throws Error, with the way out, if a file that starts with these bytes is of a kind mistaken for a model.
void refuse_foreign_format(std::string_view head);

}  // namespace onnx2cpp::parser
