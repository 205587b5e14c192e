#pragma once

#include "runtime/cuda/mma.cuh"

// Runs of layers on the tensor cores, for kernels in which each thread has a row.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// A layer for one warp. Its weights are `Held` in registers, or else read again for each run.
template <int Depth, int Columns, bool Held>
class WarpLayer {
 public:
  static constexpr int steps = pieces(Depth, 16);
  /// Of 16 rows, for one run. Both share what is read.
  static constexpr int row_tiles = Held ? 1 : 2;

  __device__ __forceinline__ WarpLayer(const RightFragment* weights, const float* bias, Clamp clamp)
      : weights_(weights + threadIdx.x % 32), bias_(bias), clamp_(clamp) {
    if constexpr (Held) {
#pragma unroll
      for (int part = 0; part < panels * steps; ++part) rights_[part] = load_right(part);
#pragma unroll
      for (int tile = 0; tile < tiles; ++tile) biases_[tile] = load_bias(tile);
    }
  }

  /// Runs the last layer, and writes its rows to shared memory.
  template <int Stride>
  __device__ __forceinline__ void run(float* output, const LeftFragment (&left)[row_tiles][steps]) const {
    for_each_pair(left, [&](int row_tile, int part, float first, float second) {
      const int column = part / 2 * 8 + fragment_column();
      float* address = output + (row_tile * 16 + part % 2 * 8 + fragment_row()) * Stride + column;
      if (column < Columns) store_vector(address, clamp_(first), clamp_(second));
    });
  }

  template <int Stride, class Next, class... Later>
  __device__ __forceinline__ void run(float* output, const LeftFragment (&left)[row_tiles][steps],
                                      const Next& next, const Later&... later) const {
    LeftFragment results[row_tiles][panels] = {};
    for_each_pair(left, [&](int row_tile, int part, float first, float second) {
      results[row_tile][part / 4].words[part % 4] = half_pair(first, second, clamp_);
    });
    // An infinite input times a padded column's zero has made a NaN there.
#pragma unroll
    for (auto& rows : results) {
      if (Columns % 8 != 0) rows[panels - 1] = cut(rows[panels - 1], Columns - (panels - 1) * 16);
    }
    next.template run<Stride>(output, results, later...);
  }

 private:
  static constexpr int tiles = pieces(Columns, 8);
  static constexpr int panels = pieces(Columns, panel_columns);

  __device__ __forceinline__ RightFragment load_right(int part) const {
    return load_vector<4>(weights_[part * 32].lanes);
  }
  __device__ __forceinline__ SumFragment load_bias(int tile) const {
    return bias_fragment<Columns>(bias_, tile * 8 + fragment_column());
  }

  /// Passes on this lane's sums. The parts of each 8 columns are the upper row's pair, and then the lower's.
  template <class Take>
  __device__ __forceinline__ void for_each_pair(const LeftFragment (&left)[row_tiles][steps],
                                                Take take) const {
#pragma unroll
    for (int panel = 0; panel < panels; ++panel) {
      const int count = lesser(tiles - 2 * panel, 2) * row_tiles;
      SumFragment sums[2 * row_tiles];
#pragma unroll
      for (int sum = 0; sum < 2 * row_tiles; ++sum) {
        const int tile = 2 * panel + sum / row_tiles;
        if (sum < count) sums[sum] = Held ? biases_[tile] : load_bias(tile);
      }
#pragma unroll
      for (int step = 0; step < steps; ++step) {
        const RightFragment right = Held ? rights_[panel * steps + step] : load_right(panel * steps + step);
#pragma unroll
        for (int sum = 0; sum < 2 * row_tiles; ++sum) {
          if (sum < count)
            multiply(sums[sum], left[sum % row_tiles][step], right.lanes + sum / row_tiles * 2,
                     Depth - step * 16);
        }
      }
#pragma unroll
      for (int pair = 0; pair < 4 * row_tiles; ++pair) {
        const float* values = sums[pair / 2].values + pair % 2 * 2;
        if (pair / 2 < count)
          take(pair / 2 % row_tiles, 4 * panel + pair / 2 / row_tiles * 2 + pair % 2, values[0], values[1]);
      }
    }
  }

  const RightFragment* weights_;
  const float* bias_;
  Clamp clamp_;
  RightFragment rights_[Held ? panels * steps : 1];
  SumFragment biases_[Held ? tiles : 1];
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
    for (int top = 0; top < 32; top += 16 * First::row_tiles) {
      LeftFragment fragments[First::row_tiles][First::steps] = {};
#pragma unroll
      for (int tile = 0; tile < First::row_tiles; ++tile) {
#pragma unroll
        for (int part = 0; part < pieces(Depth, 8) * 2; ++part) {
          const int row = top + tile * 16 + fragment_row() + part % 2 * 8;
          fragments[tile][part / 4].words[part % 4] = inputs[row * input_stride + part / 2 * 4 + lane % 4];
        }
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
