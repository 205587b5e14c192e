#pragma once

#include <cstdint>

#include "runtime/cpu/product.hpp"

// Matrix products with columns in the lanes. Each sum runs through the depth in order, whatever block it
// falls in, so a row's result doesn't depend on the rows around it.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {

enum class Storage { panels, rows };

/// output[rows, columns] = finish(left[rows, depth] * right[depth, columns]). The output overlaps no operand.
struct MatMul {
  const float* left;
  const float* right;
  float* output;
  std::int64_t depth;
  std::int64_t columns;
  Finish finish;
};

namespace blocks {

using simd::Floats;
using simd::lanes;

/// Rows x Vectors sums in registers. The block starts at a panel or lies within one. Under `Ragged` the last
/// vector of the right side may not be read whole.
template <Storage Right, int Rows, int Vectors, bool Ragged>
ONNX2CPP_INLINE void block(const MatMul& p, std::int64_t row, std::int64_t column) {
  const std::int64_t depth = p.depth;
  const std::int64_t columns = p.columns;
  const std::int64_t last = columns - column - std::int64_t{Vectors - 1} * lanes;
  const int last_count = last < lanes ? static_cast<int>(last) : lanes;
  const std::int64_t step = Right == Storage::panels ? panel_width : columns;
  const std::int64_t panel_step = Right == Storage::panels ? depth * panel_width : panel_width;
  const float* right = p.right + column / panel_width * panel_step + column % panel_width;
  const float* left = p.left + row * depth;

  Floats sums[Rows][Vectors];
  ONNX2CPP_UNROLL_BY(8)
  for (int v = 0; v < Vectors; ++v) {
    const Floats bias =
        simd::load(p.finish.bias != nullptr ? p.finish.bias + column + v * lanes : simd::zeros);
    ONNX2CPP_UNROLL_BY(8)
    for (int r = 0; r < Rows; ++r) sums[r][v] = bias;
  }
  ONNX2CPP_UNROLL_BY(2)
  for (std::int64_t k = 0; k < depth; ++k, right += step) {
    Floats weights[Vectors];
    ONNX2CPP_UNROLL_BY(8)
    for (int v = 0; v < Vectors; ++v) {
      weights[v] = simd::load(right + v * lanes / panel_width * panel_step + v * lanes % panel_width,
                              Ragged ? last_count : lanes);
    }
    ONNX2CPP_UNROLL_BY(8)
    for (int r = 0; r < Rows; ++r) {
      const Floats value = simd::splat(left[r * depth + k]);
      ONNX2CPP_UNROLL_BY(8)
      for (int v = 0; v < Vectors; ++v) sums[r][v] = simd::multiply_add(value, weights[v], sums[r][v]);
    }
  }
  clamp_sums(sums, p.finish);
  float* output = p.output + row * columns + column;
  ONNX2CPP_UNROLL_BY(8)
  for (int r = 0; r < Rows; ++r, output += columns) {
    ONNX2CPP_UNROLL_BY(8)
    for (int v = 0; v < Vectors; ++v)
      simd::store(output + v * lanes, sums[r][v], v == Vectors - 1 ? last_count : lanes);
  }
}

/// All blocks of one strip of columns, from `row` on. The last one moves back to end at `rows`.
template <Storage Right, int Rows, int Vectors, bool Ragged>
__attribute__((noinline)) void strip(const MatMul& product, std::int64_t row, std::int64_t rows,
                                     std::int64_t column) {
  const MatMul p = product;
  for (; row < rows; row += Rows)
    block<Right, Rows, Vectors, Ragged>(p, row + Rows <= rows ? row : rows - Rows, column);
}

constexpr int sum_registers = simd::registers == 32 ? 24 : 12;
/// With fewer rows than this, they are taken by ones and twos.
constexpr int fewest_rows = 4;

template <Storage Right, int Vectors, bool Ragged>
ONNX2CPP_INLINE void tall_strip(const MatMul& p, std::int64_t rows, std::int64_t column) {
  constexpr int tall = sum_registers / Vectors < 8 ? sum_registers / Vectors : 8;
  constexpr int low = tall > fewest_rows ? fewest_rows : (tall + 1) / 2;
  const std::int64_t rest = rows % tall;
  const std::int64_t tall_rows = rest <= low || rows < tall ? rows - rest : rows;
  if (tall_rows > 0) strip<Right, tall, Vectors, Ragged>(p, 0, tall_rows, column);
  if (tall_rows < rows) strip<Right, low, Vectors, Ragged>(p, tall_rows, rows, column);
}

/// Calls `take(vectors, ragged, column)`, with constants for the first two, until the columns are covered.
template <Storage Right, int Widest, class Take>
ONNX2CPP_INLINE void for_strips(std::int64_t columns, const Take& take) {
  using Whole = std::false_type;
  std::int64_t vectors = Right == Storage::panels ? (columns + lanes - 1) / lanes : columns / lanes;
  std::int64_t column = 0;
  const auto next = [&](auto count) ONNX2CPP_INLINED {
    take(count, Whole(), column);
    column += count * lanes;
    vectors -= count;
  };
  // A strip of one vector has too few sums in flight, so a last one joins the two before it.
  while (vectors >= Widest && !(Widest == 2 && vectors == 3)) next(std::integral_constant<int, Widest>());
  if constexpr (Widest > 4) {
    if (vectors >= 4) next(std::integral_constant<int, 4>());
  }
  if (vectors == 3) next(std::integral_constant<int, 3>());
  if (vectors == 2) next(std::integral_constant<int, 2>());
  if (vectors == 1) next(std::integral_constant<int, 1>());
  if constexpr (Right == Storage::rows) {
    if (column < columns) take(std::integral_constant<int, 1>(), std::true_type(), column);
  }
}

}  // namespace blocks

