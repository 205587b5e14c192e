#include "codegen/generate/model_name.hpp"

#include "codegen/generate/reserved_names.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::codegen {
namespace {

/// Leaves room in a file name of 255 bytes for what is added to it.
constexpr std::size_t max_length = 200;

bool is_digit(char character) { return character >= '0' && character <= '9'; }

bool is_letter(char character) {
  return (character >= 'a' && character <= 'z') || (character >= 'A' && character <= 'Z');
}

}  // namespace

std::string model_name_from(const std::string& text) {
  std::string name;
  for (const char character : text) {
    if (is_letter(character) || is_digit(character)) {
      name += character;
    } else if (!name.empty() && name.back() != '_') {
      name += '_';
    }
  }
  if (name.size() > max_length) name.resize(max_length);
  if (name.ends_with('_')) name.pop_back();
  if (name.empty()) return "model";
  if (is_digit(name.front()) || name.starts_with("ONNX2CPP_")) return "model_" + name;
  // POSIX has timer_create, sem_destroy and their like.
  const bool is_taken =
      is_reserved_name(name) || is_reserved_name(name + "_create") || is_reserved_name(name + "_destroy");
  return is_taken ? name + "_model" : name;
}

void check_model_name(const std::string& name) {
  if (const std::string legal = model_name_from(name); legal != name) {
    fail("--name: '{}' is not a plain identifier, or C or C++ already uses it; try '{}'", name, legal);
  }
}

}  // namespace onnx2cpp::codegen
