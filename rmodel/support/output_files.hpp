#pragma once

#include <cstddef>
#include <string>
#include <variant>
#include <vector>

namespace onnx2cpp {

struct OutputFile {
  std::string path;
  std::variant<std::string, std::vector<std::byte>> contents;
  bool is_executable = false;
};

/// Writes all of the files or none, making their folders. No file takes its name before all are on the disk.
/// Throws Error if two are the same file, or one is among the inputs.
void write_files(const std::vector<OutputFile>& files, const std::vector<std::string>& inputs = {});

/// The path of another file in the same folder.
std::string beside(const std::string& path, const std::string& file_name);
std::string file_name_of(const std::string& path);

}  // namespace onnx2cpp
