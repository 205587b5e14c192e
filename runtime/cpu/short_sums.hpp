#pragma once

#include <cstdint>

#include "runtime/cpu/byte_orders.hpp"
#include "runtime/cpu/simd_words.hpp"

// Steps of a product of bytes that go through 16-bit sums, which is twice as fast as widening the factors.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace bytes {

#if defined(__AVX2__) && !defined(__AVX512F__) && !defined(__AVXVNNI__)
constexpr bool has_short_sums = true;
#else
constexpr bool has_short_sums = false;
#endif

template <class Words>
ONNX2CPP_INLINE Words spread_word(const std::uint8_t* source) {
  const auto& word = *reinterpret_cast<const std::uint8_t(*)[layout::bytes_per_word]>(source);
  Words value;
  asm volatile("vpbroadcastd {%1, %0|%0, %1}" : "=x"(value) : "m"(word));
  return value;
}

template <class Words>
ONNX2CPP_INLINE void add_widened(Words shorts, Words& sum) {
  alignas(32) static constexpr std::int16_t ones[16] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
  asm volatile("vpmaddwd {%2, %0, %0|%0, %0, %2}\n\tvpaddd {%0, %1, %1|%1, %1, %0}"
               : "+x"(shorts), "+x"(sum)
               : "m"(ones));
}

/// Adds steps that share their 16-bit sums. The registers hold eight sums, four vectors of weights,
/// and the temporaries, so all else is read from memory, and the instructions stay in this order.
template <int Steps, int Rows, int Vectors, class OffsetOf, class WordsOf>
ONNX2CPP_INLINE void add_short(simd::Words (&sums)[Rows][Vectors], const std::uint8_t* const (&rows)[Rows],
                               const std::uint32_t* entries, const OffsetOf& offset_of,
                               const WordsOf& words_of) {
  using simd::Words;
  using Stored = const std::uint32_t[simd::lanes];
  constexpr int held = 4;
  std::int64_t offsets[Steps];
  const std::uint32_t* words[Steps];
  Words weights[held];
  ONNX2CPP_UNROLL_BY(8)
  for (int n = 0; n < Steps * Vectors; ++n) {
    const int s = n / Vectors;
    offsets[s] = offset_of(entries[s]);
    words[s] = words_of(entries[s]);
    if (n < held)
      weights[n] = simd::load_raw<std::uint32_t, simd::lanes>(words[s] + n % Vectors * simd::lanes);
  }
  ONNX2CPP_UNROLL_BY(8)
  for (int r = 0; r < Rows; ++r) {
    Words totals[Vectors];
    ONNX2CPP_UNROLL_BY(4)
    for (int s = 0; s < Steps; ++s) {
      const auto value = spread_word<Words>(rows[r] + offsets[s]);
      ONNX2CPP_UNROLL_BY(2)
      for (int v = 0; v < Vectors; ++v) {
        Words pairs;
        if (s * Vectors + v < held) {
          asm volatile("vpmaddubsw {%2, %1, %0|%0, %1, %2}"
                       : "=x"(pairs)
                       : "x"(value), "x"(weights[(s * Vectors + v) % held]));
        } else {
          asm volatile("vpmaddubsw {%2, %1, %0|%0, %1, %2}"
                       : "=x"(pairs)
                       : "x"(value), "m"(*reinterpret_cast<Stored*>(words[s] + v * simd::lanes)));
        }
        if (s > 0) asm volatile("vpaddw {%1, %0, %0|%0, %0, %1}" : "+x"(pairs) : "x"(totals[v]));
        totals[v] = pairs;
      }
    }
    ONNX2CPP_UNROLL_BY(2)
    for (int v = 0; v < Vectors; ++v) add_widened(totals[v], sums[r][v]);
  }
}

/// Adds a step whose bytes are paired in another way.
template <class Words, int Rows, int Vectors>
ONNX2CPP_INLINE void add_paired_anew(Words (&sums)[Rows][Vectors], const std::uint8_t* const (&rows)[Rows],
                                     std::int64_t offset, const std::uint32_t* words, std::size_t way) {
  const Words firsts = simd::ints::wrapping(simd::lane_numbers(simd::Lanes<simd::lanes>()) & 3) * 0x04040404U;
  const Words places = firsts + spread_word<Words>(layout::other_pairings[way]);
  const auto paired = [&](Words bytes) ONNX2CPP_INLINED {
    asm("vpshufb {%1, %0, %0|%0, %0, %1}" : "+x"(bytes) : "x"(places));
    return bytes;
  };
  Words weights[Vectors];
  ONNX2CPP_UNROLL_BY(2)
  for (int v = 0; v < Vectors; ++v)
    weights[v] = paired(simd::load_raw<std::uint32_t, simd::lanes>(words + v * simd::lanes));
  ONNX2CPP_UNROLL_BY(8)
  for (int r = 0; r < Rows; ++r) {
    const Words value = paired(spread_word<Words>(rows[r] + offset));
    ONNX2CPP_UNROLL_BY(2)
    for (int v = 0; v < Vectors; ++v) {
      Words pairs;
      asm volatile("vpmaddubsw {%2, %1, %0|%0, %1, %2}" : "=x"(pairs) : "x"(value), "x"(weights[v]));
      add_widened(pairs, sums[r][v]);
    }
  }
}

}  // namespace bytes
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
