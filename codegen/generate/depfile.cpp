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

}  // namespace

std::string depfile_text(const std::string& target, const std::vector<std::string>& inputs) {
  std::string text = escaped(target, " #:%") + ":";
  for (const std::string& input : inputs) {
    const std::string path = std::filesystem::absolute(input).string();
    // Make reads a first word with "=" as an assignment, however it is escaped, so another must come first.
    if (&input == inputs.data() && path.find('=') != std::string::npos) text += " /";
    text += " \\\n  " + escaped(path, " #:|");
  }
  return text + "\n";
}

}  // namespace onnx2cpp::codegen
