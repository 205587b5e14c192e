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
  /// With `only_target_parts`, only what stands in the namespace ONNX2CPP_TARGET, for a copy inside another.
  explicit RuntimePaster(bool only_target_parts = false) : only_target_parts_(only_target_parts) {}

  /// The text of whatever hasn't been pasted yet. A runtime header includes others unconditionally.
  std::string paste(const std::set<std::string>& paths);
  /// The same, and then a library's header unless its path is empty; where the macro is defined, if one is
  /// named.
  std::string paste_for(const std::set<std::string>& paths, const std::string& library,
                        const std::string& macro);

 private:
  void paste(const std::string& path, std::string& text);

  bool only_target_parts_;
  std::set<std::string> pasted_;
};

}  // namespace onnx2cpp::codegen
