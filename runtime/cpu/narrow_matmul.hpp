#pragma once

#include <cstdint>
#include <cstring>

#include "runtime/cpu/matmul.hpp"

// Products whose columns fill half a panel or less. Each column takes several lanes, for consecutive terms of
// the depth, and those are added at the end.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace simd {

template <int... Lane>
ONNX2CPP_INLINE Floats repeated_pair(double pair, std::integer_sequence<int, Lane...>) {
  return reinterpret_cast<Floats>(Vector<double, lanes / 2>{(static_cast<void>(Lane), pair)...});
}

/// Two or four floats, repeated through the lanes.
template <int Count>
ONNX2CPP_INLINE Floats repeated(const float* source) {
  if constexpr (Count == 2) {
    double pair;
    std::memcpy(&pair, source, sizeof pair);
    return repeated_pair(pair, Lanes<lanes / 2>());
  } else {
#if defined(__AVX2__)
    // GCC would load them first, and then shuffle.
    Floats result;
    const auto& four = *reinterpret_cast<const float(*)[4]>(source);
#if defined(__AVX512F__)
    asm("vbroadcastf32x4 {%1, %0|%0, %1}" : "=v"(result) : "m"(four));
#else
    asm("vbroadcastf128 {%1, %0|%0, %1}" : "=x"(result) : "m"(four));
#endif
    return result;
#else
    return load(source);
#endif
  }
}

/// The sums of neighbouring lanes: those of the first vector, then those of the second.
template <int... Lane>
ONNX2CPP_INLINE Floats add_neighbours(Floats first, Floats second, std::integer_sequence<int, Lane...>) {
  return shuffle<(2 * Lane)...>(first, second) + shuffle<(2 * Lane + 1)...>(first, second);
}

/// The sum of each vector's lanes, where there are as many vectors as lanes.
template <int Count>
ONNX2CPP_INLINE Floats add_lanes(const Floats* vectors) {
  if constexpr (Count == 1) {
    return *vectors;
  } else {
    return add_neighbours(add_lanes<Count / 2>(vectors), add_lanes<Count / 2>(vectors + Count / 2),
                          Lanes<lanes>());
  }
}

}  // namespace simd

/// The right side is one panel, [step][column][term], and the bias is repeated to fill one.
template <int Width, int Terms, class Left = Dense, bool IsDeep = false>
struct NarrowMatMul {
  const float* left;
  const float* right;
  float* output;
  std::int64_t depth;  ///< A positive multiple of the terms.
  Finish finish;
  Left places{};

  using Sum = simd::Floats;
  static constexpr std::int64_t columns = layout::panel_width;
  static constexpr Storage storage = Storage::panels;
  static constexpr bool is_deep = IsDeep;
  static constexpr int terms_per_step = Terms;
  static constexpr int sum_registers = MatMul<storage>::sum_registers;

  static ONNX2CPP_INLINE Sum start(std::int64_t /*column*/) { return Sum{}; }
  static ONNX2CPP_INLINE Sum weights(const float* source) { return simd::load(source); }
  static ONNX2CPP_INLINE Sum value(const float* source) { return simd::repeated<Terms>(source); }
  static ONNX2CPP_INLINE Sum add(Sum value, Sum weights, Sum sum) {
    return simd::multiply_add(value, weights, sum);
  }

  template <int Rows, int Vectors>
  ONNX2CPP_INLINE void store(Sum (&sums)[Rows][Vectors], std::int64_t row, std::int64_t /*column*/,
                             int /*last_count*/) const {
    using simd::lanes;
    constexpr int pitch = columns / Terms;
    constexpr int count = (Rows * pitch + lanes - 1) / lanes;
    const auto pair = [&](int first) ONNX2CPP_INLINED {
      const auto sum = [&](int n) ONNX2CPP_INLINED { return sums[n / Vectors % Rows][n % Vectors]; };
      return simd::add_neighbours(sum(first), sum(first + 1), simd::Lanes<lanes>());
    };
    Sum totals[1][count];  // [row][pitch]
    ONNX2CPP_UNROLL_BY(16)
    for (int n = 0; n < count; ++n) {
      totals[0][n] =
          Terms == 2 ? pair(2 * n) : simd::add_neighbours(pair(4 * n), pair(4 * n + 2), simd::Lanes<lanes>());
      totals[0][n] += simd::load(finish.bias + n * lanes % columns);
    }
    clamp_sums(totals, finish);
    float* const target = output + row * Width;
    if constexpr (Width == pitch) {
      store_sums(totals, target, 0, Rows * Width - (count - 1) * lanes);
    } else {
      float padded[count * lanes];
      store_sums(totals, padded, 0, lanes);
      ONNX2CPP_UNROLL_BY(8)
      for (int r = 0; r < Rows; ++r)
        std::memcpy(target + r * Width, padded + r * pitch, Width * sizeof(float));
    }
  }
};

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
