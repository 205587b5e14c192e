#pragma once

#include <cstdint>

#include "runtime/cuda/tensor_tile.cuh"

// Products of unsigned bytes with constant signed ones, as stages of a kernel. The sums are exact.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// Of 8 rows and 16 of the depth.
__device__ __forceinline__ void multiply_bytes(std::int32_t* sums, std::uint32_t left, std::uint32_t right) {
#if __CUDA_ARCH__ >= 750
  asm("mma.sync.aligned.m8n8k16.row.col.s32.u8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
      : "+r"(sums[0]), "+r"(sums[1])
      : "r"(left), "r"(right));
#else
  for (int part = 0; part < 8; ++part) {
    const std::uint32_t lefts = __shfl_sync(~0U, left, part % 4, 4);
    const std::uint32_t rights = __shfl_sync(~0U, right, 4 * fragment_column() + part);
    for (int shift = 0; shift < 32; shift += 8)
      sums[part / 4] += static_cast<std::uint8_t>(lefts >> shift) * static_cast<std::int8_t>(rights >> shift);
  }
#endif
}

template <int Columns, bool IsScaled>
struct ByteArithmetic {
  static constexpr int step_depth = 32;
  struct Sums {
    std::int32_t values[4];
  };

  const std::uint32_t* column_totals;  ///< Of the weights.
  const float* scale;
  const float* bias;
  Vector<std::uint32_t, 4> totals = {};
  float scales[4] = {};
  float biases[4] = {};

  __device__ __forceinline__ void prepare(int column) {
    totals = load_vector<4>(column_totals + column);
#pragma unroll
    for (int next = 0; next < 4; ++next) {
      scales[next] = bias_at<Columns>(scale, column + next);
      biases[next] = bias_at<Columns>(bias, column + next);
    }
  }
  __device__ Sums start(int /*tile*/) const { return {}; }

  /// Beyond the depth the weights are 0.
  template <int Stride, int Rows>
  __device__ __forceinline__ static LeftFragment load(const std::uint8_t* left, int /*depth*/) {
    LeftFragment fragment{};
#pragma unroll
    for (int word = 0; word < 4; word += (Rows > 8 ? 1 : 2)) {
      const std::uint8_t* row = left + (fragment_row() + word % 2 * 8) % Rows * Stride;
      fragment.words[word] = reinterpret_cast<const std::uint32_t*>(row)[word / 2 * 4 + threadIdx.x % 4];
    }
    return fragment;
  }

  __device__ __forceinline__ static void add(Sums (&sums)[2], const LeftFragment& fragment,
                                             const RightFragment& right, int /*depth*/) {
#pragma unroll
    for (int tile = 0; tile < 2; ++tile) {
      std::int32_t* values = sums[tile].values;
#if __CUDA_ARCH__ >= 800
      asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
          "{%0, %1, %2, %3};"
          : "+r"(values[0]), "+r"(values[1]), "+r"(values[2]), "+r"(values[3])
          : "r"(fragment.words[0]), "r"(fragment.words[1]), "r"(fragment.words[2]), "r"(fragment.words[3]),
            "r"(right.lanes[2 * tile]), "r"(right.lanes[2 * tile + 1]));
#else
#pragma unroll
      for (int word = 0; word < 4; ++word)
        multiply_bytes(values + word % 2 * 2, fragment.words[word], right.lanes[2 * tile + word / 2]);
#endif
    }
  }

  __device__ __forceinline__ auto finish(std::int32_t sum, int column, Clamp clamp,
                                         std::int32_t zero_point) const {
    sum = static_cast<std::int32_t>(sum - zero_point * totals.lanes[column]);
    if constexpr (IsScaled)
      return clamp(fmaf(static_cast<float>(sum), scales[column], biases[column]));
    else
      return sum;
  }
};

/// Of the columns of what PackBytes has written.
template <int Depth, int Columns>
__device__ __forceinline__ const std::uint32_t* totals_after(const RightFragment* weights) {
  return (weights + layout::byte_fragments(Depth, Columns))->lanes;
}

/// Rewrites a matrix as interleaved fragments, and after those the total of each column, once for each
/// session.
struct PackBytes {
  static constexpr int threads = 256;
  static constexpr int shared_bytes = 0;
  RightFragment* fragments;
  const std::int8_t* matrix;
  std::int64_t depth;
  std::int64_t columns;

  __device__ void operator()(const Place& place) const {
    const auto weight = [&](std::int64_t k, std::int64_t column) -> std::int8_t {
      return k < depth && column < columns ? matrix[k * columns + column] : 0;
    };
    const std::int64_t steps = pieces(depth, 32);
    const std::int64_t count = layout::byte_fragments(depth, columns);
    for (std::int64_t item = place.thread(threads); item < count; item += place.all_threads(threads)) {
      for (int word = 0; word < 4; ++word) {
        std::uint32_t bits = 0;
        for (int byte = 0; byte < 4; ++byte) {
          const std::int64_t k = item / 32 % steps * 32 + word % 2 * 16 + 2 * fragment_column() + byte;
          bits |= std::uint32_t{static_cast<std::uint8_t>(
                      weight(k, item / 32 / steps * panel_columns + interleaved_column(word / 2)))}
                  << 8 * byte;
        }
        fragments[item].lanes[word] = bits;
      }
      if (item >= padded(columns, panel_columns)) continue;
      std::int32_t total = 0;
      for (std::int64_t k = 0; k < depth; ++k) total += weight(k, item);
      fragments[count + item / 4].lanes[item % 4] = total;
    }
  }
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
