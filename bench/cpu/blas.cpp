// A dense layer as a careful user would write it without a compiler: one sgemm, and one pass for bias and
// ReLU.
#include <cblas.h>

#include <algorithm>
#include <limits>

#include "bench/cpu/libraries.hpp"

void blas_dense_layer(int rows, int inputs, int outputs, const float* source, const float* weights,
                      const float* __restrict bias, bool relu, float* __restrict result) {
  cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, rows, outputs, inputs, 1, source, inputs, weights,
              outputs, 0, result, outputs);
  const float least = relu ? 0 : std::numeric_limits<float>::lowest();
  for (int row = 0; row < rows; ++row, result += outputs) {
    for (int column = 0; column < outputs; ++column)
      result[column] = std::max(result[column] + bias[column], least);
  }
}
