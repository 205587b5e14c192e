#pragma once

#include <cstdint>

#include "runtime/cuda/kernel.cuh"
#include "runtime/cuda/layout.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// The low bits of a key tell it from all others, since an output has fewer than 2^31 elements.
struct RowKey {
  std::int64_t key;
  bool counts;
};

/// A warp joins the updates in some places of a queue, which all go to one row. Its lanes take the columns.
template <class T, class PositionAt, class OffsetAt, class ValueAt, class Join>
__device__ __forceinline__ void join_row(T* output, PositionAt position_at, unsigned places, unsigned columns,
                                         OffsetAt offset_at, ValueAt value_at, Join join) {
  constexpr int batch = 8;
  const unsigned first = position_at(__ffs(places) - 1);
  for (unsigned column = threadIdx.x % 32; column < columns; column += 32) {
    T* const target = output + offset_at(first, column);
    T total = *target;
    for (unsigned left = places; left != 0;) {
      const int count = __popc(left);
      decltype(value_at(0, 0)) values[batch];
#pragma unroll
      for (auto& value : values) {
        value = value_at(left != 0 ? position_at(__ffs(left) - 1) : first, column);
        left &= left - 1;
      }
#pragma unroll
      for (int step = 0; step < batch; ++step) total = step < count ? join(total, values[step]) : total;
    }
    *target = total;
  }
}

/// Sets a bit for each position of a stretch. Those from `count` on mean nothing.
template <int Threads, class IsOwn>
__device__ __forceinline__ void mark_finds(unsigned* marks, unsigned count, IsOwn is_own) {
  constexpr unsigned batch = 4;
  const auto mark = [&](unsigned first, auto position_at) {
    bool is_found[batch];
#pragma unroll
    for (unsigned step = 0; step < batch; ++step)
      is_found[step] = is_own(position_at(first + step * Threads + threadIdx.x % 32));
#pragma unroll
    for (unsigned step = 0; step < batch; ++step) {
      const unsigned found = __ballot_sync(~0U, is_found[step]);
      if (threadIdx.x % 32 == 0) marks[first / 32 + step * (Threads / 32)] = found;
    }
  };
  unsigned first = threadIdx.x / 32 * 32;
#pragma unroll 2
  for (; first + (batch - 1) * Threads + 32 <= count; first += batch * Threads)
    mark(first, [](unsigned position) { return position; });
  // The loads of a batch overlap, so positions beyond the last repeat it.
  if (first < count) mark(first, [&](unsigned position) { return lesser(position, count - 1); });
  __syncthreads();
}

/// Lists the marked positions in their order, and returns how many they are.
template <int Threads>
__device__ __forceinline__ unsigned queue_finds(std::uint16_t* queue, unsigned* totals, unsigned found) {
  const unsigned lane = threadIdx.x % 32;
  unsigned through = __popc(found);
#pragma unroll
  for (unsigned distance = 1; distance < 32; distance *= 2) {
    const unsigned lower = __shfl_up_sync(~0U, through, distance);
    through += lane >= distance ? lower : 0;
  }
  if (lane == 31) totals[threadIdx.x / 32] = through;
  __syncthreads();
  unsigned place = through - __popc(found);
  unsigned queued = 0;
#pragma unroll
  for (unsigned warp = 0; warp < Threads / 32; ++warp) {
    place += warp < threadIdx.x / 32 ? totals[warp] : 0;
    queued += totals[warp];
  }
  for (; found != 0; found &= found - 1) queue[place++] = threadIdx.x * 32 + __ffs(found) - 1;
  __syncthreads();
  return queued;
}

/// A block applies, in their order, those updates below `count` whose keys are `owner` modulo `Owners`. It
/// queues those of a stretch, and each warp then takes some of the keys.
template <int Threads, int Owners, class T, class KeyAt, class OffsetAt, class ValueAt, class Join>
__device__ __forceinline__ void scatter_rows(T* output, unsigned owner, unsigned count, unsigned columns,
                                             KeyAt key_at, OffsetAt offset_at, ValueAt value_at, Join join) {
  constexpr unsigned stretch = 32 * Threads;
  constexpr unsigned warps = Threads / 32;
  static_assert(2 * stretch + 4 * Threads + 4 * warps <= Threads * layout::row_queue_bytes);
  auto* const queue = shared_at<std::uint16_t>(0);
  auto* const marks = shared_at<unsigned>(2 * stretch);
  const unsigned lane = threadIdx.x % 32;

  for (unsigned start = 0; start < count; start += stretch) {
    const unsigned length = lesser(count - start, stretch);
    mark_finds<Threads>(marks, length, [&](unsigned position) {
      const RowKey row = key_at(start + position);
      return row.counts && static_cast<unsigned>(row.key) % Owners == owner;
    });
    const unsigned own_positions = lesser(length - lesser(threadIdx.x * 32, length), 32U);
    const unsigned found = own_positions == 0 ? 0 : marks[threadIdx.x] & ~0U >> (32 - own_positions);
    const unsigned queued = queue_finds<Threads>(queue, marks + Threads, found);
    // Reports an index that is out of range.
    for (unsigned place = threadIdx.x; place < queued && columns != 0; place += Threads)
      offset_at(start + queue[place], 0);
    for (unsigned first = 0; first < queued; first += 32) {
      const auto position_at = [&](unsigned place) { return start + queue[first + place]; };
      const auto key = static_cast<unsigned>(key_at(position_at(lesser(lane, queued - 1 - first))).key);
      unsigned pending =
          __ballot_sync(~0U, first + lane < queued && key / Owners % warps == threadIdx.x / 32);
      while (pending != 0) {
        const unsigned same = pending & __ballot_sync(~0U, key == __shfl_sync(~0U, key, __ffs(pending) - 1));
        join_row(output, position_at, same, columns, offset_at, value_at, join);
        pending &= ~same;
      }
    }
  }
}

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
