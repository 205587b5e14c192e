#include "codegen/text/templates.hpp"

#include <stdexcept>

#include "codegen/text/embedded.hpp"
#include "codegen/text/text.hpp"
#include "codegen/text/wrap.hpp"

namespace onnx2cpp::codegen {
namespace {

struct Hole {
  std::size_t begin = std::string_view::npos;
  std::size_t end = 0;
  std::string name;
};

// Braces around anything but a lower-case word are C++.
Hole find_hole(std::string_view line) {
  for (std::size_t begin = line.find("{{"); begin != std::string_view::npos;
       begin = line.find("{{", begin + 1)) {
    const std::size_t end =
        line.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789", begin + 2);
    if (end != std::string_view::npos && end > begin + 2 && line[begin + 2] > '9' &&
        line.substr(end, 2) == "}}") {
      return {begin, end + 2, std::string(line.substr(begin + 2, end - begin - 2))};
    }
  }
  return {};
}

void append_indented(std::string_view indent, std::string_view block, std::string& text) {
  for (const std::string_view line : lines_of(block)) {
    if (!line.empty() && line[0] != '#') text += indent;
    text.append(line).push_back('\n');
  }
}

}  // namespace

std::string fill_template(const std::string& name, const std::map<std::string, std::string>& holes) {
  const auto filling = [&](const Hole& hole) -> const std::string& {
    const auto found = holes.find(hole.name);
    if (found == holes.end())
      throw std::logic_error("internal error: nothing fills " + hole.name + " in " + name);
    return found->second;
  };
  std::string text;
  for (std::string_view line : lines_of(embedded_file("templates/" + name))) {
    Hole hole = find_hole(line);
    if (hole.end == line.size() && !hole.name.empty() && hole.begin == line.find_first_not_of(' ')) {
      append_indented(line.substr(0, hole.begin), filling(hole), text);
      continue;
    }
    if (hole.name.empty()) {
      text.append(line).push_back('\n');
      continue;
    }
    std::string filled;
    for (; !hole.name.empty(); hole = find_hole(line)) {
      filled.append(line.substr(0, hole.begin)).append(filling(hole));
      line.remove_prefix(hole.end);
    }
    for (const std::string_view part : lines_of(filled.append(line))) append_wrapped(part, text);
  }
  return text;
}

}  // namespace onnx2cpp::codegen
