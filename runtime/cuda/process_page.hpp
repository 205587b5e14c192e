#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstring>

#include "runtime/config.hpp"

namespace onnx2cpp_runtime {

// Under names of their own, so that the header brings none of the system's macros.
namespace system_call {
int memory_file(const char* name, unsigned flags) noexcept __asm__("memfd_create");
int resize(int file, std::int64_t bytes) noexcept __asm__("ftruncate");
void* map(void* place, std::size_t bytes, int access, int flags, int file, std::int64_t offset) noexcept
    __asm__("mmap");
int lock(int file, int operation) noexcept __asm__("flock");
int release(int file) noexcept __asm__("close");
}  // namespace system_call

inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

constexpr std::size_t process_page_bytes = 4096;

/// Null if it can't be made.
inline void* new_named_page(const char* name) {
  constexpr unsigned close_on_exec = 1;
  constexpr int read_and_write = 3;
  constexpr int unshared = 2;
  const int file = system_call::memory_file(name, close_on_exec);
  if (file < 0) return nullptr;
  void* page = system_call::resize(file, process_page_bytes) == 0
                   ? system_call::map(nullptr, process_page_bytes, read_and_write, unshared, file, 0)
                   : nullptr;
  system_call::release(file);
  return reinterpret_cast<std::intptr_t>(page) == -1 ? nullptr : page;
}

/// The process's one page of this name, which starts as zeros and is never freed. Null without /proc.
/// A symbol wouldn't do: plugins export none, and Python loads each model's library apart from the others.
inline void* process_page(const char* name) {
  std::FILE* mappings = std::fopen("/proc/self/maps", "re");
  if (mappings == nullptr) return nullptr;
  constexpr int exclusive = 2;
  system_call::lock(fileno(mappings), exclusive);
  char label[64];
  std::snprintf(label, sizeof label, " /memfd:%s ", name);
  void* page = nullptr;
  for (char line[512]; page == nullptr && std::fgets(line, sizeof line, mappings) != nullptr;) {
    if (std::strstr(line, label) != nullptr && std::sscanf(line, "%p", &page) != 1) page = nullptr;
  }
  if (page == nullptr) page = new_named_page(name);
  std::fclose(mappings);
  return page;
}

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
