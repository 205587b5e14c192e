#include "codegen/text/text.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

namespace onnx2cpp::codegen {
namespace {

constexpr std::size_t longest_comment = 120;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
bool is_alphanumeric(char c) { return is_digit(c) || is_lower(c) || (c >= 'A' && c <= 'Z'); }
bool is_printable(char c) { return c >= ' ' && c <= '~'; }

struct Escape {
  static constexpr std::size_t longest = 4;
  std::array<char, longest> text;
  std::uint8_t size;
};

Escape escape_of(char c, bool precedes_digit) {
  if (c == '"' || c == '\\' || c == '?') return {{'\\', c}, 2};
  if (is_printable(c)) return {{c}, 1};
  // An octal escape may drop its leading zeros unless a digit follows.
  const auto code = static_cast<unsigned char>(c);
  Escape escape{{'\\'}, 1};
  for (int shift = 6; shift >= 0; shift -= 3) {
    if (precedes_digit || shift == 0 || code >> shift != 0)
      escape.text[escape.size++] = static_cast<char>('0' + (code >> shift & 7));
  }
  return escape;
}

}  // namespace

std::string identifier(std::string_view text) {
  std::string result;
  bool after_gap = false;
  for (const char c : text) {
    if (is_alphanumeric(c)) {
      if (after_gap && !result.empty()) result += '_';
      result += c;
    }
    after_gap = !is_alphanumeric(c);
  }
  return result;
}

std::string comment_text(std::string_view text) {
  std::string result;
  for (const char c : text.substr(0, longest_comment)) {
    const char previous = result.empty() ? '/' : result.back();
    // Comment delimiters and trigraphs are broken up.
    if ((previous == '*' && c == '/') || (previous == '/' && c == '*') || (previous == '?' && c == '?'))
      result += ' ';
    result += is_printable(c) && c != '\\' ? c : '_';
  }
  if (result.ends_with('*')) result += ' ';
  return text.size() > longest_comment ? result + "..." : result;
}

std::string string_literal(std::string_view text) {
  // All embedded weights come through here, so each character's escape is looked up and copied whole.
  static const auto escapes = [] {
    std::array<std::array<Escape, 256>, 2> all{};
    for (std::size_t code = 0; code < 256; ++code) {
      all[0][code] = escape_of(static_cast<char>(code), false);
      all[1][code] = escape_of(static_cast<char>(code), true);
    }
    return all;
  }();
  std::string result(Escape::longest * text.size() + 2, '"');
  std::size_t end = 1;
  for (std::size_t position = 0; position < text.size(); ++position) {
    const bool precedes_digit = position + 1 < text.size() && is_digit(text[position + 1]);
    const Escape& escape = escapes[precedes_digit ? 1 : 0][static_cast<unsigned char>(text[position])];
    std::memcpy(&result[end], escape.text.data(), Escape::longest);
    end += escape.size;
  }
  result.resize(end);
  result += '"';
  return result;
}

std::string shell_text(const std::vector<std::string>& command) {
  constexpr std::string_view plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+,-./=_";
  std::string text;
  for (const std::string& word : command) {
    const char* quote = !word.empty() && word.find_first_not_of(plain) == std::string::npos ? "" : "'";
    text += text.empty() ? quote : std::string(" ") + quote;
    for (const char character : word)
      text += character == '\'' ? std::string("'\\''") : std::string(1, character);
    text += quote;
  }
  return text;
}

std::string lower_case(std::string text) {
  for (char& letter : text)
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return text;
}

std::string upper_case(std::string text) {
  for (char& c : text) c = is_lower(c) ? static_cast<char>(c - 'a' + 'A') : c;
  return text;
}

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (std::size_t found = text.find(from); found != std::string_view::npos; found = text.find(from)) {
    result.append(text.substr(0, found)).append(to);
    text.remove_prefix(found + from.size());
  }
  return result.append(text);
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string result;
  for (const std::string& part : parts) result.append(&part == parts.data() ? "" : separator).append(part);
  return result;
}

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(text.size(), lines.back().size() + 1));
  }
  return lines;
}

}  // namespace onnx2cpp::codegen
