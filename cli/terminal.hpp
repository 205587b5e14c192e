#pragma once

#include <string>
#include <string_view>

namespace onnx2cpp::cli {

/// The text on one line, with \xNN for control characters and for bytes that aren't UTF-8.
std::string printable(std::string_view text);

/// Writes to standard error, keeping line breaks but no other control character.
void print_message(std::string_view text);

/// Writes to standard output. Throws Error if that fails.
void print_result(std::string_view text);

/// Such as "1 kernel" or "2 kernels".
std::string counted(std::size_t count, std::string_view noun);

}  // namespace onnx2cpp::cli
