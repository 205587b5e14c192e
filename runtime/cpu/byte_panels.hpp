#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "runtime/cpu/byte_factors.hpp"
#include "runtime/cpu/simd_words.hpp"

// The bytes of 16 neighbouring channels, to and from the 32-bit lanes of one, two or four vectors.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace bytes {

constexpr int panel_vectors = layout::panel_width / simd::lanes;
using Panel = simd::Vector<std::uint8_t, layout::panel_width>;

/// A word has four bytes where the target multiplies those, and else two 16-bit numbers.
constexpr int terms_per_word = std::is_same_v<Factor, Words> ? 4 : 2;

/// A template, since each target has only one of the two ways.
template <class Word>
ONNX2CPP_INLINE Word add_word(Word terms, const std::uint32_t* weights, Word sum) {
  if constexpr (terms_per_word == 4) {
    return add(terms, simd::load_raw<std::uint32_t, simd::lanes>(weights), sum);
  } else {
#if defined(__AVX2__) && !defined(__AVX512F__)
    // A load by itself would take a tenth longer.
    Word pairs;
    asm volatile("vpmaddwd {%2, %1, %0|%0, %1, %2}"
                 : "=x"(pairs)
                 : "x"(terms), "m"(*reinterpret_cast<const std::uint32_t(*)[simd::lanes]>(weights)));
    return simd::settled(sum + pairs);
#else
    // Without a capture GCC makes a second function of it, which has no level of --isa.
    const auto pairs = [&](const void* words) ONNX2CPP_INLINED {
      return simd::load_raw<std::int16_t, 2 * simd::lanes>(static_cast<const std::int16_t*>(words));
    };
    return add_pairs(pairs(&terms), pairs(weights), sum);
#endif
  }
}

using Sources = const std::uint8_t* [terms_per_word];

// `interleave` gives each channel a word of its byte in every source, less `shift`.
#if defined(__AVX512BW__) || (defined(__AVX2__) && !defined(__AVX512F__))
/// Picks bytes within each 16 of them. A place of 0x80 gives a zero.
ONNX2CPP_INLINE Words picked(Words bytes, Words places) {
  Words result;
#if defined(__AVX512BW__)
  asm("vpshufb {%2, %1, %0|%0, %1, %2}" : "=v"(result) : "v"(bytes), "v"(places));
#else
  asm("vpshufb {%2, %1, %0|%0, %1, %2}" : "=x"(result) : "x"(bytes), "x"(places));
#endif
  return result;
}
#endif

#if defined(__AVX512BW__) || (defined(__AVXVNNI__) && !defined(__AVX512F__))
/// Each four lanes get the bytes of their channels, a lane from each source, which are then transposed.
template <int First, int... Lane>
ONNX2CPP_INLINE Words interleaved(const Sources& sources, std::integer_sequence<int, Lane...>) {
  const auto quarters = [&](int n) ONNX2CPP_INLINED {
    return reinterpret_cast<simd::Vector<std::uint32_t, 4>>(
        simd::load_raw<std::uint8_t, sizeof(Panel)>(sources[n]));
  };
  const auto both = [&](int n) ONNX2CPP_INLINED {
    return simd::run_of<0>(quarters(n), quarters(n + 1), simd::Lanes<8>());
  };
  const Words places{
      (terms_per_word == 4 ? Lane % 4 * 0x01010101U + 0x0c080400U : Lane % 4 * 0x10001U + 0x80048000U)...};
  return picked(
      simd::shuffle<(Lane % terms_per_word * 4 + (First + Lane) / 4)...>(both(0), both(terms_per_word - 2)),
      places);
}

ONNX2CPP_INLINE void interleave(const Sources& sources, Words (&words)[panel_vectors]) {
  words[0] = interleaved<0>(sources, simd::Lanes<simd::lanes>());
  words[panel_vectors - 1] =
      interleaved<layout::panel_width - simd::lanes>(sources, simd::Lanes<simd::lanes>());
}
#elif defined(__AVX2__) && !defined(__AVX512F__)
ONNX2CPP_INLINE void interleave(const Sources& sources, Words (&words)[panel_vectors]) {
  Words rows[2];
  ONNX2CPP_UNROLL_BY(2)
  for (int n = 0; n < 2; ++n) {
    asm("vbroadcasti128 {%1, %0|%0, %1}"
        : "=x"(rows[n])
        : "m"(*reinterpret_cast<const std::uint8_t(*)[sizeof(Panel)]>(sources[n])));
  }
  Words pairs[2];
  asm("vpunpcklbw {%2, %1, %0|%0, %1, %2}" : "=x"(pairs[0]) : "x"(rows[0]), "x"(rows[1]));
  asm("vpunpckhbw {%2, %1, %0|%0, %1, %2}" : "=x"(pairs[1]) : "x"(rows[0]), "x"(rows[1]));
  const Words widening =
      simd::ints::wrapping(simd::lane_numbers(simd::Lanes<simd::lanes>())) * 0x20002U + 0x80018000U;
  ONNX2CPP_UNROLL_BY(2)
  for (int n = 0; n < 2; ++n) words[n] = picked(pairs[n], widening);
}
#else
/// Takes runs of `Size` bytes from each in turn, from their first or their second halves.
template <int Size, int Half, int... Lane>
ONNX2CPP_INLINE Panel zipped(Panel first, Panel second, std::integer_sequence<int, Lane...>) {
  return simd::shuffle<(Lane / Size % 2 * 16 + Half * 8 + Lane / (2 * Size) * Size + Lane % Size)...>(first,
                                                                                                      second);
}

