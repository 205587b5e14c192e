#pragma once

#include "runtime/cuda/mma.cuh"

// Products with constant matrices on the tensor cores, as stages of a kernel.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// A block's tile of rows in shared memory. A warp takes one panel of some of the rows at a time.
/// The constructor starts loading a warp's first weights, so it belongs before the stage that makes the rows.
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
      for (int part = 0; part < warp_tiles * 4; ++part) {
        const int row = first_row + part / 2 * 8 + fragment_row();
        const int column = item % panels * panel_columns + part % 2 * 8 + fragment_column();
        const float* pair = sums[part / 4][part % 2].values + part / 2 % 2 * 2;
        if (row < rows) output.template store<Columns>(row, column, clamp(pair[0]), clamp(pair[1]));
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

  __device__ __forceinline__ void prefetch(int item) {
#pragma unroll
    for (int step = 0; step < prefetched_steps; ++step)
      rights_[step] = weights_[(item % panels * steps + step) * 32];
    biases_[0] = bias_fragment<Columns>(bias_, item % panels * panel_columns);
    biases_[1] = bias_fragment<Columns>(bias_, item % panels * panel_columns + 8);
  }

  template <int Stride, class T>
  __device__ __forceinline__ void accumulate(SumFragment (&sums)[warp_tiles][2], const T* left,
                                             int panel) const {
    const auto take = [&](int step, const RightFragment& right, int depth) {
#pragma unroll
      for (int tile = 0; tile < warp_tiles; ++tile) {
        const LeftFragment fragment = cut(load_left<Stride>(left + tile * 16 * Stride + step * 16), depth);
        multiply(sums[tile][0], fragment, right.lanes, depth);
        if (Columns > 8) multiply(sums[tile][1], fragment, right.lanes + 2, depth);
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

/// A small layer whose weights stay in a warp's registers.
template <int Depth, int Columns>
struct WarpLayer {
  static constexpr int steps = pieces(Depth, 16);
  static constexpr int tiles = pieces(Columns, 8);

  __device__ __forceinline__ WarpLayer(const RightFragment* weights, const float* bias, Clamp limits)
      : clamp(limits) {
#pragma unroll
    for (int part = 0; part < pieces(tiles, 2) * steps; ++part)
      rights[part] = weights[part * 32 + threadIdx.x % 32];
#pragma unroll
    for (int tile = 0; tile < tiles; ++tile) biases[tile] = bias_fragment<Columns>(bias, tile * 8);
  }

  /// Runs this layer and the later ones on 16 rows, and writes the last one's rows to shared memory.
  template <int Stride, class... Later>
  __device__ __forceinline__ void run(float* output, const LeftFragment (&left)[steps],
                                      const Later&... later) const {
    SumFragment sums[tiles];
#pragma unroll
    for (int tile = 0; tile < tiles; ++tile) {
      sums[tile] = biases[tile];
#pragma unroll
      for (int step = 0; step < steps; ++step) {
        multiply(sums[tile], left[step], rights[tile / 2 * steps + step].lanes + tile % 2 * 2,
                 Depth - step * 16);
      }
    }
    pass_on<Stride>(output, sums, later...);
  }

  template <int Stride>
  __device__ __forceinline__ void pass_on(float* output, const SumFragment (&sums)[tiles]) const {
#pragma unroll
    for (int part = 0; part < tiles * 2; ++part) {
      const float* pair = sums[part / 2].values + part % 2 * 2;
      const int column = part / 2 * 8 + fragment_column();
      float* address = output + (fragment_row() + part % 2 * 8) * Stride + column;
      if (column < Columns) store_vector(address, clamp(pair[0]), clamp(pair[1]));
    }
  }

  template <int Stride, class Next, class... Later>
  __device__ __forceinline__ void pass_on(float* output, const SumFragment (&sums)[tiles], const Next& next,
                                          const Later&... later) const {
    LeftFragment left[Next::steps] = {};
#pragma unroll
    for (int part = 0; part < tiles * 2; ++part) {
      const float* pair = sums[part / 2].values + part % 2 * 2;
      left[part / 4].pairs[part % 4] = half_pair(pair[0], pair[1], clamp);
    }
    // An infinite input times a padded column's zero has made a NaN there.
    if (Columns % 8 != 0)
      left[Next::steps - 1] = cut(left[Next::steps - 1], Columns - (Next::steps - 1) * 16);
    next.template run<Stride>(output, left, later...);
  }

  RightFragment rights[pieces(tiles, 2) * steps];
  SumFragment biases[tiles];
  Clamp clamp;
};

/// Each lane of a warp has a row. They pass through shared memory into fragments and back; between the
/// layers they stay in fragments. Odd strides in units of 16 bytes keep the rows in different banks.
template <int Depth, int Columns>
struct WarpChain {
  static constexpr int input_stride = (pieces(Depth, 8) | 1) * 4;
  static constexpr int output_stride = (pieces(Columns, 4) | 1) * 4;
  static constexpr int bytes_per_thread = 4 * (input_stride + output_stride);

  template <int BytesPerThread, class First, class... Later>
  __device__ __forceinline__ static void run(float (&output)[Columns], const float (&left)[Depth],
                                             const First& first, const Later&... later) {
    static_assert(BytesPerThread >= bytes_per_thread);
    auto* inputs = shared_at<std::uint32_t>(threadIdx.x / 32 * 32 * BytesPerThread);
    auto* outputs = reinterpret_cast<float*>(inputs + 32 * input_stride);
    const int lane = threadIdx.x % 32;
    const auto pair = [&](int k) {
      return half_pair(k < Depth ? left[k] : 0, k + 1 < Depth ? left[k + 1] : 0);
    };
#pragma unroll
    for (int k = 0; k < Depth; k += 8) {
      store_vector(inputs + lane * input_stride + k / 2, pair(k), pair(k + 2), pair(k + 4), pair(k + 6));
    }
    __syncwarp();
#pragma unroll
    for (int top = 0; top < 32; top += 16) {
      LeftFragment fragments[First::steps] = {};
#pragma unroll
      for (int part = 0; part < pieces(Depth, 8) * 2; ++part) {
        const int row = top + fragment_row() + part % 2 * 8;
        fragments[part / 4].pairs[part % 4] = inputs[row * input_stride + part / 2 * 4 + lane % 4];
      }
      first.template run<output_stride>(outputs + top * output_stride, fragments, later...);
    }
    __syncwarp();
#pragma unroll
    for (int column = 0; column < Columns; column += 4) {
      const Vector<float, 4> values = load_vector<4>(outputs + lane * output_stride + column);
#pragma unroll
      for (int part = 0; part < 4; ++part) {
        if (column + part < Columns) output[column + part] = values.lanes[part];
      }
    }
    __syncwarp();
  }
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
