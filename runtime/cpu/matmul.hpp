#pragma once

#include <cstdint>

#include "runtime/cpu/product.hpp"

// Matrix products with columns in the lanes. Each sum takes its terms in the same order, whatever block it
// falls in, so a row's result doesn't depend on the rows around it.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {

/// Ordered panels each take their steps in an order of their own, so no block has columns of two.
enum class Storage { panels, wide_panels, ordered_panels, rows };

/// A row-major left side.
struct Dense {
  static ONNX2CPP_INLINE std::int64_t start(std::int64_t row, std::int64_t depth) { return row * depth; }
  static ONNX2CPP_INLINE std::int64_t offset(std::int64_t step, int terms) { return step * terms; }
};

/// A left side that is read where it lies, such as the windows of an image.
struct Listed {
  const std::int64_t* starts;   ///< By row.
  const std::int64_t* offsets;  ///< From a row's start, by step of the depth.

  ONNX2CPP_INLINE std::int64_t start(std::int64_t row, std::int64_t /*depth*/) const { return starts[row]; }
  ONNX2CPP_INLINE std::int64_t offset(std::int64_t step, int /*terms*/) const { return offsets[step]; }
};

/// output[rows, columns] = finish(left[rows, depth] * right[depth, columns]). The output overlaps no operand.
/// `IsDeep` says that the depth may exceed layout::longest_plain_sum. The functions are what the blocks below
/// need of any kind of product.
template <Storage Right, class Left = Dense, bool IsDeep = false>
struct MatMul {
  const float* left;
  const float* right;
  float* output;
  std::int64_t depth;
  std::int64_t columns;
  Finish finish;
  Left places{};

  using Sum = simd::Floats;
  static constexpr Storage storage = Right;
  static constexpr bool is_deep = IsDeep;
  static constexpr int terms_per_step = 1;
  static constexpr int sum_registers = simd::registers == 32 ? 24 : 12;

  ONNX2CPP_INLINE void skip_matrices(std::int64_t count) {
    right += count * depth * (Right == Storage::panels ? layout::whole_panels(columns) : columns);
  }

  ONNX2CPP_INLINE Sum start(std::int64_t column) const {
    return simd::load(finish.bias != nullptr ? finish.bias + column : simd::zeros);
  }
  static ONNX2CPP_INLINE Sum weights(const float* source) { return simd::load(source); }
  static ONNX2CPP_INLINE Sum value(const float* source) { return simd::splat(*source); }
  static ONNX2CPP_INLINE Sum add(Sum value, Sum weights, Sum sum) {
    return simd::multiply_add(value, weights, sum);
  }
  template <int Rows, int Vectors>
  ONNX2CPP_INLINE void store(Sum (&sums)[Rows][Vectors], std::int64_t row, std::int64_t column,
                             int last_count) const {
    clamp_sums(sums, finish);
    store_sums(sums, output + row * columns + column, columns, last_count);
  }
};

