#pragma once

#include "runtime/cuda/vector.cuh"

// Products with constant matrices in float32, as stages of a kernel.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace cuda {

template <int Depth, int Columns>
struct RowWeights {
  float matrix[Depth * Columns];
  float bias[Columns];
};

/// One thread's row. All is unrolled, so that constant weights end up inside the instructions.
template <int Depth, int Columns>
__device__ __forceinline__ void multiply_row(float (&output)[Columns], const float (&left)[Depth],
                                             const RowWeights<Depth, Columns>& weights, Clamp clamp) {
#pragma unroll
  for (int column = 0; column < Columns; ++column) {
    float sum = weights.bias[column];
#pragma unroll
    for (int k = 0; k < Depth; ++k) sum = fmaf(left[k], weights.matrix[k * Columns + column], sum);
    output[column] = clamp(sum);
  }
}

/// A block's tile of rows in shared memory, times panels in global memory.
///
/// A thread sums 4 columns of a few rows. Neighbouring threads take the rest of the panel, then slices of the
/// depth if there are threads to spare, and then the next rows.
template <int Threads, int Rows, int Depth, int Columns>
class TileProduct {
 public:
  __device__ TileProduct(const float* weights, const float* bias) : weights_(weights), bias_(bias) {}

  template <class Output, class Left>
  __device__ __forceinline__ void run(Output output, Left left, int rows, Clamp clamp) const {
    constexpr int items = panels * row_groups * slices * quads;
    for (int item = threadIdx.x; item < padded(items, 32); item += Threads) {
      const int clamped = lesser(item, items - 1);
      const int slice = clamped / quads % slices;
      const int first_row = clamped / (quads * slices) % row_groups;
      const int panel = clamped / (quads * slices * row_groups);
      const int column = panel * panel_columns + clamped % quads * 4;
      float sums[thread_rows][4];
#pragma unroll
      for (int lane = 0; lane < 4; ++lane) {
        const float bias = slice == 0 ? bias_at<Columns>(bias_, column + lane) : 0.0F;
#pragma unroll
        for (auto& row_sums : sums) row_sums[lane] = bias;
      }
      accumulate<Left::stride>(sums, left.data + first_row * Left::stride,
                               weights_ + panel * Depth * panel_columns + column % panel_columns, slice);
      join_slices(sums);
#pragma unroll
      for (int turn = 0; turn < thread_rows; ++turn) {
        const int row = first_row + turn * row_groups;
        const float* sum = sums[turn];
        if (item != clamped || slice != 0 || row >= rows) continue;
        output.template store<Columns>(row, column, clamp(sum[0]), clamp(sum[1]), clamp(sum[2]),
                                       clamp(sum[3]));
      }
    }
  }

 private:
  __host__ __device__ static constexpr int power_of_two_within(int limit) {
    int power = 1;
    while (power * 2 <= limit) power *= 2;
    return power;
  }

  static constexpr int panels = pieces(Columns, panel_columns);
  static constexpr int quads = Columns > 8 ? 4 : pieces(Columns, 4);
  static constexpr int thread_rows =
      power_of_two_within(lesser(lesser(Rows, 8), panels* quads* Rows / Threads));
  static constexpr int row_groups = Rows / thread_rows;
  static constexpr int slices =
      power_of_two_within(lesser(lesser(32 / quads, Depth / 8), Threads / (panels * quads * row_groups)));

  template <int Stride>
  __device__ __forceinline__ static void accumulate(float (&sums)[thread_rows][4], const float* left,
                                                    const float* weights, int slice) {
    const auto add = [&](int turn, float factor, const Vector<float, 4>& weight) {
#pragma unroll
      for (int lane = 0; lane < 4; ++lane)
        sums[turn][lane] = fmaf(factor, weight.lanes[lane], sums[turn][lane]);
    };
#pragma unroll 4
    for (int k = slice * 4; k < Depth / 4 * 4; k += slices * 4) {
      Vector<float, 4> rights[4];
#pragma unroll
      for (int step = 0; step < 4; ++step)
        rights[step] = load_vector<4>(weights + (k + step) * panel_columns);
#pragma unroll
      for (int turn = 0; turn < thread_rows; ++turn) {
        const Vector<float, 4> factors = load_vector<4>(left + turn * row_groups * Stride + k);
#pragma unroll
        for (int step = 0; step < 4; ++step) add(turn, factors.lanes[step], rights[step]);
      }
    }
    if (slice != 0) return;
#pragma unroll
    for (int k = Depth / 4 * 4; k < Depth; ++k) {
      const Vector<float, 4> right = load_vector<4>(weights + k * panel_columns);
#pragma unroll
      for (int turn = 0; turn < thread_rows; ++turn) add(turn, left[turn * row_groups * Stride + k], right);
    }
  }

  __device__ __forceinline__ static void join_slices(float (&sums)[thread_rows][4]) {
#pragma unroll
    for (int distance = quads; distance < quads * slices; distance *= 2) {
#pragma unroll
      for (auto& row_sums : sums) {
#pragma unroll
        for (float& sum : row_sums) sum += __shfl_xor_sync(~0U, sum, distance);
      }
    }
  }

  const float* weights_;
  const float* bias_;
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
