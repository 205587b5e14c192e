#pragma once

#include <cstdint>
#include <type_traits>

#include "runtime/cuda/kernel.cuh"
#include "runtime/cuda/layout.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// A whole block's way to the smallest keys of a row. Among equal keys the earlier comes first.
template <int Threads, class Key>
class Selection {
 public:
  __device__ Selection(const Key* keys, std::int64_t* positions, unsigned count, unsigned wanted)
      : keys_(keys), positions_(positions), count_(count), wanted_(wanted) {}

  __device__ __forceinline__ void run() {
    if (count_ <= capacity || wanted_ == count_) {
      for (unsigned position = threadIdx.x; position < count_; position += Threads) keep(position, position);
    } else {
      keep_smallest();
    }
    __syncthreads();
    wanted_ <= capacity ? rank(count_ <= capacity ? count_ : wanted_) : sort();
    __syncthreads();
  }

 private:
  using Bits = std::make_unsigned_t<Key>;
  static constexpr unsigned capacity = layout::most_ranked_keys;
  static constexpr unsigned warps = Threads / 32;

  struct Shared {
    Key keys[capacity];
    unsigned positions[capacity];
    unsigned bins[256];
    unsigned below[32];  ///< By warp.
    unsigned equal[32];
  };
  static_assert(sizeof(Shared) <= layout::selection_bytes);

  __device__ static Shared& shared() { return *shared_at<Shared>(0); }
  __device__ static unsigned lane() { return threadIdx.x % 32; }
  __device__ static unsigned lower_lanes(unsigned lanes) { return __popc(lanes & ((1U << lane()) - 1)); }
  /// In the order of the keys.
  __device__ Bits bits_at(unsigned position) const {
    return static_cast<Bits>(keys_[position]) ^ Bits { 1 } << (8 * sizeof(Bits) - 1);
  }

  __device__ void keep(unsigned place, unsigned position) const {
    if (wanted_ > capacity) {
      positions_[place] = position;
    } else {
      shared().keys[place] = keys_[position];
      shared().positions[place] = position;
    }
  }

  /// The last key that is wanted, a byte at a time. `ties` gets how many of its equals are.
  __device__ Bits find_limit(unsigned& ties) const {
    unsigned* const bins = shared().bins;
    Bits limit = 0;
    ties = wanted_;
#pragma unroll 1
    for (int shift = 8 * sizeof(Bits) - 8; shift >= 0; shift -= 8) {
      for (unsigned bin = threadIdx.x; bin < 256; bin += Threads) bins[bin] = 0;
      __syncthreads();
      for (unsigned start = threadIdx.x; start < count_; start += 8 * Threads) {
        Bits digits[8];
#pragma unroll
        for (int step = 0; step < 8; ++step)
          digits[step] = (bits_at(lesser(start + step * Threads, count_ - 1)) ^ limit) >> shift;
#pragma unroll
        for (int step = 0; step < 8; ++step) {
          if (digits[step] < 256 && start + step * Threads < count_) atomicAdd(bins + digits[step], 1U);
        }
      }
      __syncthreads();
      unsigned own = 0;
      for (unsigned bin = 8 * lane(); bin < 8 * lane() + 8; ++bin) own += bins[bin];
      unsigned through = own;
      for (unsigned distance = 1; distance < 32; distance *= 2) {
        const unsigned lower = __shfl_up_sync(~0U, through, distance);
        through += lane() >= distance ? lower : 0;
      }
      const int finder = __ffs(__ballot_sync(~0U, through >= ties)) - 1;
      ties -= __shfl_sync(~0U, through - own, finder);
      unsigned bin = 8 * finder;
      for (; bins[bin] < ties; ++bin) ties -= bins[bin];
      limit |= Bits{bin} << shift;
      __syncthreads();
    }
    return limit;
  }

  /// Each warp has a stretch of the row, so that equal keys stay in their order.
  __device__ void keep_smallest() const {
    unsigned ties = 0;
    const Bits limit = find_limit(ties);
    const unsigned warp = threadIdx.x / 32;
    const unsigned stretch = padded(pieces(count_, warps), 32);
    const unsigned end = lesser(count_, (warp + 1) * stretch);
    unsigned below = 0;
    unsigned equal = 0;
    const auto walk = [&](bool keeps) {
      for (unsigned start = warp * stretch; start < end; start += 4 * 32) {
        Bits bits[4];
#pragma unroll
        for (int step = 0; step < 4; ++step)
          bits[step] = bits_at(lesser(start + step * 32 + lane(), end - 1));
#pragma unroll
        for (int step = 0; step < 4; ++step) {
          const unsigned position = start + step * 32 + lane();
          const unsigned belows = __ballot_sync(~0U, position < end && bits[step] < limit);
          const unsigned equals = __ballot_sync(~0U, position < end && bits[step] == limit);
          const unsigned place =
              bits[step] < limit ? below + lower_lanes(belows) : equal + lower_lanes(equals);
          if (keeps && position < end && bits[step] <= limit && place < wanted_) keep(place, position);
          below += __popc(belows);
          equal += __popc(equals);
        }
      }
    };
    walk(false);
    if (lane() == 0) {
      shared().below[warp] = below;
      shared().equal[warp] = equal;
    }
    __syncthreads();
    below = 0;
    equal = wanted_ - ties;
    for (unsigned earlier = 0; earlier < warp; ++earlier) {
      below += shared().below[earlier];
      equal += shared().equal[earlier];
    }
    walk(true);
  }

  __device__ void rank(unsigned kept) const {
    for (unsigned own = threadIdx.x; own < kept; own += Threads) {
      const Key key = shared().keys[own];
      unsigned before = 0;
#pragma unroll 8
      for (unsigned other = 0; other < kept; ++other) {
        const Key other_key = shared().keys[other];
        before += (other < own ? other_key <= key : other_key < key) ? 1 : 0;
      }
      if (before < wanted_) positions_[before] = shared().positions[own];
    }
  }

  /// A bitonic network whose pairs all ascend, so that the pairs beyond the end can be left out.
  __device__ void sort() const {
    for (unsigned run = 1; run < wanted_; run *= 2) {
      for (unsigned half = run; half > 0; half /= 2) {
        for (unsigned pair = threadIdx.x;; pair += Threads) {
          const unsigned low = pair + (pair & ~(half - 1));
          const unsigned high = low ^ (half == run ? 2 * half - 1 : half);
          if (low >= wanted_) break;
          if (high >= wanted_) continue;
          const std::int64_t first = positions_[low];
          const std::int64_t second = positions_[high];
          if (first < second ? keys_[first] <= keys_[second] : keys_[first] < keys_[second]) continue;
          positions_[low] = second;
          positions_[high] = first;
        }
        __syncthreads();
      }
    }
  }

  const Key* keys_;
  std::int64_t* positions_;
  unsigned count_;
  unsigned wanted_;
};

/// As the routine of that name, by all threads of a block.
template <int Threads, class Key>
__device__ __forceinline__ void select_smallest(std::int64_t row, const Key* keys, std::int64_t* positions,
                                                std::int64_t count, std::int64_t wanted) {
  if (wanted != 0) Selection<Threads, Key>(keys + row * count, positions + row * wanted, count, wanted).run();
}

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
