#pragma once

#include <cstdint>

#include "runtime/cpu/matmul.hpp"

// One row takes as long as its weights take to arrive. After a ReLU about half of them meet a zero, and
// needn't be read. They are finite, so the sums are the same.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace blocks {

template <int Vectors, Storage Right, bool IsDeep>
__attribute__((noinline)) void listed_terms(const MatMul<Right, Dense, IsDeep>& product,
                                            const std::int32_t* terms, std::int64_t count,
                                            std::int64_t column) {
  constexpr int panel_width = panel_width_of<Right>;
  const auto p = product;
  const float* const right = p.right + column / panel_width * p.depth * panel_width + column % panel_width;
  simd::Floats sums[1][Vectors];
  ONNX2CPP_UNROLL_BY(8)
  for (int v = 0; v < Vectors; ++v) sums[0][v] = p.start(column + v * lanes);
  std::int64_t next = 0;
  sum_in_blocks<IsDeep>(sums, p.depth, [&](std::int64_t /*first*/, std::int64_t end) ONNX2CPP_INLINED {
    for (; next < count && (!IsDeep || terms[next] < end); ++next) {
      const std::int64_t term = terms[next];
      const simd::Floats value = simd::splat(p.left[term]);
      ONNX2CPP_UNROLL_BY(8)
      for (int v = 0; v < Vectors; ++v) {
        const float* const weights =
            right + (v * lanes / panel_width * p.depth + term) * panel_width + v * lanes % panel_width;
        sums[0][v] = simd::multiply_add(value, simd::load(weights), sums[0][v]);
      }
    }
  });
  p.store(sums, 0, column,
          static_cast<int>(
              scalar::min<std::int64_t>(p.columns - column - std::int64_t{Vectors - 1} * lanes, lanes)));
}

/// The terms of a row that aren't zero.
template <std::int32_t Depth>
struct Terms {
  ONNX2CPP_INLINE explicit Terms(const float* row) {
    std::int64_t next = 0;
    ONNX2CPP_UNROLL_BY(4)
    for (std::int32_t term = 0; term < Depth; ++term) {
      list[next] = term;
      next += copy_bits<std::uint32_t>(row[term]) != 0 ? 1 : 0;
    }
    count = next;
  }

  template <std::int64_t Columns, Storage Right, bool IsDeep>
  ONNX2CPP_INLINE void multiply(const MatMul<Right, Dense, IsDeep>& p, std::int64_t first) const {
    for_strips<Columns, Right, widest_for<MatMul<Right>>(1)>(
        Columns, false, [&](auto vectors, auto /*ragged*/, std::int64_t column) ONNX2CPP_INLINED {
          listed_terms<decltype(vectors)::value>(p, list, count, first + column);
        });
  }

  std::int32_t list[Depth];
  std::int64_t count;
};

}  // namespace blocks

/// As `multiply`, for a left side with many zeros.
template <std::int64_t Columns, std::int32_t Depth, Storage Right, bool IsDeep>
ONNX2CPP_INLINE void multiply_rectified(const MatMul<Right, Dense, IsDeep>& p, std::int64_t rows) {
  rows != 1 ? multiply<Columns>(p, rows) : blocks::Terms<Depth>(p.left).template multiply<Columns>(p, 0);
}

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
