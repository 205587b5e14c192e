#pragma once

#include <cstdint>

#include "runtime/cpu/lookahead.hpp"
#include "runtime/cpu/simd_memory.hpp"

// What the kernels of matrix products share.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {

/// What is done to each sum: it starts from its column's bias, and is clamped at the end.
struct Finish {
  const float* bias;  ///< May be null. A whole vector may be read from any element.
  bool has_low;
  float low;
  bool has_high;
  float high;
  Lookahead* lookahead = nullptr;  ///< Advanced after each block of sums.
};

template <int Outer, int Inner>
ONNX2CPP_INLINE void clamp_sums(simd::Floats (&sums)[Outer][Inner], const Finish& finish) {
  if (finish.has_low) {
    const simd::Floats low = simd::splat(finish.low);
    ONNX2CPP_UNROLL_BY(32)
    for (int n = 0; n < Outer * Inner; ++n)
      sums[n / Inner][n % Inner] = simd::at_least(low, sums[n / Inner][n % Inner]);
  }
  if (finish.has_high) {
    const simd::Floats high = simd::splat(finish.high);
    ONNX2CPP_UNROLL_BY(32)
    for (int n = 0; n < Outer * Inner; ++n)
      sums[n / Inner][n % Inner] = simd::at_most(high, sums[n / Inner][n % Inner]);
  }
}

/// Calls `add(first, end)`, which adds those steps to the sums, until all are in.
template <bool IsDeep, class Sum, int Rows, int Vectors, class Add>
ONNX2CPP_INLINE void sum_in_blocks(Sum (&sums)[Rows][Vectors], std::int64_t steps, const Add& add) {
  if constexpr (!IsDeep) {
    add(0, steps);
  } else {
    // The error is least where there are as many blocks as steps in one.
    std::int64_t length =
        steps > layout::longest_plain_sum ? layout::summed_block : layout::longest_plain_sum;
    while (length * length * 4 <= steps) length *= 2;
    // The compiler must keep these out of the registers, which the sums fill.
    volatile Sum earlier[Rows * Vectors];
    for (std::int64_t first = 0;; first += length) {
      const bool is_last = steps - first <= length;
      add(first, is_last ? steps : first + length);
      if (first > 0) {
        ONNX2CPP_UNROLL_BY(32)
        for (int n = 0; n < Rows * Vectors; ++n) sums[n / Vectors][n % Vectors] += earlier[n];
      }
      if (is_last) return;
      ONNX2CPP_UNROLL_BY(32)
      for (int n = 0; n < Rows * Vectors; ++n) {
        earlier[n] = sums[n / Vectors][n % Vectors];
        sums[n / Vectors][n % Vectors] = Sum{};
      }
    }
  }
}

template <class T, class Sum, int Rows, int Vectors>
ONNX2CPP_INLINE void store_sums(const Sum (&sums)[Rows][Vectors], T* output, std::int64_t pitch,
                                int last_count) {
  const auto store_all = [&](int count) ONNX2CPP_INLINED {
    ONNX2CPP_UNROLL_BY(32)
    for (int n = 0; n < Rows * Vectors; ++n) {
      simd::store_raw(output + n / Vectors * pitch + n % Vectors * simd::lanes,
                      reinterpret_cast<simd::Vector<T>>(sums[n / Vectors][n % Vectors]),
                      n % Vectors == Vectors - 1 ? count : simd::lanes);
    }
  };
  last_count == simd::lanes ? store_all(simd::lanes) : store_all(last_count);
}

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
