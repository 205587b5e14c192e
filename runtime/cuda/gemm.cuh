#pragma once

#include <cstdint>

#include "runtime/cuda/vector.cuh"

// Matrix products of any size, as kernels of their own.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// output[r, c] = clamp(bias[c] + sum over k of left[r, k] * right[r / rows, k, c]).
struct Gemm {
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

  static constexpr int thin_rows = 4;

  /// The rows of a block's tile, which is square unless it is thin. Smaller tiles keep more of the GPU busy.
  __host__ __device__ int tile_rows() const {
    if (rows <= 2 * thin_rows || squares(32) <= 32) return thin_rows;
    return rows > 32 && columns > 32 && squares(64) >= 100 ? 64 : 32;
  }
  __host__ __device__ std::int64_t squares(int side) const {
    return matrices * pieces(rows, side) * pieces(columns, side);
  }
  __host__ __device__ std::int64_t tiles() const {
    if (tile_rows() == thin_rows) return matrices * pieces(rows, thin_rows) * pieces(columns, panel_columns);
    return tile_rows() == 64 ? squares(64) : squares(32);
  }

  __device__ const float* right_column(std::int64_t matrix, std::int64_t column) const {
    if (is_packed == 0) return right + matrix * depth * columns + column;
    const std::int64_t panel = matrix * pieces(columns, panel_columns) + column / panel_columns;
    return right + panel * depth * panel_columns + column % panel_columns;
  }
  __device__ std::int64_t right_stride() const { return is_packed != 0 ? panel_columns : columns; }
  /// Whether each four elements of a row of either side are one aligned vector.
  __device__ bool has_vectors() const {
    return misalignment(left) == 0 && depth % 4 == 0 && misalignment(right) == 0 && right_stride() % 4 == 0;
  }

  __device__ float bias_of(std::int64_t column) const {
    return bias != nullptr && column < columns ? bias[column] : 0;
  }
};

/// What is left of an extent from a position on, as far as a tile may need it.
__device__ __forceinline__ int left_from(std::int64_t position, std::int64_t extent) {
  return static_cast<int>(lesser<std::int64_t>(extent - position, 1 << 16));
}

/// Four runs of four floats, `stride` apart. What lies beyond the first `runs` or the first `length` is zero.
template <bool AreVectors>
struct Quads {
  Vector<float, 4> parts[4];

  __device__ __forceinline__ void load(const float* first, std::int64_t stride, int runs, int length) {
    if constexpr (AreVectors) {
#pragma unroll
      for (int run = 0; run < 4; ++run)
        parts[run] = load_vector<4>(first + run * stride, run < runs && length > 0);
    } else {
#pragma unroll
      for (int part = 0; part < 16; ++part) {
        parts[part / 4].lanes[part % 4] =
            part / 4 < runs && part % 4 < length ? first[part / 4 * stride + part % 4] : 0;
      }
    }
  }

  __device__ __forceinline__ void store(float* first, int stride) const {
#pragma unroll
    for (int run = 0; run < 4; ++run) store_vector(first + run * stride, parts[run]);
  }
};

/// A warp's sums of 32 rows by 32 columns, in float32. A lane has every fourth row of four columns.
struct FloatSums {
  static constexpr int step = 4;  ///< Of the depth.
  static constexpr int left_padding = 4;

  float sums[8][4] = {};

  template <int LeftStride, int RightStride>
  __device__ __forceinline__ void add(const float* left, const float* right) {
    Vector<float, 4> rights[4];
#pragma unroll
    for (int k = 0; k < 4; ++k) rights[k] = load_vector<4>(right + k * RightStride + threadIdx.x % 8 * 4);
#pragma unroll
    for (int turn = 0; turn < 8; ++turn) {
      const Vector<float, 4> factors = load_vector<4>(left + (turn * 4 + threadIdx.x % 32 / 8) * LeftStride);
#pragma unroll
      for (int part = 0; part < 16; ++part) {
        sums[turn][part % 4] =
            fmaf(factors.lanes[part / 4], rights[part / 4].lanes[part % 4], sums[turn][part % 4]);
      }
    }
  }

  template <int Stride>
  __device__ __forceinline__ void store(float* square) const {
#pragma unroll
    for (int turn = 0; turn < 8; ++turn) {
      store_vector(square + (turn * 4 + threadIdx.x % 32 / 8) * Stride + threadIdx.x % 8 * 4, sums[turn][0],
                   sums[turn][1], sums[turn][2], sums[turn][3]);
    }
  }
};

