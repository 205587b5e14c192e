#pragma once

#include <cstdint>

#include "runtime/config.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {

// A binary heap of positions, whose root is the last in the order that `before` defines.
// The standard library's isn't available on a device.

template <class Before>
ONNX2CPP_HOST_DEVICE void sift_down(std::int64_t* heap, std::int64_t count, std::int64_t slot,
                                    Before before) {
  const std::int64_t moving = heap[slot];
  for (std::int64_t child = 2 * slot + 1; child < count; child = 2 * slot + 1) {
    if (child + 1 < count && before(heap[child], heap[child + 1])) ++child;
    if (!before(moving, heap[child])) break;
    heap[slot] = heap[child];
    slot = child;
  }
  heap[slot] = moving;
}

template <class Before>
ONNX2CPP_HOST_DEVICE void build_heap(std::int64_t* heap, std::int64_t count, Before before) {
  for (std::int64_t slot = count / 2; slot-- > 0;) sift_down(heap, count, slot, before);
}

/// Moves the root to the end, which leaves a heap of count - 1, and returns it.
template <class Before>
ONNX2CPP_HOST_DEVICE std::int64_t pop_root(std::int64_t* heap, std::int64_t count, Before before) {
  const std::int64_t root = heap[0];
  heap[0] = heap[count - 1];
  sift_down(heap, count - 1, 0, before);
  return heap[count - 1] = root;
}

template <class Before>
ONNX2CPP_HOST_DEVICE void drain_heap(std::int64_t* heap, std::int64_t count, Before before) {
  for (; count > 1; --count) pop_root(heap, count, before);
}

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
