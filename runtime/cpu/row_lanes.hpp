#pragma once

#include <cstdint>
#include <cstring>

#include "runtime/cpu/product.hpp"
#include "runtime/cpu/transpose.hpp"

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

/// Moves rows between a row-major matrix and a tile, while there are Width * Runs of them. Gives the next
/// row.
template <bool Inwards, int Columns, int Width, int Runs, class T>
ONNX2CPP_INLINE std::int64_t riffle_rows(T* target, const T* source, std::int64_t row, std::int64_t rows) {
  constexpr int count = Width * Runs;
  constexpr int run_pitch = Width * Columns;
  const std::int64_t end = row + ((rows - row) & -count);
  for (; row < end; row += count) {
    simd::Vector<simd::Raw<T>, count> vectors[Columns];
    ONNX2CPP_UNROLL_BY(8)
    for (int c = 0; c < Columns; ++c) {
      const T* const from = source + (Inwards ? row * Columns + c * Width : c * tile_rows + row);
      if constexpr (Inwards && Runs == 2) {
        vectors[c] = simd::run_of<0>(simd::load_raw<T, Width>(from),
                                     simd::load_raw<T, Width>(from + run_pitch), simd::Lanes<count>());
      } else {
        vectors[c] = simd::load_raw<T, count>(from);
      }
    }
    simd::riffle<Inwards ? Width : Columns, Width>(vectors);
    ONNX2CPP_UNROLL_BY(8)
    for (int c = 0; c < Columns; ++c) {
      T* const to = target + (Inwards ? c * tile_rows + row : row * Columns + c * Width);
      if constexpr (!Inwards && Runs == 2) {
        const auto low = simd::run_of<0>(vectors[c], vectors[c], simd::Lanes<Width>());
        const auto high = simd::run_of<Width>(vectors[c], vectors[c], simd::Lanes<Width>());
        std::memcpy(static_cast<void*>(to), &low, sizeof low);
        std::memcpy(static_cast<void*>(to + run_pitch), &high, sizeof high);
      } else {
        std::memcpy(static_cast<void*>(to), &vectors[c], sizeof vectors[c]);
      }
    }
  }
  return end;
}

/// Moves as many rows as vectors can, and gives their number. AVX2 shuffles fast only within its halves.
template <bool Inwards, int Columns, class T>
ONNX2CPP_INLINE std::int64_t riffle_tile(T* target, const T* source, std::int64_t rows) {
  if constexpr (Columns <= 8 && (Columns & (Columns - 1)) == 0) {
    constexpr int narrow = 16 / sizeof(T);
    std::int64_t row = 0;
    if constexpr (lanes == 16 && sizeof(T) == 4) {
      row = riffle_rows<Inwards, Columns, lanes, 1>(target, source, row, rows);
    } else if constexpr (lanes >= 8) {
      row = riffle_rows<Inwards, Columns, narrow, 2>(target, source, row, rows);
    }
    return riffle_rows<Inwards, Columns, narrow, 1>(target, source, row, rows);
  } else {
    return 0;
  }
}

/// Fills a tile from row-major rows, and the rest of its last vector with zeros.
template <int Columns, class T>
ONNX2CPP_INLINE void load_tile(T* tile, const T* source, std::int64_t rows) {
  for (std::int64_t row = riffle_tile<true, Columns>(tile, source, rows); row < padded(rows); ++row) {
    ONNX2CPP_UNROLL_BY(16)
    for (int c = 0; c < Columns; ++c)
      tile[c * tile_rows + row] = row < rows ? source[row * Columns + c] : T{};
  }
}

template <int Columns, class T>
ONNX2CPP_INLINE void store_tile(T* target, const T* tile, std::int64_t rows) {
  for (std::int64_t row = riffle_tile<false, Columns>(target, tile, rows); row < rows; ++row) {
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
    // Settled, since with 16 registers GCC would load them again for each column.
    Floats values[Vectors];
    ONNX2CPP_UNROLL_BY(4)
    for (int v = 0; v < Vectors; ++v) values[v] = simd::settled(simd::load(left + k * tile_rows + v * lanes));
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
