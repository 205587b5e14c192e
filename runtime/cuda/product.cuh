#pragma once

#include "runtime/cuda/vector.cuh"

// Products with constant matrices in float32, as stages of a kernel.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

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

__host__ __device__ constexpr int power_of_two_within(int limit) {
  int power = 1;
  while (power * 2 <= limit) power *= 2;
  return power;
}

/// A block's tile of rows in shared memory, times panels in global memory.
///
/// A thread sums 4 columns of up to 8 rows, since loads limit the speed and those are shared. Neighbouring
/// threads take the rest of the panel, then slices of the depth, and then the next rows.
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
      float bias[4];
#pragma unroll
      for (int lane = 0; lane < 4; ++lane) bias[lane] = bias_at<Columns>(bias_, column + lane);
      float sums[thread_rows][4] = {};
      accumulate<Left::stride>(sums, left.data + first_row * Left::stride,
                               weights_ + panel * Depth * panel_columns + column % panel_columns, slice);
      const int first_turn = join_slices<1>(sums, slice);
#pragma unroll
      for (int turn = 0; turn < greater(thread_rows / slices, 1); ++turn) {
        const int row = first_row + (first_turn + turn) * row_groups;
        const float* sum = sums[turn];
        if (item != clamped || slice >= thread_rows || row >= rows) continue;
        output.template store<Columns>(row, column, clamp(sum[0] + bias[0]), clamp(sum[1] + bias[1]),
                                       clamp(sum[2] + bias[2]), clamp(sum[3] + bias[3]));
      }
    }
  }

 private:
  static constexpr int panels = pieces(Columns, panel_columns);
  static constexpr int quads = Columns > 8 ? 4 : pieces(Columns, 4);
  static constexpr int most_slices = power_of_two_within(lesser(32 / quads, Depth / 16));
  static constexpr int thread_rows =
      power_of_two_within(lesser(lesser(Rows, 8), panels* quads* Rows* most_slices / Threads));
  static constexpr int row_groups = Rows / thread_rows;
  static constexpr int slices =
      lesser(most_slices, power_of_two_within(Threads / (panels * quads * row_groups)));

  template <int Stride>
  __device__ __forceinline__ static void accumulate(float (&sums)[thread_rows][4], const float* left,
                                                    const float* weights, int slice) {
    const auto add = [&](int turn, float factor, const Vector<float, 4>& weight) {
#pragma unroll
      for (int lane = 0; lane < 4; ++lane)
        sums[turn][lane] = fmaf(factor, weight.lanes[lane], sums[turn][lane]);
    };
#pragma unroll(thread_rows < 4 ? 4 : 2)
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

  /// At each step two slices divide the rows that they hold between them. Returns the first that this one
  /// keeps.
  template <int Step>
  __device__ __forceinline__ static int join_slices(float (&sums)[thread_rows][4], int slice) {
    if constexpr (Step < slices) {
      constexpr int half = thread_rows / Step / 2;
      const bool is_upper = (slice & Step) != 0;
#pragma unroll
      for (int part = 0; part < greater(half, 1) * 4; ++part) {
        float& lower = sums[part / 4][part % 4];
        const float upper = sums[part / 4 + half][part % 4];
        lower = (is_upper ? upper : lower) + __shfl_xor_sync(~0U, is_upper ? lower : upper, Step * quads);
      }
      return (is_upper ? half : 0) + join_slices<2 * Step>(sums, slice);
    } else {
      return 0;
    }
  }

  const float* weights_;
  const float* bias_;
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
