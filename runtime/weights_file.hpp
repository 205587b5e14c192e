#pragma once

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>

#include "runtime/checksum.hpp"
#include "runtime/error.hpp"

namespace onnx2cpp_runtime {

/// A path that has been found to hold a header's weights. Entries stay until the process ends, and all those
/// of one header point to the same data.
struct LoadedWeights {
  const LoadedWeights* next;
  const unsigned char* data;
  const char* path;
};

inline namespace ONNX2CPP_TARGET {

constexpr std::align_val_t weights_alignment{64};

inline void free_weights(unsigned char* data) { ::operator delete(data, weights_alignment); }

[[noreturn]] inline void refuse_weights(const char* path, const char* cause) {
  char message[1024];
  std::snprintf(message, sizeof message, "weights file '%.800s': %.200s", path, cause);
  fail(message);
}

/// The caller gives the result to free_weights.
inline unsigned char* read_weights(const char* path, std::size_t bytes, std::uint64_t expected_sum) {
  std::FILE* file = std::fopen(path, "rb");
  if (file == nullptr) refuse_weights(path, std::strerror(errno));
  auto* data = static_cast<unsigned char*>(::operator new(bytes, weights_alignment, std::nothrow));
  const char* fault = nullptr;
  if (data == nullptr) {
    fault = "out of memory";
  } else if (std::fread(data, 1, bytes, file) != bytes) {
    fault =
        std::ferror(file) != 0 ? std::strerror(errno) : "it is cut off, or wasn't written with this header";
  } else if (std::fgetc(file) != EOF || checksum(data, bytes) != expected_sum) {
    fault = "it is damaged, or wasn't written with this header";
  }
  std::fclose(file);
  if (fault == nullptr) return data;
  free_weights(data);
  refuse_weights(path, fault);
}

inline const unsigned char* load_weights(std::atomic<const LoadedWeights*>& loaded, const char* path,
                                         std::size_t bytes, std::uint64_t expected_sum) {
  const LoadedWeights* first = loaded.load(std::memory_order_acquire);
  for (const LoadedWeights* known = first; known != nullptr; known = known->next) {
    if (std::strcmp(known->path, path) == 0) return known->data;
  }
  unsigned char* data = read_weights(path, bytes, expected_sum);
  const std::size_t path_bytes = std::strlen(path) + 1;
  char* memory = static_cast<char*>(std::malloc(sizeof(LoadedWeights) + path_bytes));
  if (memory == nullptr) {
    free_weights(data);
    refuse_weights(path, "out of memory");
  }
  std::memcpy(memory + sizeof(LoadedWeights), path, path_bytes);
  auto* entry = new (memory) LoadedWeights{nullptr, nullptr, memory + sizeof(LoadedWeights)};
  do {
    entry->next = first;
    entry->data = first != nullptr ? first->data : data;
  } while (!loaded.compare_exchange_weak(first, entry, std::memory_order_acq_rel, std::memory_order_acquire));
  if (entry->data != data) free_weights(data);
  return entry->data;
}

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
