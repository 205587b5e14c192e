#pragma once

#include <cstdint>

#include "runtime/cpu/narrow_matmul.hpp"
#include "runtime/cpu/simd_loops.hpp"
#include "runtime/cpu/transpose.hpp"
#include "runtime/cpu/workspace.hpp"

// Products whose right matrices are stored by columns, as the keys of a cache are.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {

/// For few rows a matrix: it is read where it lies, with the depth in the lanes.
template <class Product>
__attribute__((noinline)) void multiply_transposed(const Product& product, std::int64_t first,
                                                   std::int64_t rows, std::int64_t rows_per_matrix) {
  using simd::lanes;
  const Product p = product;
  for (std::int64_t row = 0; row < rows; ++row) {
    const float* const left = p.left + row * p.depth;
    const float* const matrix = p.right + (first + row) / rows_per_matrix * p.depth * p.columns;
    simd::for_vectors(p.columns, [&](std::int64_t column, int count) ONNX2CPP_INLINED {
      simd::Floats sums[lanes] = {};
      simd::for_vectors(p.depth, [&](std::int64_t term, int terms) ONNX2CPP_INLINED {
        const auto load = [&](const float* source) ONNX2CPP_INLINED {
          return terms == lanes ? simd::load(source) : simd::load_masked(source, terms);
        };
        const simd::Floats value = load(left + term);
        ONNX2CPP_UNROLL_BY(16)
        for (int n = 0; n < lanes; ++n)
          sums[n] = simd::multiply_add(value, load(matrix + (column + (n < count ? n : 0)) * p.depth + term),
                                       sums[n]);
      });
      simd::Floats total[1][1] = {{simd::add_lanes<lanes>(sums) + p.start(column)}};
      p.store(total, row, column, count);
    });
  }
}

/// For more rows. The last column fills up the last panel.
inline void pack_transposed(const Frame& frame, float* panels, const float* matrices, std::int64_t count,
                            std::int64_t depth, std::int64_t columns) {
  using layout::panel_width;
  const std::int64_t per_matrix = layout::whole_panels(columns) / panel_width;
  const auto pack = [=](std::int64_t panel, std::int64_t /*count*/, unsigned char* /*scratch*/) {
    const float* const matrix = matrices + panel / per_matrix * depth * columns;
    const std::int64_t first = panel % per_matrix * panel_width;
    simd::for_transposed(panels + panel * depth * panel_width, panel_width, depth, panel_width,
                         [&](std::int64_t term, std::int64_t column, int terms) ONNX2CPP_INLINED {
                           return simd::load(matrix + scalar::min(first + column, columns - 1) * depth + term,
                                             terms);
                         });
  };
  for_tiles<1>(frame, count * per_matrix, static_cast<double>(8 * depth * panel_width), pack);
}

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
