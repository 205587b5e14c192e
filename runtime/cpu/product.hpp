#pragma once

#include <cstdint>

#include "runtime/cpu/simd_memory.hpp"

// What the kernels of matrix products share.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {

/// Constant matrices are stored in panels of this many columns, [panel][depth][column], padded with zeros.
constexpr int panel_width = 16;

/// What is done to each sum: it starts from its column's bias, and is clamped at the end.
struct Finish {
  const float* bias;  ///< May be null. A whole vector may be read from any element.
  bool has_low;
  float low;
  bool has_high;
  float high;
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

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
