#include "codegen/generate/depfile.hpp"

#include <filesystem>

#include "rmodel/support/fail.hpp"

namespace onnx2cpp::codegen {
namespace {

std::string escaped(const std::string& path, std::string_view special) {
  std::string text;
  std::size_t backslashes = 0;
  for (const char character : path) {
    // Make has no escape for these: a semicolon would start a command.
    if (static_cast<unsigned char>(character) < ' ' || character == ';' || path.back() == '\\') {
      fail(
          "--depfile: a rule can't name '{}', which holds a semicolon, a control character or a final "
          "backslash; rename it",
          path);
    }
    if (special.find(character) != std::string_view::npos) text.append(backslashes + 1, '\\');
    if (character == '$') text += '$';
    text += character;
    backslashes = character == '\\' ? backslashes + 1 : 0;
  }
  return text;
}

/// Ninja splits a path at quotes and the like, and CMake drops some escapes. Neither says so: they look for
/// another file, miss it, and run the rule every time.
bool reaches_every_tool(const std::string& path) {
  return path.find_first_of("\"#$&'*:<>?[\\]^`|\x7f") == path.npos;
}

}  // namespace

std::vector<OutputFile> depfile_with_links(const std::string& path, const std::string& target,
                                           const std::vector<std::string>& inputs) {
  std::vector<OutputFile> files{{path, ""}};
  const bool has_folder = !path.starts_with("/dev/") || path.starts_with("/dev/shm/");
  std::string text = escaped(target, " #:%") + ":";
  for (const std::string& input : inputs) {
    const std::string absolute = std::filesystem::absolute(input).string();
    std::string word = escaped(absolute, " #:|");
    if (has_folder && !reaches_every_tool(absolute)) {
      files.push_back({fmt::format("{}.onnx2cpp-{}", path, files.size()), OutputFile::Link{absolute}});
      word = escaped(files.back().path, " #:|");
    }
    // Make reads a first word with "=" as an assignment, however it is escaped, so another must come first.
    if (&input == inputs.data() && word.find('=') != std::string::npos) text += " /";
    text += " \\\n  " + word;
  }
  files.front().contents = text + "\n";
  return files;
}

}  // namespace onnx2cpp::codegen
