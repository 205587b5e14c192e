#pragma once

#include <cstdint>

#include "runtime/cpu/shared_matmul.hpp"
#include "runtime/cpu/simd_words.hpp"

// Products of floats by weights of a few bits. Each weight becomes the float that it stands for, so the sums
// are those of any other product.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {

/// A weight is (count - zero) * scale. Columns come in strips; within one, each array has the column
/// innermost.
template <int Bits, bool IsDeep>
struct PackedMatMul {
  MatMul<Storage::panels, Dense, IsDeep> plain;  ///< Without a right side.
  const std::uint32_t* counts;  ///< By strip and word. A word has the first term in its lowest bits.
  const float* scales;          ///< By strip and block.
  const std::uint8_t* zeros;
  std::int64_t block;  ///< In terms: whole words, and a divisor of the depth.

  static constexpr int terms_per_word = 32 / Bits;
  static constexpr int width = layout::packed_columns;
  static constexpr int vectors = width / simd::lanes;

  /// Calls `take(term, vector, weights)` for the terms [first, end) of the strip at that column.
  template <class Take>
  ONNX2CPP_INLINE void for_weights(std::int64_t column, std::int64_t first, std::int64_t end,
                                   const Take& take) const {
    const std::uint32_t* words =
        counts + column * (plain.depth / terms_per_word) + first / terms_per_word * width;
    for (std::int64_t number = first / block; first < end; ++number) {
      const std::int64_t at = column * (plain.depth / block) + number * width;
      simd::Floats zero[vectors];
      ONNX2CPP_UNROLL_BY(8)
      for (int v = 0; v < vectors; ++v) zero[v] = simd::load(zeros + at + v * simd::lanes);
      for (const std::int64_t stop = scalar::min(end, (number + 1) * block); first < stop;
           first += terms_per_word, words += width) {
        ONNX2CPP_UNROLL_BY(64)
        for (int n = 0; n < terms_per_word * vectors; ++n) {
          const int term = n / vectors;
          const int v = n % vectors;
          const simd::Words count =
              simd::load_raw<std::uint32_t, simd::lanes>(words + v * simd::lanes) >> term * Bits &
              ((1U << Bits) - 1);
          take(first + term, v,
               simd::mul(simd::signed_to_floats(count) - zero[v], simd::load(scales + at + v * simd::lanes)));
        }
      }
    }
  }

  __attribute__((noinline)) void multiply_row(std::int64_t column) const {
    simd::Floats sums[1][vectors];
    ONNX2CPP_UNROLL_BY(8)
    for (int v = 0; v < vectors; ++v)
      sums[0][v] = plain.start(scalar::min(column + v * simd::lanes, plain.columns - 1));
    sum_in_blocks<IsDeep>(sums, plain.depth, [&](std::int64_t first, std::int64_t end) ONNX2CPP_INLINED {
      for_weights(column, first, end, [&](std::int64_t term, int v, simd::Floats weights) ONNX2CPP_INLINED {
        sums[0][v] = simd::multiply_add(simd::splat(plain.left[term]), weights, sums[0][v]);
      });
    });
    clamp_sums(sums, plain.finish);
    float results[width];
    store_sums(sums, results, 0, simd::lanes);
    simd::copy(plain.output + column, results, scalar::min<std::int64_t>(plain.columns - column, width));
  }

  __attribute__((noinline)) void widen(std::int64_t column, float* panels) const {
    const std::int64_t depth = plain.depth;
    for_weights(column, 0, depth, [&](std::int64_t term, int v, simd::Floats weights) ONNX2CPP_INLINED {
      const int place = v * simd::lanes;
      simd::store(panels + (place / layout::panel_width * depth + term) * layout::panel_width +
                      place % layout::panel_width,
                  weights);
    });
  }

  /// Several rows share the floats of a strip, for which `panels` has room.
  template <std::int64_t Columns>
  void multiply_strip(std::int64_t rows, std::int64_t column, float* panels) const {
    if (rows == 1) return multiply_row(column);
    widen(column, panels);
    auto product = plain;
    product.right = shifted(panels, -column * plain.depth);
    if (Columns - column >= width) {
      multiply<width>(product, rows, false, column);
    } else if constexpr (Columns % width != 0) {
      multiply<Columns % width>(product, rows, false, column);
    }
  }
};

/// `panels` lies in the calling thread's scratch memory.
template <std::int64_t Columns, int Bits, bool IsDeep>
__attribute__((noinline)) void multiply_packed(const Frame& frame, PackedMatMul<Bits, IsDeep> p,
                                               std::int64_t rows, float* panels) {
  constexpr std::int64_t width = layout::packed_columns;
  const auto body = [&](std::int64_t column, std::int64_t /*count*/, unsigned char* own) {
    p.template multiply_strip<Columns>(rows, column, reinterpret_cast<float*>(own));
  };
  auto* const scratch = reinterpret_cast<unsigned char*>(panels);
  const auto weights = static_cast<double>(p.plain.depth * Columns);
  if (!shares_columns(frame, rows, weights))
    return run_tiles<width, decltype(body)>(&body, 0, Columns, scratch);
  p.plain.finish.lookahead = nullptr;
  frame.pool->run({run_tiles<width, decltype(body)>, &body, Columns, width, scratch, frame.scratch_bytes},
                  work_of(rows, weights));
}

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