/// A block takes a tile at a time. Its threads split the depth, and add their parts in a fixed order.
template <class Sums>
struct GemmKernel {
  static constexpr int threads = layout::gemm_threads;
  static constexpr int least_blocks = 2;
  static constexpr int square_stride = 36;
  static constexpr int shared_bytes = layout::gemm_shared_bytes;
  static_assert(shared_bytes == threads * square_stride * 4);

  Gemm gemm;

  std::int64_t tiles() const { return gemm.tiles(); }

  __device__ __forceinline__ void operator()(const Place& place) const {
    const int tile_rows = gemm.tile_rows();
    const int tile_columns = tile_rows == Gemm::thin_rows ? panel_columns : tile_rows;
    const std::int64_t row_tiles = index_quotient(gemm.rows + tile_rows - 1, tile_rows);
    const std::int64_t column_tiles = index_quotient(gemm.columns + tile_columns - 1, tile_columns);
    for (std::int64_t item = place.block; item < gemm.matrices * row_tiles * column_tiles;
         item += place.blocks) {
      const std::int64_t band = index_quotient(item, column_tiles);
      const std::int64_t matrix = index_quotient(band, row_tiles);
      Corner corner{matrix, (band - matrix * row_tiles) * tile_rows,
                    (item - band * column_tiles) * tile_columns, 0, 0};
      await_earlier_kernels();
      // A thread sums at most 1024 terms in one chain, which would otherwise lose digits.
      const int pass = tile_rows == Gemm::thin_rows ? 16384 : tile_rows == 32 ? 4096 : 2048;
      do {
        corner.depth = lesser(left_from(corner.term, gemm.depth), pass);
        if (gemm.has_vectors()) {
          multiply<true>(corner, tile_rows);
        } else {
          multiply<false>(corner, tile_rows);
        }
        __syncthreads();
        corner.term += pass;
      } while (corner.term < gemm.depth);
    }
  }

  /// Where a tile starts, and the part of the depth that one pass over it takes.
  struct Corner {
    std::int64_t matrix;
    std::int64_t row;
    std::int64_t column;
    std::int64_t term;
    int depth;
  };

  /// Between passes a sum waits in the output. The same thread adds to it each time.
  __device__ __forceinline__ void store(const Corner& corner, int row, int column, float sum,
                                        float bias) const {
    if (corner.row + row >= gemm.rows || corner.column + column >= gemm.columns) return;
    float& target =
        gemm.output[(corner.matrix * gemm.rows + corner.row + row) * gemm.columns + corner.column + column];
    if (corner.term != 0) sum += target;
    target = corner.term + corner.depth < gemm.depth ? sum : gemm.clamp(sum + bias);
  }

  template <bool AreVectors>
  __device__ __forceinline__ void multiply(const Corner& corner, int tile_rows) const {
    if (tile_rows == Gemm::thin_rows) return multiply_thin<AreVectors>(corner);
    if (tile_rows == 32) return multiply_square<AreVectors, 32>(corner);
    multiply_square<AreVectors, 64>(corner);
  }

  /// A thread takes four columns, and four of the depth at a time.
  template <bool AreVectors>
  __device__ __forceinline__ void multiply_thin(const Corner& corner) const {
    const std::int64_t column = corner.column + threadIdx.x % 4 * 4;
    const float* left = gemm.left + (corner.matrix * gemm.rows + corner.row) * gemm.depth + corner.term;
    const float* right = gemm.right_column(corner.matrix, column) + corner.term * gemm.right_stride();
    const int output = threadIdx.x / 4;
    const float bias = gemm.bias_of(corner.column + output % panel_columns);
    float sums[16] = {};
#pragma unroll 2
    for (int k = threadIdx.x / 4 * 4; k < corner.depth; k += threads) {
      const int depth = corner.depth - k;
      Quads<AreVectors> lefts;
      Quads<AreVectors> rights;
      lefts.load(left + k, gemm.depth, left_from(corner.row, gemm.rows), depth);
      rights.load(right + k * gemm.right_stride(), gemm.right_stride(), depth,
                  left_from(column, gemm.columns));
#pragma unroll
      for (int part = 0; part < 64; ++part) {
        sums[part % 16] = fmaf(lefts.parts[part % 16 / 4].lanes[part / 16],
                               rights.parts[part / 16].lanes[part % 4], sums[part % 16]);
      }
    }
    // Each output's parts are a row in shared memory, which four threads add.
    constexpr int slices = threads / 4;
    constexpr int stride = slices + 2;
    float* const parts = shared_at<float>(0);
#pragma unroll
    for (int part = 0; part < 16; ++part)
      parts[(part / 4 * panel_columns + threadIdx.x % 4 * 4 + part % 4) * stride + threadIdx.x / 4] =
          sums[part];
    __syncthreads();
    float sum = 0;
#pragma unroll
    for (int slice = 0; slice < slices; slice += 4) sum += parts[output * stride + slice + threadIdx.x % 4];
    sum += __shfl_xor_sync(~0U, sum, 1);
    sum += __shfl_xor_sync(~0U, sum, 2);
    if (threadIdx.x % 4 == 0) store(corner, output / panel_columns, output % panel_columns, sum, bias);
  }