namespace blocks {

using simd::lanes;

template <Storage Right>
constexpr int panel_width_of = Right == Storage::wide_panels ? layout::wide_panel_width : layout::panel_width;

constexpr int fewest_rows = layout::fewest_block_rows;

/// Rows x Vectors sums in registers. The block starts at a panel or lies within one. Under `Ragged` the last
/// vector of the right side may not be read whole. A tall block also asks for the panel that lies `ahead`
/// panels on.
template <int Rows, int Vectors, bool Ragged, class Product>
ONNX2CPP_INLINE void block(const Product& p, std::int64_t row, std::int64_t column, std::int64_t ahead = 0) {
  constexpr bool has_panels = Product::storage != Storage::rows;
  constexpr int panel_width = panel_width_of<Product::storage>;
  const std::int64_t steps = p.depth / Product::terms_per_step;
  // Where GCC must allow for an empty loop, it keeps integer sums twice, and runs out of registers.
  if (Product::terms_per_step > 1 && steps <= 0) __builtin_unreachable();
  const std::int64_t last = p.columns - column - std::int64_t{Vectors - 1} * lanes;
  const int last_count = last < lanes ? static_cast<int>(last) : lanes;
  const std::int64_t pitch = has_panels ? panel_width : p.columns;
  const std::int64_t panel_pitch = has_panels ? steps * panel_width : panel_width;
  const auto* right = p.right + column / panel_width * panel_pitch + column % panel_width;

  decltype(p.left) left[Rows];
  ONNX2CPP_UNROLL_BY(8)
  for (int r = 0; r < Rows; ++r) left[r] = p.left + p.places.start(row + r, p.depth);
  typename Product::Sum sums[Rows][Vectors];
  ONNX2CPP_UNROLL_BY(8)
  for (int v = 0; v < Vectors; ++v) {
    const auto start = p.start(column + v * lanes);
    ONNX2CPP_UNROLL_BY(8)
    for (int r = 0; r < Rows; ++r) sums[r][v] = start;
  }
  const auto add_step = [&](std::int64_t step) ONNX2CPP_INLINED {
    const std::int64_t offset = p.places.offset(step, Product::terms_per_step);
    if constexpr (Product::storage == Storage::panels && Rows > fewest_rows && Vectors > 1)
      simd::prefetch<2>(right, ahead * panel_pitch);
    decltype(Product::weights(right)) weights[Vectors];
    ONNX2CPP_UNROLL_BY(8)
    for (int v = 0; v < Vectors; ++v) {
      const auto* const source = right + v * lanes / panel_width * panel_pitch + v * lanes % panel_width;
      if constexpr (Ragged) {
        weights[v] = simd::load_masked(source, last_count);
      } else {
        weights[v] = Product::weights(source);
      }
    }
    ONNX2CPP_UNROLL_BY(8)
    for (int r = 0; r < Rows; ++r) {
      const auto value = Product::value(left[r] + offset);
      ONNX2CPP_UNROLL_BY(8)
      for (int v = 0; v < Vectors; ++v) sums[r][v] = Product::add(value, weights[v], sums[r][v]);
    }
  };
  sum_in_blocks<Product::is_deep>(sums, steps, [&](std::int64_t step, std::int64_t end) ONNX2CPP_INLINED {
    ONNX2CPP_UNROLL_BY(2)
    for (; step < end; ++step, right += pitch) add_step(step);
  });
  p.store(sums, row, column, last_count);
}

/// All blocks of one strip of columns, from `row` on. The last one moves back to end at `rows`. The first
/// ones fetch the next strip's weights, a panel each; those of the next product tend to follow the last.
template <int Rows, int Vectors, bool Ragged, class Product>
__attribute__((noinline)) void strip(const Product& product, std::int64_t row, std::int64_t rows,
                                     std::int64_t column) {
  const Product p = product;
  if constexpr (Product::storage == Storage::ordered_panels)
    return p.template ordered_strip<Rows, Vectors>(row, rows, column);
  constexpr int panels = layout::whole_panels(Vectors * lanes) / layout::panel_width;
  for (int ahead = panels; row < rows; row += Rows, ++ahead) {
    block<Rows, Vectors, Ragged>(p, row + Rows <= rows ? row : rows - Rows, column,
                                 ahead < 2 * panels ? ahead : 0);
    // About as many lines as main memory gives in the time of a block.
    if (Rows >= fewest_rows && p.finish.lookahead != nullptr)
      p.finish.lookahead->fetch(p.depth * Rows * Vectors / 48);
  }
}

template <int Vectors, bool Ragged, class Product>
ONNX2CPP_INLINE void tall_strip(const Product& p, std::int64_t rows, std::int64_t column) {
  constexpr int fitting = Product::sum_registers / Vectors < 8 ? Product::sum_registers / Vectors : 8;
  constexpr int tall = layout::block_rows % fitting == 0 ? fitting : fitting - 1;
  constexpr int low = tall > fewest_rows ? fewest_rows : (tall + 1) / 2;
  static_assert(layout::block_rows % tall == 0);
  const std::int64_t rest = rows % tall;
  const std::int64_t tall_rows = rest <= low || rows < tall ? rows - rest : rows;
  if (tall_rows > 0) strip<tall, Vectors, Ragged>(p, 0, tall_rows, column);
  if (tall_rows < rows) strip<low, Vectors, Ragged>(p, tall_rows, rows, column);
}

/// The vectors of the next strip: 8, or at most 4. A strip of one has too few sums in flight, so a last
/// vector takes some from the strip before it, where the panels allow that.
constexpr int strip_width(std::int64_t vectors, int widest, Storage storage) {
  if (storage == Storage::ordered_panels && vectors > 2) return 2;
  if (storage != Storage::wide_panels && vectors == 3 && widest == 2) return 3;
  if (storage != Storage::wide_panels && vectors == 5 && lanes == layout::panel_width) return 3;
  return vectors >= widest ? widest : vectors >= 4 ? 4 : static_cast<int>(vectors);
}

constexpr std::int64_t vectors_in(std::int64_t columns, Storage storage) {
  return storage == Storage::rows ? columns / lanes : (columns + lanes - 1) / lanes;
}

constexpr bool has_strip(std::int64_t columns, int widest, Storage storage, int width) {
  std::int64_t vectors = vectors_in(columns, storage);
  if (vectors / widest > 2) vectors = vectors % widest + widest + widest;
  for (; vectors > 0; vectors -= strip_width(vectors, widest, storage)) {
    if (strip_width(vectors, widest, storage) == width) return true;
  }
  return false;
}

/// Calls `take(vectors, ragged, column)`, with constants for the first two, until the columns are covered.
/// `Columns` is 0 unless they are known, which spares the compiler the strips that don't occur.
template <std::int64_t Columns, Storage Right, int Widest, class Take>
ONNX2CPP_INLINE void for_strips(std::int64_t columns, bool backwards, const Take& take) {
  if constexpr (Columns != 0) columns = Columns;
  std::int64_t vectors = vectors_in(columns, Right);
  std::int64_t column = 0;
  const auto take_all = [&](auto count) ONNX2CPP_INLINED {
    constexpr int width = decltype(count)::value;
    if constexpr (Columns == 0 ? width <= Widest || width == 3 : has_strip(Columns, Widest, Right, width)) {
      // All but the last of the widest are sure.
      std::int64_t strips = width == Widest && vectors > width ? vectors / width - 1 : 0;
      vectors -= strips * width;
      for (; strip_width(vectors, Widest, Right) == width; vectors -= width) ++strips;
      for (std::int64_t next = 0; next < strips; ++next)
        take(count, std::false_type(), column + (backwards ? strips - 1 - next : next) * width * lanes);
      column += strips * width * lanes;
    }
  };
  take_all(std::integral_constant<int, 8>());
  take_all(std::integral_constant<int, 4>());
  if constexpr (Widest > 2) take_all(std::integral_constant<int, 3>());
  take_all(std::integral_constant<int, 2>());
  if constexpr (Widest == 2) take_all(std::integral_constant<int, 3>());
  take_all(std::integral_constant<int, 1>());
  if constexpr (Right == Storage::rows && (Columns == 0 || Columns % lanes != 0)) {
    if (column < columns) take(std::integral_constant<int, 1>(), std::true_type(), column);
  }
}

/// With few rows the registers hold the sums of many columns.
template <class Product>
constexpr int widest_for(int rows) {
  if (Product::storage == Storage::ordered_panels) return 2;
  const bool leaves_panel = Product::storage == Storage::wide_panels && 8 * lanes > layout::wide_panel_width;
  return 8 * rows <= Product::sum_registers && !leaves_panel ? 8 : 4;
}

template <std::int64_t Columns, int Rows, class Product>
ONNX2CPP_INLINE void few_rows(const Product& p, std::int64_t row, bool backwards, std::int64_t first) {
  for_strips<Columns, Product::storage, widest_for<Product>(Rows)>(
      p.columns, backwards, [&](auto vectors, auto ragged, std::int64_t column) ONNX2CPP_INLINED {
        strip<Rows, decltype(vectors)::value, decltype(ragged)::value>(p, row, row + Rows, first + column);
      });
}

}  // namespace blocks