template <int Half>
ONNX2CPP_INLINE void interleave_half(const Sources& sources, Panel* quarters) {
  constexpr simd::Lanes<sizeof(Panel)> all;
  const auto term = [&](int n) ONNX2CPP_INLINED {
    return simd::load_raw<std::uint8_t, sizeof(Panel)>(sources[n]) ^ std::uint8_t{shift};
  };
  const auto both = [&](int n) ONNX2CPP_INLINED { return zipped<1, Half>(term(n), term(n + 1), all); };
  const Panel back = terms_per_word == 4 ? both(terms_per_word - 2) : Panel{};
  quarters[2 * Half] = zipped<terms_per_word / 2, 0>(both(0), back, all);
  quarters[2 * Half + 1] = zipped<terms_per_word / 2, 1>(both(0), back, all);
}

ONNX2CPP_INLINE void interleave(const Sources& sources, Words (&words)[panel_vectors]) {
  Panel quarters[4];
  interleave_half<0>(sources, quarters);
  interleave_half<1>(sources, quarters);
  ONNX2CPP_UNROLL_BY(4)
  for (int n = 0; n < panel_vectors; ++n)
    std::memcpy(&words[n], &quarters[n * simd::lanes / 4], sizeof(Words));
}
#endif

/// Stores round(value) + Offset, saturated, of four vectors. Their panels go `pitch` apart, and only the
/// first `count` of those. No value is NaN, or above what an int32 holds.
template <int Offset>
ONNX2CPP_INLINE void store_panels(std::uint8_t* target, std::int64_t pitch, const simd::Floats* values,
                                  int count) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  Words shorts[2];
  ONNX2CPP_UNROLL_BY(2)
  for (int n = 0; n < 2; ++n) {
    Words low;
    Words high;
    asm("vcvtps2dq {%1, %0|%0, %1}" : "=x"(low) : "x"(values[2 * n]));
    asm("vcvtps2dq {%1, %0|%0, %1}" : "=x"(high) : "x"(values[2 * n + 1]));
    asm("vpackssdw {%2, %1, %0|%0, %1, %2}" : "=x"(shorts[n]) : "x"(low), "x"(high));
    if constexpr (Offset != 0)
      asm("vpaddsw {%1, %0, %0|%0, %0, %1}" : "+x"(shorts[n]) : "x"(Words{} + Offset * 0x10001U));
  }
  Words packed;
  asm("vpackuswb {%2, %1, %0|%0, %1, %2}" : "=x"(packed) : "x"(shorts[0]), "x"(shorts[1]));
  packed = simd::settled(simd::shuffle<0, 4, 1, 5, 2, 6, 3, 7>(packed, packed));
  const auto first = simd::run_of<0>(packed, packed, simd::Lanes<4>());
  const auto second = simd::run_of<4>(packed, packed, simd::Lanes<4>());
  std::memcpy(target, &first, sizeof first);
  if (count > 1) std::memcpy(target + pitch, &second, sizeof second);
#elif defined(__aarch64__)
  Words shorts[2];
  ONNX2CPP_UNROLL_BY(2)
  for (int n = 0; n < 2; ++n) {
    Words low;
    Words high;
    asm("fcvtns %0.4s, %1.4s" : "=w"(low) : "w"(values[2 * n]));
    asm("fcvtns %0.4s, %1.4s" : "=w"(high) : "w"(values[2 * n + 1]));
    asm("sqxtn %0.4h, %1.4s\n\tsqxtn2 %0.8h, %2.4s" : "=&w"(shorts[n]) : "w"(low), "w"(high));
    if constexpr (Offset != 0)
      asm("sqadd %0.8h, %0.8h, %1.8h" : "+w"(shorts[n]) : "w"(Words{} + Offset * 0x10001U));
  }
  Words packed;
  asm("sqxtun %0.8b, %1.8h\n\tsqxtun2 %0.16b, %2.8h" : "=&w"(packed) : "w"(shorts[0]), "w"(shorts[1]));
  std::memcpy(target, &packed, sizeof packed);
  static_cast<void>(pitch + count);
#else
  std::uint8_t unused[simd::lanes];
  const auto place = [&](int n) ONNX2CPP_INLINED {
    return n / panel_vectors < count ? target + n / panel_vectors * pitch + n % panel_vectors * simd::lanes
                                     : unused;
  };
  simd::store_rounded({place(0), place(1), place(2), place(3)}, {values[0], values[1], values[2], values[3]},
                      Offset, simd::lanes);
#endif
}

}  // namespace bytes
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
