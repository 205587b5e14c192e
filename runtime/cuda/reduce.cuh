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

  __device__ void take(float next, std::int64_t) { block += next; }
  /// Follows each batch of terms.
  __device__ void count(unsigned taken) {
    if ((terms += taken) >= layout::summed_block) *this = {result()};
  }
  __device__ float result() const { return blocks + block; }
};

/// The position of the first extreme. A NaN beats every number. Branches would cost more than all the tests.
template <class T, bool Greatest>
struct Extreme {
  static constexpr unsigned nowhere = ~0U;

  T value{};
  unsigned position = nowhere;

  __device__ static bool beats(T left, T right) {
    return !(Greatest ? left <= right : right <= left) & !scalar::is_nan(right);
  }
  /// Positions rise from one call to the next.
  __device__ void take(T next, std::int64_t next_position) {
    keep({next, static_cast<unsigned>(next_position)}, (position == nowhere) | beats(next, value));
  }
  __device__ void merge(const Extreme& other) {
    const bool is_earlier_equal = (other.position < position) & !beats(value, other.value);
    keep(other, (other.position != nowhere) &
                    ((position == nowhere) | beats(other.value, value) | is_earlier_equal));
  }
  __device__ void keep(const Extreme& other, bool is_better) {
    value = is_better ? other.value : value;
    position = is_better ? other.position : position;
  }
  __device__ std::int64_t result() const { return position == nowhere ? 0 : position; }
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

template <int Lanes>
__device__ void join_lanes(LongSum& accumulator) {
  Sum<float> sum{accumulator.result()};
  join_lanes<Lanes>(sum);
  accumulator = {sum.value};
}

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
