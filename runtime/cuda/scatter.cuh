#pragma once

#include <cstdint>

#include "runtime/cuda/kernel.cuh"
#include "runtime/cuda/layout.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

template <class T>
struct Update {
  std::int64_t offset;
  T value;
};

/// How many lower lanes have the same offset.
__device__ __forceinline__ int earlier_equals(std::int64_t offset) {
  const unsigned lane = threadIdx.x % 32;
#if __CUDA_ARCH__ >= 700
  return __popc(__match_any_sync(~0U, offset) & ((1U << lane) - 1));
#else
  int count = 0;
  for (unsigned other = 0; other < 32; ++other)
    count += __shfl_sync(~0U, offset, other) == offset && other < lane;
  return count;
#endif
}

/// A warp applies the updates at some positions, 32 at a time. Those that meet take turns.
template <class UpdateAt, class Apply>
__device__ __forceinline__ void apply_updates(const unsigned* positions, int count, UpdateAt update_at,
                                              Apply apply) {
  __syncwarp();
  for (int next = threadIdx.x % 32; next < padded(count, 32); next += 32) {
    const auto update = update_at(positions[lesser(next, count - 1)]);
    int turn = earlier_equals(update.offset);
    for (turn = next < count ? turn : -1; __any_sync(~0U, turn >= 0); --turn) {
      if (turn == 0) apply(update);
      __syncwarp();
    }
  }
}

/// A warp applies those of the updates below `count` that are its own, in their order. Its lanes look at
/// neighbouring positions, and queue what they find.
template <class IsOwn, class UpdateAt, class Apply>
__device__ __forceinline__ void scatter_by_warp(unsigned count, IsOwn is_own, UpdateAt update_at,
                                                Apply apply) {
  constexpr int batch = 8;
  constexpr int capacity = 32 * layout::scatter_queue_bytes / 4;
  const unsigned lane = threadIdx.x % 32;
  unsigned* const queue = shared_at<unsigned>(0) + threadIdx.x / 32 * capacity;
  int queued = 0;
  for (unsigned start = 0; start < count; start += batch * 32) {
    // The loads of a batch overlap, so positions beyond the last repeat it.
    bool is_found[batch];
#pragma unroll
    for (int step = 0; step < batch; ++step)
      is_found[step] = is_own(lesser(start + step * 32 + lane, count - 1));
#pragma unroll
    for (int step = 0; step < batch; ++step) {
      const unsigned position = start + step * 32 + lane;
      const unsigned found = __ballot_sync(~0U, is_found[step] && position < count);
      if ((found >> lane & 1) != 0) queue[queued + __popc(found & ((1U << lane) - 1))] = position;
      queued += __popc(found);
    }
    if (queued + batch * 32 <= capacity && start + batch * 32 < count) continue;
    apply_updates(queue, queued, update_at, apply);
    queued = 0;
  }
}

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
