#pragma once

#include "runtime/cuda/mma.cuh"

// Products with constant matrices on the tensor cores, as stages of a kernel.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// A block's tile of rows in shared memory. A warp takes one panel of some of the rows at a time.
/// The fragments are interleaved. The constructor starts loading a warp's first weights, so it belongs before
/// the stage that makes the rows.
template <int Threads, int Rows, int Depth, int Columns>
class HalfTileProduct {
 public:
  __device__ __forceinline__ HalfTileProduct(const RightFragment* weights, const float* bias)
      : weights_(weights + threadIdx.x % 32), bias_(bias) {
    prefetch(lesser<int>(threadIdx.x / 32, items - 1));
  }

  template <class Output, class Left>
  __device__ __forceinline__ void run(Output output, Left left, int rows, Clamp clamp) {
    for (int item = threadIdx.x / 32; item < items; item += warps) {
      if (item >= warps) prefetch(item);
      const int first_row = item / panels * warp_tiles * 16;
      SumFragment sums[warp_tiles][2];
#pragma unroll
      for (auto& tile : sums) {
        tile[0] = biases_[0];
        tile[1] = biases_[1];
      }
      accumulate<Left::stride>(sums, left.data + first_row * Left::stride, item % panels);
#pragma unroll
      for (int part = 0; part < warp_tiles * 2; ++part) {
        const int row = first_row + part * 8 + fragment_row();
        const float* first = sums[part / 2][0].values + part % 2 * 2;
        const float* second = sums[part / 2][1].values + part % 2 * 2;
        if (row >= rows) continue;
        output.template store<Columns>(row, column_of(item), clamp(first[0]), clamp(first[1]),
                                       clamp(second[0]), clamp(second[1]));
      }
      if (items <= warps) break;
    }
  }

 private:
  static constexpr int warps = Threads / 32;
  static constexpr int panels = pieces(Columns, panel_columns);
  static constexpr int steps = pieces(Depth, 16);
  static constexpr int prefetched_steps = lesser(steps, 8);
  static constexpr int warp_tiles = Rows >= 32 && panels * Rows / 32 >= warps ? 2 : 1;
  static constexpr int items = panels * (Rows / 16 / warp_tiles);

  __device__ static int column_of(int item) { return item % panels * panel_columns + 2 * fragment_column(); }

  __device__ __forceinline__ void prefetch(int item) {
#pragma unroll
    for (int step = 0; step < prefetched_steps; ++step)
      rights_[step] = weights_[(item % panels * steps + step) * 32];
    biases_[0] = bias_fragment<Columns>(bias_, column_of(item));
    biases_[1] = bias_fragment<Columns>(bias_, column_of(item) + 2);
  }

  template <int Stride, class T>
  __device__ __forceinline__ void accumulate(SumFragment (&sums)[warp_tiles][2], const T* left,
                                             int panel) const {
    const auto take = [&](int step, const RightFragment& right, int depth) {
#pragma unroll
      for (int tile = 0; tile < warp_tiles; ++tile) {
        const LeftFragment fragment = cut(load_left<Stride>(left + tile * 16 * Stride + step * 16), depth);
        multiply(sums[tile][0], fragment, right.lanes, depth);
        if (Columns > 2) multiply(sums[tile][1], fragment, right.lanes + 2, depth);
      }
    };
    const auto load = [&](int step) { return load_vector<4>(weights_[(panel * steps + step) * 32].lanes); };
#pragma unroll
    for (int step = 0; step < prefetched_steps; ++step) take(step, rights_[step], Depth - step * 16);
    if constexpr (steps > prefetched_steps) {
#pragma unroll 4
      for (int step = prefetched_steps; step < steps - 1; ++step) take(step, load(step), 16);
      take(steps - 1, load(steps - 1), Depth - (steps - 1) * 16);
    }
  }

  const RightFragment* weights_;
  const float* bias_;
  RightFragment rights_[prefetched_steps];
  SumFragment biases_[2];
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
