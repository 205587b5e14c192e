#pragma once

#include <cstdint>
#include <cstring>

#include "runtime/cpu/product.hpp"

// Chains of narrow layers put rows in the lanes, so that no lane is idle whatever the widths are.
// A tile is stored as [column][tile_rows].
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace row_lanes {

using layout::panel_width;
using simd::Floats;
using simd::lanes;

constexpr int tile_rows = layout::lane_tile_rows;
/// Fewer rows than this go faster with columns in the lanes.
constexpr int fewest_rows = lanes / 2;

/// The rows that whole vectors cover.
constexpr std::int64_t padded(std::int64_t rows) { return (rows + lanes - 1) & -lanes; }

template <int First, class V, int... Lane>
ONNX2CPP_INLINE V zip(V even, V odd, std::integer_sequence<int, Lane...>) {
  return simd::shuffle<(First + Lane / 2 + Lane % 2 * static_cast<int>(sizeof...(Lane)))...>(even, odd);
}

/// Interleaves the first half of all elements with the second. That rotates the bits of each position left by
/// one, so log2(n) rounds transpose a matrix of n rows.
template <int Rounds, int Width, class V, int Count>
ONNX2CPP_INLINE void riffle(V (&vectors)[Count]) {
  if constexpr (Rounds > 1 && Count > 1) {
    V next[Count];
    ONNX2CPP_UNROLL_BY(8)
    for (int pair = 0; pair < Count / 2; ++pair) {
      next[2 * pair] = zip<0>(vectors[pair], vectors[pair + Count / 2], simd::Lanes<Width>());
      next[2 * pair + 1] = zip<Width / 2>(vectors[pair], vectors[pair + Count / 2], simd::Lanes<Width>());
    }
    ONNX2CPP_UNROLL_BY(16)
    for (int n = 0; n < Count; ++n) vectors[n] = next[n];
    riffle<Rounds / 2, Width>(vectors);
  }
}

template <int Columns>
constexpr bool can_riffle = Columns <= 8 && (Columns & (Columns - 1)) == 0;

/// Fills a tile from row-major rows, and the rest of its last vector with zeros.
template <int Columns, class T>
ONNX2CPP_INLINE void load_tile(T* tile, const T* source, std::int64_t rows) {
  constexpr int width = 16 / sizeof(T);
  // Known before the loops, or GCC warns of an overflow in the second where it has no rows to copy.
  const std::int64_t riffled = can_riffle<Columns> ? rows & -width : 0;
  if constexpr (can_riffle<Columns>) {
    for (std::int64_t row = 0; row < riffled; row += width) {
      simd::Vector<simd::Raw<T>, width> vectors[Columns];
      ONNX2CPP_UNROLL_BY(8)
      for (int c = 0; c < Columns; ++c)
        vectors[c] = simd::load_raw<T, width>(source + row * Columns + c * width);
      riffle<width, width>(vectors);
      ONNX2CPP_UNROLL_BY(8)
      for (int c = 0; c < Columns; ++c)
        std::memcpy(static_cast<void*>(tile + c * tile_rows + row), &vectors[c], 16);
    }
  }
  for (std::int64_t row = riffled; row < padded(rows); ++row) {
    ONNX2CPP_UNROLL_BY(16)
    for (int c = 0; c < Columns; ++c)
      tile[c * tile_rows + row] = row < rows ? source[row * Columns + c] : T{};
  }
}

template <int Columns, class T>
ONNX2CPP_INLINE void store_tile(T* target, const T* tile, std::int64_t rows) {
  constexpr int width = 16 / sizeof(T);
  const std::int64_t riffled = can_riffle<Columns> ? rows & -width : 0;
  if constexpr (can_riffle<Columns>) {
    for (std::int64_t row = 0; row < riffled; row += width) {
      simd::Vector<simd::Raw<T>, width> vectors[Columns];
      ONNX2CPP_UNROLL_BY(8)
      for (int c = 0; c < Columns; ++c) vectors[c] = simd::load_raw<T, width>(tile + c * tile_rows + row);
      riffle<Columns, width>(vectors);
      ONNX2CPP_UNROLL_BY(8)
      for (int c = 0; c < Columns; ++c)
        std::memcpy(static_cast<void*>(target + row * Columns + c * width), &vectors[c], 16);
    }
  }
  for (std::int64_t row = riffled; row < rows; ++row) {
    ONNX2CPP_UNROLL_BY(16)
    for (int c = 0; c < Columns; ++c) target[row * Columns + c] = tile[c * tile_rows + row];
  }
}

/// Columns x Vectors sums in registers. The columns lie in one panel.
template <int Depth, int Columns, int Vectors>
ONNX2CPP_INLINE void block(const float* left, const float* panels, float* output, int column,
                           const Finish& finish) {
  const float* weights = panels + column / panel_width * Depth * panel_width + column % panel_width;
  Floats sums[Columns][Vectors];
  ONNX2CPP_UNROLL_BY(8)
  for (int c = 0; c < Columns; ++c) {
    const Floats bias = simd::splat(finish.bias != nullptr ? finish.bias[column + c] : 0);
    ONNX2CPP_UNROLL_BY(4)
    for (int v = 0; v < Vectors; ++v) sums[c][v] = bias;
  }
  const auto step = [&](int k) ONNX2CPP_INLINED {
    Floats values[Vectors];
    ONNX2CPP_UNROLL_BY(4)
    for (int v = 0; v < Vectors; ++v) values[v] = simd::load(left + k * tile_rows + v * lanes);
    ONNX2CPP_UNROLL_BY(8)
    for (int c = 0; c < Columns; ++c) {
      const Floats weight = simd::splat(weights[k * panel_width + c]);
      ONNX2CPP_UNROLL_BY(4)
      for (int v = 0; v < Vectors; ++v) sums[c][v] = simd::multiply_add(values[v], weight, sums[c][v]);
    }
  };
  // Unrolled in part, the loop makes GCC move the sums between registers and the stack.
  if constexpr (Depth <= 4) {
    ONNX2CPP_UNROLL_BY(4)
    for (int k = 0; k < Depth; ++k) step(k);
  } else {
    ONNX2CPP_UNROLL_BY(1)
    for (int k = 0; k < Depth; ++k) step(k);
  }
  clamp_sums(sums, finish);
  ONNX2CPP_UNROLL_BY(32)
  for (int n = 0; n < Columns * Vectors; ++n) {
    simd::store(output + (column + n / Vectors) * tile_rows + n % Vectors * lanes,
                sums[n / Vectors][n % Vectors]);
  }
}

template <int Depth, int Columns, int Vectors>
ONNX2CPP_INLINE void all_columns(const float* left, const float* panels, float* output,
                                 const Finish& finish) {
  constexpr int width = simd::registers == 32 || Vectors == 1 ? 8 : 4;
  constexpr int rest = Columns % width;
  if constexpr (Columns >= width) {
    ONNX2CPP_UNROLL_BY(1)
    for (int column = 0; column < Columns - rest; column += width)
      block<Depth, width, Vectors>(left, panels, output, column, finish);
  }
  if constexpr (rest != 0) block<Depth, rest, Vectors>(left, panels, output, Columns - rest, finish);
}

/// One layer on a tile; `rows` is padded. It sums in the order of matmul.hpp, and so gives the same bits.
template <int Depth, int Columns>
ONNX2CPP_INLINE void multiply(const float* left, const float* panels, float* output, std::int64_t rows,
                              const Finish& finish) {
  // Without FMA, a product needs a register of its own.
  constexpr int most = lanes == 4 && simd::registers == 16 ? 2 : 3;
  std::int64_t row = 0;
  for (; row + most * lanes <= rows; row += most * lanes)
    all_columns<Depth, Columns, most>(left + row, panels, output + row, finish);
  if constexpr (most > 2) {
    if (row + 2 * lanes == rows)
      return all_columns<Depth, Columns, 2>(left + row, panels, output + row, finish);
  }
  for (; row < rows; row += lanes) all_columns<Depth, Columns, 1>(left + row, panels, output + row, finish);
}

}  // namespace row_lanes
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
