#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace onnx2cpp::cli {

/// The whole text as a decimal number, in any locale.
template <class Number>
std::optional<Number> number_in(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc{} && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

}  // namespace onnx2cpp::cli
