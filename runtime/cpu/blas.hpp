#pragma once

#include <cblas.h>

#include <climits>
#include <cstdint>

#include "runtime/cpu/matmul.hpp"
#include "runtime/error.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {

/// As multiply_batch over all rows, through CBLAS.
inline void multiply_with_blas(const MatMul<Storage::rows>& p, std::int64_t rows,
                               std::int64_t rows_per_matrix) {
  constexpr std::int64_t most_rows = 1 << 16;
  if (p.depth > INT_MAX || p.columns > INT_MAX) fail("a matrix is too large for CBLAS");
  const int depth = static_cast<int>(p.depth);
  const int columns = static_cast<int>(p.columns);
  for (std::int64_t row = 0, count = 0; row < rows && columns > 0; row += count) {
    count = scalar::min(most_rows, rows_per_matrix - row % rows_per_matrix);
    float* output = p.output + row * columns;
    if (depth > 0) {
      cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, static_cast<int>(count), columns, depth, 1,
                  p.left + row * depth, depth, p.right + row / rows_per_matrix * depth * columns, columns, 0,
                  output, columns);
    }
    if (depth > 0 && p.finish.bias == nullptr && !p.finish.has_low && !p.finish.has_high) continue;
    for (std::int64_t next = 0; next < count; ++next, output += columns) {
      for (int column = 0; column < columns; column += simd::lanes) {
        const int used = scalar::min(simd::lanes, columns - column);
        simd::Floats sum[1][1] = {{depth > 0 ? simd::load(output + column, used) : simd::Floats{}}};
        if (p.finish.bias != nullptr) sum[0][0] += simd::load(p.finish.bias + column);
        clamp_sums(sum, p.finish);
        simd::store(output + column, sum[0][0], used);
      }
    }
  }
}

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