/// For a row or two: all of it is inlined.
template <std::int64_t Columns, class Product>
ONNX2CPP_INLINE void multiply_by_row(const Product& p, std::int64_t rows, bool backwards = false) {
  for (std::int64_t row = 0; row < rows; ++row) {
    blocks::for_strips<Columns, Product::storage, blocks::widest_for<Product>(1)>(
        p.columns, backwards, [&](auto vectors, auto ragged, std::int64_t column) ONNX2CPP_INLINED {
          blocks::block<1, decltype(vectors)::value, decltype(ragged)::value>(p, row, column);
        });
  }
}

/// A loop goes through its weights `backwards` every other time, and so starts with those that are in the
/// cache. The `Columns` may be only some of the product's, from the `first` of a panel on.
template <std::int64_t Columns, class Product>
__attribute__((noinline)) void multiply(const Product& p, std::int64_t rows, bool backwards = false,
                                        std::int64_t first = 0) {
  if (rows < blocks::fewest_rows) {
    if (rows >= 2) blocks::few_rows<Columns, 2>(p, 0, backwards, first);
    if (rows % 2 != 0) blocks::few_rows<Columns, 1>(p, rows - 1, backwards != (rows >= 2), first);
    return;
  }
  blocks::for_strips<Columns, Product::storage, simd::lanes == 8 ? 2 : 4>(
      p.columns, backwards, [&](auto vectors, auto ragged, std::int64_t column) ONNX2CPP_INLINED {
        blocks::tall_strip<decltype(vectors)::value, decltype(ragged)::value>(p, rows, first + column);
      });
}

/// Rows [first, first + rows) of a product that has a right matrix for every `rows_per_matrix` rows.
/// The left side and the output stand at row `first`.
template <std::int64_t Columns, class Product>
void multiply_batch(Product p, std::int64_t first, std::int64_t rows, std::int64_t rows_per_matrix) {
  p.skip_matrices(first / rows_per_matrix);
  for (std::int64_t available = rows_per_matrix - first % rows_per_matrix; rows > 0;
       available = rows_per_matrix) {
    const std::int64_t count = available < rows ? available : rows;
    multiply<Columns>(p, count);
    if constexpr (std::is_same_v<decltype(p.places), Dense>) {
      p.left += count * p.depth;
    } else {
      p.places.starts += count;
    }
    p.output += count * p.columns;
    p.skip_matrices(1);
    rows -= count;
  }
}

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
