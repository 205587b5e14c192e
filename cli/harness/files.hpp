#pragma once

#include <unistd.h>

#include <climits>
#include <cstdio>
#include <stdexcept>
#include <string>

namespace onnx2cpp::harness {

inline std::string own_folder() {
  std::string path(PATH_MAX, '\0');
  if (readlink("/proc/self/exe", path.data(), path.size()) <= 0) return "./";
  return path.substr(0, path.rfind('/') + 1);
}

inline std::string read_file(const std::string& path) {
  std::FILE* file = std::fopen(path.c_str(), "rb");
  if (file == nullptr) throw std::runtime_error(path + " is missing; copy the whole folder");
  std::string bytes;
  std::string piece(1 << 16, '\0');
  while (const std::size_t size = std::fread(piece.data(), 1, piece.size(), file))
    bytes.append(piece, 0, size);
  std::fclose(file);
  return bytes;
}

/// The mode "wbx" refuses to replace a file.
inline void write_file(const std::string& path, const std::string& bytes, const char* mode) {
  std::FILE* file = std::fopen(path.c_str(), mode);
  const bool is_written = file != nullptr && std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size();
  if (file == nullptr || std::fclose(file) != 0 || !is_written)
    throw std::runtime_error(path + " can't be written");
}

}  // namespace onnx2cpp::harness
