#pragma once

#include <atomic>
#include <cstdlib>
#include <cstring>

#include "runtime/weights_file.hpp"

namespace onnx2cpp_runtime {

/// A path that has been found to hold a header's weights. Entries stay until the process ends, and all those
/// of one header point to the same data.
struct LoadedWeights {
  const LoadedWeights* next;
  const WeightsHead* head;
  const char* path;
};

inline namespace ONNX2CPP_TARGET {

/// An empty path is the format's own.
inline const unsigned char* fixed_weights(std::atomic<const LoadedWeights*>& loaded, const char* path,
                                          const WeightsFormat& format) {
  if (path == nullptr || *path == 0) path = format.default_path;
  const LoadedWeights* first = loaded.load(std::memory_order_acquire);
  for (const LoadedWeights* known = first; known != nullptr; known = known->next) {
    if (std::strcmp(known->path, path) == 0) return weights_after(known->head);
  }
  const WeightsHead* head = read_weights(path, format);
  const std::size_t path_bytes = std::strlen(path) + 1;
  char* memory = static_cast<char*>(std::malloc(sizeof(LoadedWeights) + path_bytes));
  if (memory == nullptr) {
    free_weights(head);
    refuse_weights(path, "out of memory");
  }
  std::memcpy(memory + sizeof(LoadedWeights), path, path_bytes);
  auto* entry = new (memory) LoadedWeights{nullptr, nullptr, memory + sizeof(LoadedWeights)};
  do {
    entry->next = first;
    entry->head = first != nullptr ? first->head : head;
  } while (!loaded.compare_exchange_weak(first, entry, std::memory_order_acq_rel, std::memory_order_acquire));
  if (entry->head != head) free_weights(head);
  return weights_after(entry->head);
}

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
