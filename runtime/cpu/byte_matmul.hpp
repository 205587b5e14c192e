#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "runtime/cpu/matmul.hpp"

// Products of unsigned by signed bytes, with exact 32-bit sums. A lane takes a word of four terms at a time.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace bytes {

using simd::Words;

// Each target has a form for the two factors, and `add`. Arm's instructions take two signed factors, so there
// `shift` is taken off each left byte.
#if defined(__AVX512VNNI__) || (defined(__AVXVNNI__) && !defined(__AVX512F__))
using Factor = Words;
constexpr std::uint32_t shift = 0;
ONNX2CPP_INLINE Factor left_factor(Words words) { return words; }
ONNX2CPP_INLINE Factor right_factor(Words words) { return words; }
ONNX2CPP_INLINE Words add(Factor left, Factor right, Words sum) {
#if defined(__AVX512VNNI__)
  asm("vpdpbusd {%2, %1, %0|%0, %1, %2}" : "+v"(sum) : "v"(left), "v"(right));
#else
  asm("%{vex%} vpdpbusd {%2, %1, %0|%0, %1, %2}" : "+x"(sum) : "x"(left), "x"(right));
#endif
  return sum;
}
#elif defined(__aarch64__)
using Factor = Words;
constexpr std::uint32_t shift = 128;
ONNX2CPP_INLINE Factor left_factor(Words words) { return words ^ 0x80808080U; }
ONNX2CPP_INLINE Factor right_factor(Words words) { return words; }
ONNX2CPP_INLINE Words add(Factor left, Factor right, Words sum) {
#if defined(__ARM_FEATURE_DOTPROD)
  asm("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(left), "w"(right));
  return sum;
#else
  Words low;
  Words high;
  asm("smull %0.8h, %2.8b, %3.8b\n\tsmull2 %1.8h, %2.16b, %3.16b\n\t"
      "saddlp %0.4s, %0.8h\n\tsaddlp %1.4s, %1.8h\n\taddp %0.4s, %0.4s, %1.4s"
      : "=&w"(low), "=&w"(high)
      : "w"(left), "w"(right));
  return sum + low;
#endif
}
#else
/// The bytes as 16-bit numbers. x86 can multiply bytes directly too, but saturates the sums of their pairs.
struct Factor {
  simd::Vector<std::int16_t, 2 * simd::lanes> even;
  simd::Vector<std::int16_t, 2 * simd::lanes> odd;
};
using Shorts = decltype(Factor::even);
using UnsignedShorts = simd::Vector<std::uint16_t, 2 * simd::lanes>;
constexpr std::uint32_t shift = 0;
ONNX2CPP_INLINE Factor left_factor(Words words) {
  return {reinterpret_cast<Shorts>(words & 0xff00ffU),
          reinterpret_cast<Shorts>(reinterpret_cast<UnsignedShorts>(words) >> 8)};
}
ONNX2CPP_INLINE Factor right_factor(Words words) {
  return {reinterpret_cast<Shorts>(reinterpret_cast<UnsignedShorts>(words) << 8) >> 8,
          reinterpret_cast<Shorts>(words) >> 8};
}
ONNX2CPP_INLINE Words add_pairs(Shorts left, Shorts right, Words sum) {
  Words pairs{};
#if defined(__AVX512BW__)
  asm("vpmaddwd {%2, %1, %0|%0, %1, %2}" : "=v"(pairs) : "v"(left), "v"(right));
#elif defined(__AVX__) && !defined(__AVX512F__)
  asm("vpmaddwd {%2, %1, %0|%0, %1, %2}" : "=x"(pairs) : "x"(left), "x"(right));
#elif defined(__SSE2__) && !defined(__AVX__)
  pairs = reinterpret_cast<Words>(left);
  asm("pmaddwd {%1, %0|%0, %1}" : "+x"(pairs) : "x"(right));
#else
  for (int lane = 0; lane < simd::lanes; ++lane) {
    pairs[lane] = static_cast<std::uint32_t>(left[2 * lane] * right[2 * lane] +
                                             left[2 * lane + 1] * right[2 * lane + 1]);
  }
#endif
  // Settled, or the compiler gathers all products before it adds any, and runs out of registers.
  return simd::settled(sum + pairs);
}
ONNX2CPP_INLINE Words add(const Factor& left, const Factor& right, Words sum) {
  return add_pairs(left.odd, right.odd, add_pairs(left.even, right.even, sum));
}
#endif

}  // namespace bytes

/// output = finish(scale * ((left - zero_point) * right)), or for an integer output the bare product.
/// The depth is a positive multiple of a word.
template <class Output, class Left = Dense>
struct ByteMatMul {
  const std::uint8_t* left;
  const std::uint32_t* right;  ///< Panels of words.
  Output* output;
  std::int64_t depth;
  std::int64_t columns;
  Finish finish;
  const float* scale;                ///< By column.
  const std::uint32_t* column_sums;  ///< Of the right side.
  std::uint32_t zero_point;
  Left places{};

  using Sum = bytes::Words;
  static constexpr Storage storage = Storage::panels;
  static constexpr bool is_deep = false;  ///< Integer sums are exact.
  static constexpr int terms_per_step = layout::bytes_per_word;
  static constexpr int sum_registers =
      std::is_same_v<bytes::Factor, Sum> ? MatMul<storage>::sum_registers : simd::registers / 2;

  ONNX2CPP_INLINE Sum start(std::int64_t column) const {
    return simd::load_raw<std::uint32_t, simd::lanes>(column_sums + column) * (bytes::shift - zero_point);
  }
  static ONNX2CPP_INLINE bytes::Factor weights(const std::uint32_t* source) {
    return bytes::right_factor(simd::load_raw<std::uint32_t, simd::lanes>(source));
  }
  static ONNX2CPP_INLINE bytes::Factor value(const std::uint8_t* source) {
    float word;
    std::memcpy(&word, source, sizeof word);
    // Settled, or the compiler works on the word before it spreads it, which takes a trip between register
    // files.
    return bytes::left_factor(reinterpret_cast<Sum>(simd::settled(simd::splat(word))));
  }
  static ONNX2CPP_INLINE Sum add(const bytes::Factor& value, const bytes::Factor& weights, Sum sum) {
    return bytes::add(value, weights, sum);
  }
  template <int Rows, int Vectors>
  ONNX2CPP_INLINE void store(Sum (&sums)[Rows][Vectors], std::int64_t row, std::int64_t column,
                             int last_count) const {
    if constexpr (std::is_same_v<Output, float>) {
      simd::Floats results[Rows][Vectors];
      ONNX2CPP_UNROLL_BY(8)
      for (int v = 0; v < Vectors; ++v) {
        const std::int64_t first = column + v * simd::lanes;
        const simd::Floats factor = simd::load(scale + first);
        const simd::Floats bias = simd::load(finish.bias != nullptr ? finish.bias + first : simd::zeros);
        ONNX2CPP_UNROLL_BY(8)
        for (int r = 0; r < Rows; ++r) results[r][v] = simd::signed_to_floats(sums[r][v]) * factor + bias;
      }
      clamp_sums(results, finish);
      store_sums(results, output + row * columns + column, columns, last_count);
    } else {
      store_sums(sums, output + row * columns + column, columns, last_count);
    }
  }
};

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
