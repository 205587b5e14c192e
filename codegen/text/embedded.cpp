#include "codegen/text/embedded.hpp"

#include "codegen/text/text.hpp"
#include "rmodel/support/fail.hpp"
#include "runtime/checksum.hpp"

namespace onnx2cpp::codegen {
namespace {

constexpr std::string_view source_namespace = "onnx2cpp_runtime";
constexpr std::string_view local_include = "#include \"";

}  // namespace

std::string_view embedded_file(const std::string& path) {
  const auto found = embedded_files().find(path);
  ensure(found != embedded_files().end(),
         "the generator holds each template and runtime header that it names");
  return found->second;
}

std::string_view generator_version() { return ONNX2CPP_VERSION_TEXT; }

const std::string& runtime_namespace() {
  static const std::string name = [] {
    std::uint64_t sum = 0;
    for (const auto& [path, text] : embedded_files()) {
      if (path.starts_with("runtime/")) sum = onnx2cpp_runtime::checksum(text.data(), text.size(), sum);
    }
    return fmt::format("{}_{:08x}", source_namespace, sum >> 32);
  }();
  return name;
}

std::string RuntimePaster::paste(const std::set<std::string>& paths) {
  std::string text;
  for (const std::string& path : paths) paste(path, text);
  return text;
}

std::string RuntimePaster::paste_for(const std::set<std::string>& paths, const std::string& library,
                                     const std::string& macro) {
  std::string text = paste(paths);
  if (library.empty()) return text;
  const std::string calls = paste(std::set{library});
  return text + (macro.empty() ? calls : fmt::format("#if defined({})\n{}#endif\n\n", macro, calls));
}

void RuntimePaster::paste(const std::string& path, std::string& text) {
  if (!pasted_.insert(path).second) return;
  std::string body;
  for (const std::string_view line : lines_of(embedded_file(path))) {
    if (line.starts_with(local_include)) {
      const std::string_view rest = line.substr(local_include.size());
      paste(std::string(rest.substr(0, rest.find('"'))), text);
    } else if (line != "#pragma once" && !(line.empty() && (body.empty() || body.ends_with("\n\n")))) {
      body.append(line).push_back('\n');
    }
  }
  if (only_target_parts_) {
    constexpr std::string_view opening = "inline namespace ONNX2CPP_TARGET {\n";
    if (const std::size_t begin = body.find(opening); begin != std::string::npos)
      text.append(body, begin + opening.size(),
                  body.rfind("}  // namespace ONNX2CPP_TARGET") - begin - opening.size());
    return;
  }
  const std::string guard =
      upper_case(runtime_namespace() + "_" + identifier(path.substr(path.find('/') + 1)));
  text += fmt::format("#ifndef {0}\n#define {0}\n{1}#endif\n\n", guard,
                      replaced(body, source_namespace, runtime_namespace()));
}

}  // namespace onnx2cpp::codegen
