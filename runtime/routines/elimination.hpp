#pragma once

#include <cmath>
#include <cstdint>

#include "runtime/config.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {

/// The row from `step` on with the greatest entry in column `step`.
ONNX2CPP_HOST_DEVICE inline std::int64_t pivot_row_of(const double* matrix, std::int64_t size,
                                                      std::int64_t step) {
  std::int64_t best = step;
  for (std::int64_t row = step + 1; row < size; ++row) {
    if (std::fabs(matrix[row * size + step]) > std::fabs(matrix[best * size + step])) best = row;
  }
  return best;
}

ONNX2CPP_HOST_DEVICE inline void swap_rows(double* matrix, std::int64_t size, std::int64_t first,
                                           std::int64_t second) {
  for (std::int64_t column = 0; column < size; ++column) {
    const double displaced = matrix[first * size + column];
    matrix[first * size + column] = matrix[second * size + column];
    matrix[second * size + column] = displaced;
  }
}

/// The determinant of one square matrix, by Gaussian elimination. `scratch` is as large as `matrices`.
ONNX2CPP_HOST_DEVICE inline void determinant(std::int64_t task, const double* matrices, double* results,
                                             double* scratch, std::int64_t size) {
  const std::int64_t start = task * size * size;
  double* matrix = scratch + start;
  for (std::int64_t at = 0; at < size * size; ++at) matrix[at] = matrices[start + at];
  double result = 1;
  for (std::int64_t step = 0; step < size; ++step) {
    const std::int64_t best = pivot_row_of(matrix, size, step);
    swap_rows(matrix, size, step, best);
    if (best != step) result = -result;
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

/// The inverse of one square matrix, by Gauss-Jordan elimination. A singular one gives infinities or NaN.
ONNX2CPP_HOST_DEVICE inline void inverse(std::int64_t task, const double* matrices, double* results,
                                         double* scratch, std::int64_t size) {
  const std::int64_t start = task * size * size;
  double* matrix = scratch + start;
  double* result = results + start;
  for (std::int64_t at = 0; at < size * size; ++at) {
    matrix[at] = matrices[start + at];
    result[at] = at % (size + 1) == 0 ? 1 : 0;
  }
  for (std::int64_t step = 0; step < size; ++step) {
    const std::int64_t best = pivot_row_of(matrix, size, step);
    swap_rows(matrix, size, step, best);
    swap_rows(result, size, step, best);
    const double pivot = matrix[step * size + step];
    for (std::int64_t column = 0; column < size; ++column) {
      matrix[step * size + column] /= pivot;
      result[step * size + column] /= pivot;
    }
    for (std::int64_t row = 0; row < size; ++row) {
      const double factor = matrix[row * size + step];
      for (std::int64_t column = 0; row != step && column < size; ++column) {
        matrix[row * size + column] -= factor * matrix[step * size + column];
        result[row * size + column] -= factor * result[step * size + column];
      }
    }
  }
}

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
