#include "rmodel/support/suggestion.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace onnx2cpp {
namespace {

char folded(char letter) {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

/// Levenshtein's, blind to case, on the words' ends, where long tensor names differ.
std::size_t edit_distance(std::string_view left, std::string_view right) {
  constexpr std::size_t compared = 48;
  left.remove_prefix(left.size() - std::min(left.size(), compared));
  right.remove_prefix(right.size() - std::min(right.size(), compared));
  std::vector<std::size_t> row(right.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : left) {
    std::size_t diagonal = row[0]++;
    for (std::size_t column = 1; column < row.size(); ++column) {
      const std::size_t replaced = diagonal + (folded(letter) == folded(right[column - 1]) ? 0 : 1);
      diagonal = std::exchange(row[column], std::min({replaced, row[column] + 1, row[column - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string suggestion(std::string_view mistyped, const std::vector<std::string>& known) {
  if (known.empty()) return "; there are none";
  std::vector<std::size_t> distances;
  distances.reserve(known.size());
  for (const std::string& name : known) distances.push_back(edit_distance(mistyped, name));
  const auto nearest = std::min_element(distances.begin(), distances.end()) - distances.begin();
  return "; did you mean '" + known[static_cast<std::size_t>(nearest)] + "'?";
}

std::string suggestion_if_near(std::string_view mistyped, const std::vector<std::string>& known) {
  const std::size_t most_edits = mistyped.size() < 8 ? 1 : 2;
  const auto is_near = [&](const std::string& name) { return edit_distance(mistyped, name) <= most_edits; };
  return std::any_of(known.begin(), known.end(), is_near) ? suggestion(mistyped, known) : "";
}

}  // namespace onnx2cpp
