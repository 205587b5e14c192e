#pragma once

#include "runtime/cuda/mma.cuh"

// Products with constant matrices on the tensor cores, as stages of a kernel.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

template <int Columns>
struct HalfArithmetic {
  static constexpr int step_depth = 16;
  using Sums = SumFragment;

  const float* bias;
  Sums biases[2] = {};

  __device__ __forceinline__ void prepare(int column) {
    biases[0] = bias_fragment<Columns>(bias, column);
    biases[1] = bias_fragment<Columns>(bias, column + 2);
  }
  __device__ Sums start(int tile) const { return biases[tile]; }

  template <int Stride, int Rows, class T>
  __device__ __forceinline__ static LeftFragment load(const T* left, int depth) {
    return cut(load_left<Stride, Rows>(left), depth);
  }

  __device__ __forceinline__ static void add(Sums (&sums)[2], const LeftFragment& fragment,
                                             const RightFragment& right, int depth) {
    multiply(sums[0], fragment, right.lanes, depth);
    if (Columns > 2) multiply(sums[1], fragment, right.lanes + 2, depth);
  }

  __device__ float finish(float sum, int /*column*/, Clamp clamp) const { return clamp(sum); }
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