/// Rows [row, row + Rows) of a product with few: the registers hold the sums of many columns.
template <Storage Right, int Rows>
ONNX2CPP_INLINE void multiply_rows(const MatMul& p, std::int64_t row) {
  constexpr int widest = 8 * Rows <= blocks::sum_registers ? 8 : 4;
  blocks::for_strips<Right, widest>(
      p.columns, [&](auto vectors, auto ragged, std::int64_t column) ONNX2CPP_INLINED {
        blocks::block<Right, Rows, decltype(vectors)::value, decltype(ragged)::value>(p, row, column);
      });
}

template <Storage Right>
ONNX2CPP_INLINE void multiply_by_row(const MatMul& p, std::int64_t rows) {
  for (std::int64_t row = 0; row < rows; ++row) multiply_rows<Right, 1>(p, row);
}

template <Storage Right>
__attribute__((noinline)) void multiply(const MatMul& p, std::int64_t rows) {
  if (rows < blocks::fewest_rows) {
    if (rows >= 2) multiply_rows<Right, 2>(p, 0);
    if (rows % 2 != 0) multiply_rows<Right, 1>(p, rows - 1);
    return;
  }
  blocks::for_strips<Right, simd::lanes == 8 ? 2 : 4>(
      p.columns, [&](auto vectors, auto ragged, std::int64_t column) ONNX2CPP_INLINED {
        blocks::tall_strip<Right, decltype(vectors)::value, decltype(ragged)::value>(p, rows, column);
      });
}

/// Rows [first, first + rows) of a product that has a right matrix for every `rows_per_matrix` rows.
/// The left side and the output point at row `first`.
template <Storage Right>
void multiply_batch(MatMul p, std::int64_t first, std::int64_t rows, std::int64_t rows_per_matrix) {
  const std::int64_t stored_columns =
      Right == Storage::panels ? (p.columns + panel_width - 1) / panel_width * panel_width : p.columns;
  p.right += first / rows_per_matrix * p.depth * stored_columns;
  for (std::int64_t available = rows_per_matrix - first % rows_per_matrix; rows > 0;
       available = rows_per_matrix) {
    const std::int64_t count = available < rows ? available : rows;
    multiply<Right>(p, count);
    p.left += count * p.depth;
    p.output += count * p.columns;
    p.right += p.depth * stored_columns;
    rows -= count;
  }
}

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