  /// The operands pass through shared memory a slab of the depth at a time, and the next is loaded meanwhile.
  /// A warp takes a square of 32 and a slice of the slab.
  template <bool AreVectors, int Side>
  __device__ __forceinline__ void multiply_square(const Corner& corner) const {
    constexpr int slab = threads * 16 / Side;
    constexpr int left_stride = slab + Sums::left_padding;
    constexpr int right_stride = Side + 4;
    constexpr int squares = Side / 32 * (Side / 32);
    constexpr int slices = threads / 32 / squares;
    static_assert(4 * (Side * left_stride + slab * right_stride) <= shared_bytes);
    float* const left_slab = shared_at<float>(0);
    float* const right_slab = left_slab + Side * left_stride;

    const int row = threadIdx.x / (slab / 4) * 4;
    const int left_k = threadIdx.x % (slab / 4) * 4;
    const int right_k = threadIdx.x / (Side / 4) * 4;
    const int column = threadIdx.x % (Side / 4) * 4;
    const float* left =
        gemm.left + (corner.matrix * gemm.rows + corner.row + row) * gemm.depth + corner.term + left_k;
    const float* right = gemm.right_column(corner.matrix, corner.column + column) +
                         (corner.term + right_k) * gemm.right_stride();
    Quads<AreVectors> lefts;
    Quads<AreVectors> rights;
    const int rows = left_from(corner.row + row, gemm.rows);
    const int columns = left_from(corner.column + column, gemm.columns);
    const auto fetch = [&](int depth) {
      lefts.load(left, gemm.depth, rows, depth - left_k);
      rights.load(right, gemm.right_stride(), depth - right_k, columns);
      left += slab;
      right += slab * gemm.right_stride();
    };

    const int warp = threadIdx.x / 32;
    const float* const own_left = left_slab + warp % squares / (Side / 32) * 32 * left_stride;
    const float* const own_right = right_slab + warp % (Side / 32) * 32;
    const float bias = gemm.bias_of(corner.column + threadIdx.x % Side);
    Sums sums;
    fetch(corner.depth);
    for (int start = 0; start < corner.depth; start += slab) {
      lefts.store(left_slab + row * left_stride + left_k, left_stride);
      rights.store(right_slab + right_k * right_stride + column, right_stride);
      __syncthreads();
      const int depth = corner.depth - start;
      if (depth > slab) fetch(depth - slab);
#pragma unroll 1
      for (int k = warp / squares * Sums::step; k < lesser(depth, slab); k += slices * Sums::step)
        sums.template add<left_stride, right_stride>(own_left + k, own_right + k * right_stride);
      __syncthreads();
    }
    sums.template store<square_stride>(shared_at<float>(0) + warp * 32 * square_stride);
    __syncthreads();
    join_slices<Side, slices>(corner, bias);
  }

  template <int Side, int Slices>
  __device__ __forceinline__ void join_slices(const Corner& corner, float bias) const {
    constexpr int square_size = 32 * square_stride;
#pragma unroll 1
    for (int item = threadIdx.x; item < Side * Side; item += threads) {
      const int row = item / Side;
      const int column = item % Side;
      const float* part = shared_at<float>(0) + (row / 32 * (Side / 32) + column / 32) * square_size +
                          row % 32 * square_stride + column % 32;
      float sum = 0;
#pragma unroll
      for (int slice = 0; slice < Slices; ++slice) sum += part[slice * (threads / 32 / Slices) * square_size];
      store(corner, row, column, sum, bias);
    }
  }
};

using FloatGemm = GemmKernel<FloatSums>;

/// Within a larger kernel, where one copy of the code serves all products.
template <class Kernel>
__device__ __noinline__ void run_gemm(const Kernel kernel, const Place place) {
  kernel(place);
}

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
