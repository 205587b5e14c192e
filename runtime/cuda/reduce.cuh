#pragma once

#include <cstdint>
#include <cstring>

#include "runtime/cuda/kernel.cuh"
#include "runtime/cuda/layout.hpp"
#include "runtime/scalar.hpp"

// Reductions. Threads join their parts in a fixed order, so that every run gives the same bits.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

#define ONNX2CPP_ACCUMULATOR(Name, operation)                                                   \
  template <class T>                                                                            \
  struct Name {                                                                                 \
    T value;                                                                                    \
    __device__ void take(T next, std::int64_t) { value = scalar::operation(value, next); }      \
    __device__ void merge(const Name& other) { value = scalar::operation(value, other.value); } \
    __device__ T result() const { return value; }                                               \
  };
ONNX2CPP_ACCUMULATOR(Sum, add)
ONNX2CPP_ACCUMULATOR(Product, mul)
ONNX2CPP_ACCUMULATOR(Minimum, min)
ONNX2CPP_ACCUMULATOR(Maximum, max)
#undef ONNX2CPP_ACCUMULATOR

/// Adds its terms in blocks, so that it loses few digits however many there are.
struct LongSum {
  float blocks = 0;
  float block = 0;
  unsigned terms = 0;

  __device__ void take(float next, std::int64_t) {
    block += next;
    if (++terms % layout::summed_block != 0) return;
    blocks += block;
    block = 0;
  }
  __device__ void merge(const LongSum& other) { *this = {result() + other.result()}; }
  __device__ float result() const { return blocks + block; }
};

/// The position of the first extreme. A NaN beats every number.
template <class T, bool Greatest>
struct Extreme {
  T value{};
  std::int64_t position = -1;

  __device__ static bool beats(T left, T right) {
    if (scalar::is_nan(left) || scalar::is_nan(right)) return !scalar::is_nan(right);
    return Greatest ? right < left : left < right;
  }
  /// Positions rise from one call to the next.
  __device__ void take(T next, std::int64_t next_position) {
    if (position < 0 || beats(next, value)) *this = {next, next_position};
  }
  __device__ void merge(const Extreme& other) {
    if (other.position < 0) return;
    const bool is_earlier_equal = other.position < position && !beats(value, other.value);
    if (position < 0 || beats(other.value, value) || is_earlier_equal) *this = other;
  }
  __device__ std::int64_t result() const { return greater<std::int64_t>(position, 0); }
};

template <class T>
using ArgMinimum = Extreme<T, false>;
template <class T>
using ArgMaximum = Extreme<T, true>;

template <class Accumulator>
struct AccumulatorWords {
  unsigned words[pieces(sizeof(Accumulator), 4)];

  __device__ static AccumulatorWords of(const Accumulator& accumulator) {
    AccumulatorWords result{};
    memcpy(result.words, &accumulator, sizeof accumulator);
    return result;
  }
  __device__ Accumulator value() const {
    Accumulator accumulator{};
    memcpy(static_cast<void*>(&accumulator), words, sizeof accumulator);
    return accumulator;
  }
};

/// Joins the parts of `Lanes` neighbouring threads in the first of them. More than a warp must be the block.
template <int Lanes, class Accumulator>
__device__ void join_lanes(Accumulator& accumulator) {
  using Words = AccumulatorWords<Accumulator>;
  if constexpr (Lanes <= 32) {
    const unsigned group = ~0U >> (32 - Lanes) << (threadIdx.x % 32 / Lanes * Lanes);
#pragma unroll
    for (int distance = Lanes / 2; distance > 0; distance /= 2) {
      Words other = Words::of(accumulator);
      for (unsigned& word : other.words) word = __shfl_xor_sync(group, word, distance);
      accumulator.merge(other.value());
    }
  } else {
    __shared__ Words parts[Lanes / 32];
    join_lanes<32>(accumulator);
    if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = Words::of(accumulator);
    __syncthreads();
    if (threadIdx.x < Lanes / 32) {
      accumulator = parts[threadIdx.x].value();
      join_lanes<Lanes / 32>(accumulator);
    }
    __syncthreads();
  }
}

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
