#pragma once

#include <cstdint>

#include "runtime/cuda/kernel.cuh"
#include "runtime/cuda/layout.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// An update of a whole row, in a block's queue.
struct RowUpdate {
  unsigned position;
  unsigned key;  ///< Equal for updates of one row.
};

/// The low bits of a key tell it from all others, since an output has fewer than 2^31 elements.
struct RowKey {
  std::int64_t key;
  bool counts;
};

/// A warp joins the updates in some places of a queue, which all go to one row. Its lanes take the columns.
template <class T, class OffsetAt, class ValueAt, class Join>
__device__ __forceinline__ void join_row(T* output, const RowUpdate* queue, unsigned places, unsigned columns,
                                         OffsetAt offset_at, ValueAt value_at, Join join) {
  constexpr int batch = 8;
  const unsigned first = queue[__ffs(places) - 1].position;
  for (unsigned column = threadIdx.x % 32; column < columns; column += 32) {
    T* const target = output + offset_at(first, column);
    T total = *target;
    for (unsigned left = places; left != 0;) {
      const int count = __popc(left);
      decltype(value_at(0, 0)) values[batch];
#pragma unroll
      for (auto& value : values) {
        value = value_at(left != 0 ? queue[__ffs(left) - 1].position : first, column);
        left &= left - 1;
      }
#pragma unroll
      for (int step = 0; step < batch; ++step) total = step < count ? join(total, values[step]) : total;
    }
    *target = total;
  }
}

/// A block applies, in their order, those updates below `count` whose keys are `owner` modulo `Owners`. It
/// queues them, and each warp then takes some of the keys.
template <int Threads, int Owners, class T, class KeyAt, class OffsetAt, class ValueAt, class Join>
__device__ __forceinline__ void scatter_rows(T* output, unsigned owner, unsigned count, unsigned columns,
                                             KeyAt key_at, OffsetAt offset_at, ValueAt value_at, Join join) {
  constexpr unsigned batch = 8;
  constexpr unsigned capacity = batch * Threads;
  constexpr unsigned warps = Threads / 32;
  static_assert(capacity * sizeof(RowUpdate) + warps * 4 <= Threads * layout::row_queue_bytes);
  RowUpdate* const queue = shared_at<RowUpdate>(0);
  unsigned* const finds = shared_at<unsigned>(capacity * sizeof(RowUpdate));
  const unsigned lane = threadIdx.x % 32;
  const unsigned warp = threadIdx.x / 32;

  const auto apply = [&](unsigned queued) {
    // Reports an index that is out of range.
    for (unsigned place = threadIdx.x; place < queued && columns != 0; place += Threads)
      offset_at(queue[place].position, 0);
    for (unsigned first = 0; first < queued; first += 32) {
      const unsigned key = queue[lesser(first + lane, queued - 1)].key;
      unsigned pending = __ballot_sync(~0U, first + lane < queued && key / Owners % warps == warp);
      while (pending != 0) {
        const unsigned same = pending & __ballot_sync(~0U, key == __shfl_sync(~0U, key, __ffs(pending) - 1));
        join_row(output, queue + first, same, columns, offset_at, value_at, join);
        pending &= ~same;
      }
    }
  };

  // A stretch that the queue has no room for is looked at again once that is empty.
  for (unsigned start = 0, queued = 0; start < count || queued != 0;) {
    const unsigned own_start = start + warp * batch * 32 + lane;
    unsigned keys[batch];
    unsigned found[batch];
    unsigned own_finds = 0;
    if (start < count) {
      RowKey wide_keys[batch];
#pragma unroll
      for (unsigned step = 0; step < batch; ++step)
        wide_keys[step] = key_at(lesser(own_start + step * 32, count - 1));
#pragma unroll
      for (unsigned step = 0; step < batch; ++step) {
        keys[step] = static_cast<unsigned>(wide_keys[step].key);
        found[step] = __ballot_sync(
            ~0U, own_start + step * 32 < count && wide_keys[step].counts && keys[step] % Owners == owner);
        own_finds += __popc(found[step]);
      }
    }
    if (lane == 0) finds[warp] = own_finds;
    __syncthreads();
    unsigned place = queued;
    unsigned end = queued;
#pragma unroll
    for (unsigned other = 0; other < warps; ++other) {
      place += other < warp ? finds[other] : 0;
      end += finds[other];
    }
    if (start < count && end <= capacity) {
#pragma unroll
      for (unsigned step = 0; step < batch; ++step) {
        if ((found[step] >> lane & 1) != 0)
          queue[place + __popc(found[step] & ((1U << lane) - 1))] = {own_start + step * 32, keys[step]};
        place += __popc(found[step]);
      }
      queued = end;
      start += capacity;
    } else {
      apply(queued);
      queued = 0;
    }
    __syncthreads();
  }
}

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
