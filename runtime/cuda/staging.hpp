#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "runtime/cpu/threads.hpp"
#include "runtime/cuda/byte_copy.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// Where a port of a host call is on its way.
struct Route {
  Byte* caller;
  Byte* staged;  ///< Null for a registered buffer.
  Byte* far;     ///< The GPU's address of that, or of the registered buffer.
  Byte* near;
  std::size_t bytes;
  std::size_t cached_bytes;  ///< Of an input. The rest is staged past the caches.
  bool is_chunked;

  std::size_t graph_bytes() const { return is_chunked ? 0 : bytes; }

  void stage(std::size_t first, std::size_t count) const {
    if (staged == nullptr || count == 0) return;
    if (first >= cached_bytes) return copy_past_caches(staged + first, caller + first, count);
    std::memcpy(staged + first, caller + first, count);
  }
};

/// The threads that copy a large input to where the GPU fetches it. One core fills a quarter of the bus.
class Stagers {
 public:
  /// Without a count, they take at most a quarter of the cores that this thread may use. So a pinned thread
  /// stays alone.
  explicit Stagers(int count)
      : threads_(count != 0 ? count : lesser(greater(system_threads::usable_cores() / 4, 1), 4), "") {}

  /// Calls `copy(piece)` for each, roughly in order.
  template <class Copy>
  void share(std::int64_t count, const Copy& copy) const {
    // Each thread starts on a run of the rows, so those are dealt to the pieces in turns.
    const std::int64_t threads = threads_.count();
    const std::int64_t turns = pieces(count, threads);
    const auto copy_rows = [&](std::int64_t first, std::int64_t end) {
      for (std::int64_t row = first; row < end; ++row) {
        if (const std::int64_t piece = row % turns * threads + row / turns; piece < count) copy(piece);
      }
    };
    if (threads == 1) return copy_rows(0, count);
    const auto run = [](const void* body, std::int64_t first, std::int64_t end, unsigned char*) {
      (*static_cast<const decltype(copy_rows)*>(body))(first, end);
    };
    threads_.pool()->run({run, &copy_rows, turns * threads, 1, nullptr, 0}, layout::least_waking_work);
  }

 private:
  Threads threads_;
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
