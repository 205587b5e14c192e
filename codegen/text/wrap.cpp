#include "codegen/text/wrap.hpp"

#include <algorithm>
#include <cstdint>

namespace onnx2cpp::codegen {
namespace {

constexpr std::size_t widest_line = 112;
constexpr std::size_t least_room = 40;

struct Break {
  std::size_t position = 0;
  bool is_in_literal = false;
};

// The last space of those in the fewest brackets, by preference after a comma; else a place in a string
// literal.
Break find_break(std::string_view code, std::size_t room) {
  Break best;
  int least_cost = INT32_MAX;
  int depth = 0;
  bool is_in_literal = false;
  for (std::size_t position = 0; position < std::min(code.size(), room); ++position) {
    const char letter = code[position];
    int cost = INT32_MAX;
    if (letter == '"') {
      is_in_literal = !is_in_literal;
    } else if (is_in_literal) {
      cost = position > 0 && code[position - 1] == ' ' ? 1000 : 1001;
    } else if (code.substr(position, 2) == "//") {
      break;
    } else if (letter == ' ' && position > 0) {
      const bool follows_operator =
          std::string_view("+-*?:=&|<>").find(code[position - 1]) != std::string_view::npos && position > 1 &&
          code[position - 2] != '>' && code.rfind(' ', position - 1) + 3 >= position;
      cost = code[position - 1] == ',' ? 2 * depth : follows_operator ? 2 * depth + 3 : 100 + depth;
    } else {
      depth += std::string_view("({[").find(letter) != std::string_view::npos   ? 1
               : std::string_view(")}]").find(letter) != std::string_view::npos ? -1
                                                                                : 0;
    }
    if (cost != INT32_MAX && (cost <= least_cost || best.position < room / 3)) {
      least_cost = cost;
      best = {position, is_in_literal};
    }
    // An escape stays whole: a letter, or up to three octal digits.
    if (is_in_literal && letter == '\\')
      position = std::clamp(code.find_first_not_of("01234567", position + 1), position + 2, position + 4) - 1;
  }
  return best;
}

}  // namespace

void append_wrapped(std::string_view line, std::string& text) {
  const std::size_t indent = std::min(line.find_first_not_of(' '), line.size());
  const bool is_comment = line.substr(indent).starts_with("//");
  std::string lead(line.substr(0, indent));
  std::string rest(line.substr(indent));
  const std::string next_lead =
      is_comment ? lead + rest.substr(0, rest.find_first_not_of('/')) + "   " : lead + "    ";
  if (rest.starts_with('#')) return void(text.append(line).push_back('\n'));
  for (std::size_t done = 0;; lead = next_lead) {
    const std::size_t room = std::max(widest_line - std::min(lead.size(), widest_line), least_room);
    if (rest.size() - done <= room) return void(text.append(lead).append(rest, done).push_back('\n'));
    const std::string_view code = std::string_view(rest).substr(done);
    const std::size_t space = code.rfind(' ', room);
    Break place = is_comment ? Break{space != std::string_view::npos && space > room / 3 ? space : room}
                             : find_break(code, room - 1);
    if (place.position == 0) return void(text.append(lead).append(code).push_back('\n'));
    text.append(lead).append(code.substr(0, place.position)).append(place.is_in_literal ? "\"\n" : "\n");
    done += place.position;
    if (place.is_in_literal) rest[--done] = '"';
    if (rest[done] == ' ') ++done;
  }
}

}  // namespace onnx2cpp::codegen
