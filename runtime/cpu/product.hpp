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
