#pragma once

#include <cstdint>

#include "runtime/cpu/simd.hpp"

// Multiplies the unsigned bytes of each word by the signed ones of another, and adds them exactly in 32 bits.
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
  asm(
#if !__ARM_FEATURE_DOTPROD && !defined(__clang__)
      // In a level of --isa. GNU's assembler takes the instruction only on top of this version.
      ".arch armv8.2-a+dotprod\n\t"
#endif
      "sdot %0.4s, %1.16b, %2.16b"
      : "+w"(sum)
      : "w"(left), "w"(right));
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
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
