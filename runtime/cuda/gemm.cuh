#pragma once

#include <cstdint>

#include "runtime/cuda/vector.cuh"

// Matrix products of any size, as kernels of their own.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// output[r, c] = clamp(bias[c] + sum over k of left[r, k] * right[r / rows, k, c]).
struct Gemm {
  static constexpr int threads = 256;
  static constexpr int tile = 64;
  static constexpr int slab = 16;
  static constexpr int stride = tile + 4;
  static constexpr int shared_bytes = 2 * slab * stride * 4;
  static constexpr int thin_rows = 4;

  float* output;
  const float* left;
  const float* right;
  const float* bias;
  std::int64_t matrices;
  std::int64_t rows;  ///< Of each matrix.
  std::int64_t depth;
  std::int64_t columns;
  std::int64_t is_packed;  ///< The right matrices are in panels.
  Clamp clamp;

  /// With few square tiles most of the GPU would idle, and small ones that split the depth do better.
  __host__ __device__ bool is_thin() const {
    return rows < 16 || columns < 16 || matrices * pieces(rows, tile) * pieces(columns, tile) < 32;
  }
  __host__ __device__ std::int64_t row_tiles() const {
    return is_thin() ? pieces(rows, thin_rows) : pieces(rows, tile);
  }
  __host__ __device__ std::int64_t column_tiles() const {
    return is_thin() ? pieces(columns, panel_columns) : pieces(columns, tile);
  }
  __host__ __device__ std::int64_t tiles() const { return matrices * row_tiles() * column_tiles(); }

  __device__ __forceinline__ void operator()(const Place& place) const {
    for (std::int64_t item = place.block; item < tiles(); item += place.blocks) {
      const std::int64_t band = item / column_tiles();
      const std::int64_t matrix = band / row_tiles();
      const std::int64_t row_tile = band - matrix * row_tiles();
      const std::int64_t column_tile = item - band * column_tiles();
      if (is_thin()) {
        multiply_thin(matrix, row_tile * thin_rows, column_tile * panel_columns, shared_at<float>(0));
      } else {
        multiply_square(matrix, row_tile * tile, column_tile * tile, shared_at<float>(0));
      }
    }
  }

  /// Rows and columns beyond the edge repeat the last, and aren't stored.
  __device__ const float* left_row(std::int64_t matrix, std::int64_t row) const {
    return left + (matrix * rows + lesser(row, rows - 1)) * depth;
  }
  __device__ const float* right_column(std::int64_t matrix, std::int64_t column) const {
    column = lesser(column, columns - 1);
    if (is_packed == 0) return right + matrix * depth * columns + column;
    const std::int64_t panel = matrix * pieces(columns, panel_columns) + column / panel_columns;
    return right + panel * depth * panel_columns + column % panel_columns;
  }
  __device__ std::int64_t right_stride() const { return is_packed != 0 ? panel_columns : columns; }

  __device__ void store(std::int64_t matrix, std::int64_t row, std::int64_t column, float sum) const {
    if (row >= rows || column >= columns) return;
    output[(matrix * rows + row) * columns + column] = clamp(bias == nullptr ? sum : sum + bias[column]);
  }

  /// A thread sums every 16th product of one column.
  __device__ void multiply_thin(std::int64_t matrix, std::int64_t top, std::int64_t first_column,
                                float* parts) const {
    constexpr int slices = threads / panel_columns;
    const int column = threadIdx.x % panel_columns;
    const int slice = threadIdx.x / panel_columns;
    const float* weights = right_column(matrix, first_column + column);
    const float* lefts[thin_rows];
    float sums[thin_rows] = {};
    for (int row = 0; row < thin_rows; ++row) lefts[row] = left_row(matrix, top + row);
#pragma unroll 4
    for (std::int64_t k = slice; k < depth; k += slices) {
      const float weight = weights[k * right_stride()];
      for (int row = 0; row < thin_rows; ++row) sums[row] = fmaf(lefts[row][k], weight, sums[row]);
    }
    for (int row = 0; row < thin_rows; ++row) parts[row * threads + threadIdx.x] = sums[row];
    __syncthreads();
    if (slice < thin_rows) {
      float sum = 0;
      for (int part = 0; part < slices; ++part) sum += parts[slice * threads + part * panel_columns + column];
      store(matrix, top + slice, first_column + column, sum);
    }
    __syncthreads();
  }

  /// A thread sums 4 by 4 outputs. It loads its part of the next slab of the depth while it works on this
  /// one.
  __device__ void multiply_square(std::int64_t matrix, std::int64_t top, std::int64_t first_column,
                                  float* left_slab) const {
    float* right_slab = left_slab + slab * stride;
    const int low = threadIdx.x % 16;
    const int high = threadIdx.x / 16;
    const float* lefts[4];
    for (int part = 0; part < 4; ++part) lefts[part] = left_row(matrix, top + high + 16 * part);
    const float* weights = right_column(matrix, first_column + threadIdx.x % tile);
    float next_left[4];
    float next_right[4];
    const auto fetch = [&](std::int64_t start) {
      for (int part = 0; part < 4; ++part) {
        const std::int64_t k = start + threadIdx.x / tile + 4 * part;
        next_left[part] = start + low < depth ? lefts[part][start + low] : 0;
        next_right[part] = k < depth ? weights[k * right_stride()] : 0;
      }
    };
    float sums[4][4] = {};
    fetch(0);
    for (std::int64_t start = 0; start < depth; start += slab) {
      for (int part = 0; part < 4; ++part) {
        left_slab[low * stride + high + 16 * part] = next_left[part];
        right_slab[(threadIdx.x / tile + 4 * part) * stride + threadIdx.x % tile] = next_right[part];
      }
      __syncthreads();
      fetch(start + slab);
      accumulate(sums, left_slab + 4 * high, right_slab + 4 * low);
      __syncthreads();
    }
#pragma unroll
    for (int part = 0; part < 16; ++part) {
      store(matrix, top + 4 * high + part / 4, first_column + 4 * low + part % 4, sums[part / 4][part % 4]);
    }
  }

  __device__ __forceinline__ static void accumulate(float (&sums)[4][4], const float* lefts,
                                                    const float* rights) {
#pragma unroll
    for (int k = 0; k < slab; ++k) {
      const Vector<float, 4> factors = load_vector<4>(lefts + k * stride);
      const Vector<float, 4> weights = load_vector<4>(rights + k * stride);
#pragma unroll
      for (int part = 0; part < 16; ++part) {
        sums[part / 4][part % 4] =
            fmaf(factors.lanes[part / 4], weights.lanes[part % 4], sums[part / 4][part % 4]);
      }
    }
  }
};

/// Within a larger kernel, where one copy of the code serves all products.
__device__ __noinline__ inline void run_gemm(const Gemm gemm, const Place place) { gemm(place); }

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
