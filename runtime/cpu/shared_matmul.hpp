#pragma once

#include <cstdint>
#include <type_traits>

#include "runtime/cpu/rectified_matmul.hpp"
#include "runtime/cpu/workspace.hpp"

// Where a kernel has one tile, threads divide the columns of its products. Each then keeps its own weights in
// its caches. A sum takes its terms in the same order in any strip, so the results are those of one thread.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {

/// A few rows take as long as their weights take to arrive.
ONNX2CPP_INLINE double work_of(std::int64_t rows, double weights) {
  return weights * static_cast<double>(rows < blocks::fewest_rows ? blocks::fewest_rows : rows);
}

ONNX2CPP_INLINE bool shares_columns(const Frame& frame, std::int64_t rows, double weights) {
  return rows > 0 && is_worth_sharing(frame, work_of(rows, weights));
}

/// Calls `take(width, first)`, with a constant for the width.
template <std::int64_t Columns, class Take>
void for_shared_columns(const Frame& frame, double work, const Take& take) {
  constexpr std::int64_t step = layout::shared_columns;
  const auto body = [&](std::int64_t first, std::int64_t count, unsigned char* /*scratch*/) {
    if (count == step) {
      take(std::integral_constant<std::int64_t, layout::shared_columns>(), first);
    } else if constexpr (Columns % step != 0) {
      take(std::integral_constant<std::int64_t, Columns % layout::shared_columns>(), first);
    }
  };
  frame.pool->run({run_tiles<step, decltype(body)>, &body, Columns, step, nullptr, 0}, work);
}

template <std::int64_t Columns, class Product>
__attribute__((noinline)) void multiply_shared(const Frame& frame, Product p, std::int64_t rows) {
  p.finish.lookahead = nullptr;
  for_shared_columns<Columns>(
      frame, work_of(rows, static_cast<double>(p.depth * Columns)),
      [&](auto width, std::int64_t first) { multiply<decltype(width)::value>(p, rows, false, first); });
}

template <std::int64_t Columns, std::int32_t Depth, class Product>
__attribute__((noinline)) void multiply_rectified_shared(const Frame& frame, const Product& p,
                                                         std::int64_t rows) {
  if (rows != 1) return multiply_shared<Columns>(frame, p, rows);
  const blocks::Terms<Depth> terms(p.left);
  for_shared_columns<Columns>(frame, work_of(1, Depth * Columns), [&](auto width, std::int64_t first) {
    terms.template multiply<decltype(width)::value>(p, first);
  });
}

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
