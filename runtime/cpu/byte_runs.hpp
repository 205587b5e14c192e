#pragma once

#include <cstdint>
#include <cstring>

#include "runtime/cpu/simd_loops.hpp"
#include "runtime/cpu/simd_words.hpp"

// Pools and sums of runs of bytes, in integers.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace bytes {

ONNX2CPP_INLINE const std::uint8_t* zeros() { return reinterpret_cast<const std::uint8_t*>(simd::zeros); }

/// The largest of the sources at each place, by whole vectors of bytes, and then by halves of those.
template <int Width = sizeof(simd::Floats), int Sources>
ONNX2CPP_INLINE void store_largest(std::uint8_t* target, const std::uint8_t* const (&sources)[Sources],
                                   std::int64_t count, std::int64_t first = 0) {
  while (count - first >= Width) {
    auto largest = simd::load_raw<std::uint8_t, Width>(sources[0] + first);
    ONNX2CPP_UNROLL_BY(32)
    for (int n = 1; n < Sources; ++n) {
      const auto next = simd::load_raw<std::uint8_t, Width>(sources[n] + first);
      largest = largest > next ? largest : next;
    }
    std::memcpy(target + first, &largest, Width);
    first += Width;
    if (Width < sizeof(simd::Floats)) break;
  }
  if constexpr (Width > 1) store_largest<Width / 2>(target, sources, count, first);
}

/// clamp((left * left_factor + right * right_factor + start) >> bits, low, high)
struct FixedPointSum {
  std::int32_t left_factor;
  std::int32_t right_factor;
  std::int32_t start;
  int bits;
  std::uint8_t low;
  std::uint8_t high;

  ONNX2CPP_INLINE void operator()(std::uint8_t* target, const std::uint8_t* left, const std::uint8_t* right,
                                  std::int64_t extent) const {
    namespace ints = simd::ints;
    simd::for_vectors(extent, [&](std::int64_t first, int count) ONNX2CPP_INLINED {
      const auto term = [&](const std::uint8_t* source, std::int32_t factor) ONNX2CPP_INLINED {
        const simd::Ints values =
            count == simd::lanes ? simd::load_widened(source + first)
                                 : simd::widened<std::uint8_t>(
                                       simd::load_part<std::uint8_t, simd::lanes>(source + first, count));
        // Settled, or the compiler multiplies by a long chain of shifts.
        return ints::mul(values, simd::settled(ints::splat(factor)));
      };
      const simd::Ints sum =
          ints::add(ints::add(term(left, left_factor), ints::splat(start)), term(right, right_factor));
      const simd::Ints result = ints::min(ints::max(sum >> bits, ints::splat(low)), ints::splat(high));
      simd::store_raw(target + first, simd::narrowed<std::uint8_t>(result), count);
    });
  }
};

}  // namespace bytes
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
