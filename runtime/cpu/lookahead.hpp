#pragma once

#include <cstdint>

#include "runtime/config.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {

/// The memory that the next tile will touch. A tile's products ask for it a little at a time, so that tensors
/// which don't fit in the caches move while the processor multiplies.
class Lookahead {
 public:
  /// Elements [first, first + count) of a tensor of that size. They may lie beyond it.
  template <class T>
  ONNX2CPP_INLINE void add(const T* tensor, std::int64_t size, std::int64_t first, std::int64_t count) {
    if (size < fewest_bytes / std::int64_t{sizeof(T)} || count_ == most_runs) return;
    const std::uintptr_t start =
        reinterpret_cast<std::uintptr_t>(tensor) + static_cast<std::uintptr_t>(first) * sizeof(T);
    runs_[count_++] = {start, start + static_cast<std::uintptr_t>(count) * sizeof(T)};
  }

  ONNX2CPP_INLINE Lookahead* if_needed() { return count_ > 0 ? this : nullptr; }

  void fetch(std::int64_t lines) {
    for (; count_ > 0; --count_) {
      Run& run = runs_[count_ - 1];
      for (; run.next < run.end; run.next += line_bytes) {
        if (lines-- == 0) return;
        // NOLINTNEXTLINE(performance-no-int-to-ptr): a pointer may not leave its array
        __builtin_prefetch(reinterpret_cast<const void*>(run.next), 0, 2);
      }
    }
  }

 private:
  static constexpr std::int64_t fewest_bytes = 2 << 20;
  static constexpr std::uintptr_t line_bytes = 64;
  static constexpr int most_runs = 6;

  struct Run {
    std::uintptr_t next;
    std::uintptr_t end;
  };
  Run runs_[most_runs];
  int count_ = 0;
};

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
