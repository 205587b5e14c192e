#pragma once

#include <cmath>
#include <cstdint>

#include "runtime/config.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {

/// Moves the row with the greatest entry in column `step` up to row `step`. Tells whether that was another.
ONNX2CPP_HOST_DEVICE inline bool bring_up_pivot(double* matrix, std::int64_t size, std::int64_t step) {
  std::int64_t best = step;
  for (std::int64_t row = step + 1; row < size; ++row) {
    if (std::fabs(matrix[row * size + step]) > std::fabs(matrix[best * size + step])) best = row;
  }
  for (std::int64_t column = step; column < size; ++column) {
    const double displaced = matrix[step * size + column];
    matrix[step * size + column] = matrix[best * size + column];
    matrix[best * size + column] = displaced;
  }
  return best != step;
}

/// The determinant of one square matrix, by Gaussian elimination. `scratch` is as large as `matrices`.
ONNX2CPP_HOST_DEVICE inline void determinant(std::int64_t task, const double* matrices, double* results,
                                             double* scratch, std::int64_t size) {
  const std::int64_t start = task * size * size;
  double* matrix = scratch + start;
  for (std::int64_t at = 0; at < size * size; ++at) matrix[at] = matrices[start + at];
  double result = 1;
  for (std::int64_t step = 0; step < size; ++step) {
    if (bring_up_pivot(matrix, size, step)) result = -result;
    const double* pivot_row = matrix + step * size;
    result *= pivot_row[step];
    if (pivot_row[step] == 0) continue;
    for (std::int64_t row = step + 1; row < size; ++row) {
      const double factor = matrix[row * size + step] / pivot_row[step];
      for (std::int64_t column = step + 1; column < size; ++column) {
        matrix[row * size + column] -= factor * pivot_row[column];
      }
    }
  }
  results[task] = result;
}

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
