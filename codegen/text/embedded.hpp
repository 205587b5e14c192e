#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

namespace onnx2cpp::codegen {

/// The files of runtime/ and templates/, by their path in the repository. The build defines it.
const std::map<std::string_view, std::string_view>& embedded_files();
std::string_view embedded_file(const std::string& path);

std::string_view generator_version();

/// The runtime's namespace in generated code. It holds a checksum of the runtime, so that headers of
/// different generators can meet, and those of one generator share a single copy.
const std::string& runtime_namespace();

/// Pastes runtime headers into one generated header, each once and after those that it includes.
class RuntimePaster {
 public:
  /// The text of whatever hasn't been pasted yet. A runtime header includes others unconditionally.
  std::string paste(const std::set<std::string>& paths);

 private:
  void paste(const std::string& path, std::string& text);

  std::set<std::string> pasted_;
};

}  // namespace onnx2cpp::codegen
