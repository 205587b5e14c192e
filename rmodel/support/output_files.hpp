#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace onnx2cpp {

struct OutputFile {
  using Sink = std::function<void(std::string_view)>;
  /// Hands over a text piece by piece, where the whole would take too much memory.
  using Pieces = std::function<void(const Sink&)>;
  using Contents = std::variant<std::string, std::vector<std::byte>, Pieces>;

  std::string path;
  Contents contents;
  bool is_executable = false;
};

/// Writes all of the files or none, making their folders. No file takes its name before all are on the disk.
/// Throws Error if two are the same file, or one is among the inputs.
void write_files(const std::vector<OutputFile>& files, const std::vector<std::string>& inputs = {});

/// The path of another file in the same folder.
std::string beside(const std::string& path, const std::string& file_name);
std::string file_name_of(const std::string& path);

}  // namespace onnx2cpp
