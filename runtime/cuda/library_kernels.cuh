#pragma once

#include <cstdint>

#include "runtime/cuda/gemm.cuh"

// What a call of cuBLAS needs before and after it.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// Adds the bias to a library's product, and clamps it.
struct FinishProduct {
  static constexpr int threads = 256;
  static constexpr int shared_bytes = 0;
  Gemm gemm;

  __host__ __device__ std::int64_t elements() const { return gemm.matrices * gemm.rows * gemm.columns; }

  __device__ void operator()(const Place& place) const {
    for (std::int64_t item = place.thread(threads); item < elements(); item += place.all_threads(threads)) {
      gemm.output[item] =
          gemm.clamp(gemm.output[item] + (gemm.bias == nullptr ? 0 : gemm.bias[item % gemm.columns]));
    }
  }
};

/// Rewrites panels as the row-major matrices that a library takes, once for each session.
struct UnpackPanels {
  static constexpr int threads = 256;
  static constexpr int shared_bytes = 0;
  float* plain;
  const float* panels;
  std::int64_t matrices;
  std::int64_t depth;
  std::int64_t columns;

  __device__ void operator()(const Place& place) const {
    const std::int64_t count = matrices * depth * columns;
    for (std::int64_t item = place.thread(threads); item < count; item += place.all_threads(threads)) {
      const std::int64_t row = item / columns;
      const std::int64_t column = item % columns;
      const std::int64_t panel = row / depth * pieces(columns, panel_columns) + column / panel_columns;
      plain[item] = panels[(panel * depth + row % depth) * panel_columns + column % panel_columns];
    }
  }
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
