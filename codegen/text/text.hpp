#pragma once

#include <string>
#include <string_view>
#include <vector>

// The only ways by which a user's text enters generated code. None depends on the locale.
namespace onnx2cpp::codegen {

/// The ASCII letters and digits, with one underscore for each run of anything else between them. It may be
/// empty, start with a digit, or be a keyword or macro: give it a prefix.
std::string identifier(std::string_view text);

/// Safe inside a // or /* comment, also at the end of the line: printable ASCII, cut if it is long.
std::string comment_text(std::string_view text);

/// A C and C++ string literal of exactly these bytes, quotes included.
std::string string_literal(std::string_view text);

/// A command as a POSIX shell would need it.
std::string shell_text(const std::vector<std::string>& command);

std::string upper_case(std::string text);
std::string lower_case(std::string text);
std::string replaced(std::string_view text, std::string_view from, std::string_view to);
std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ");
/// Without their line ends.
std::vector<std::string_view> lines_of(std::string_view text);

}  // namespace onnx2cpp::codegen
