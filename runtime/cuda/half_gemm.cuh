#pragma once

#include "runtime/cuda/gemm.cuh"
#include "runtime/cuda/mma.cuh"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// A warp's sums of 32 rows by 32 columns, on the tensor cores. Operands are rounded as they are read.
struct HalfSums {
  static constexpr int step = 16;
  static constexpr int left_padding = 8;

  SumFragment sums[2][4] = {};

  template <int LeftStride, int RightStride>
  __device__ __forceinline__ void add(const float* left, const float* right) {
    const LeftFragment lefts[] = {load_left<LeftStride>(left), load_left<LeftStride>(left + 16 * LeftStride)};
#pragma unroll
    for (int tile = 0; tile < 4; ++tile) {
      const float* first = right + fragment_column() * RightStride + tile * 8 + fragment_row();
      const std::uint32_t pairs[] = {half_pair(first[0], first[RightStride]),
                                     half_pair(first[8 * RightStride], first[9 * RightStride])};
      multiply(sums[0][tile], lefts[0], pairs, step);
      multiply(sums[1][tile], lefts[1], pairs, step);
    }
  }

  template <int Stride>
  __device__ __forceinline__ void store(float* square) const {
#pragma unroll
    for (int part = 0; part < 16; ++part) {
      const float* pair = sums[part / 8][part % 4].values + part / 4 % 2 * 2;
      store_vector(square + (part / 4 * 8 + fragment_row()) * Stride + part % 4 * 8 + fragment_column(),
                   pair[0], pair[1]);
    }
  }
};

using HalfGemm = GemmKernel<HalfSums>;

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
