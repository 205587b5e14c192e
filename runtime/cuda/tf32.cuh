#pragma once

#include "runtime/cuda/vector.cuh"

// Other GPUs multiply TF32 no faster than floats, or not at all.
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 870 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
#define ONNX2CPP_FAST_TF32
#endif

// Float32 products on the tensor cores, each as three of TF32.
//
// Lane 4g + t has four terms of a step: of columns 2g and 2g + 1 in turns, and of row g. It gets the sums of
// column 2g in rows 2t and 2t + 1, and then those of the next column.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

#if defined(ONNX2CPP_FAST_TF32)

/// A float times `scale`, as two numbers of 11 bits whose sum misses at most its last bit. The scale keeps a
/// subnormal float's bits within TF32's. Beyond 5e30 the parts aren't finite.
struct Tf32Pair {
  static constexpr float scale = 8192;

  float high;
  float low;

  Tf32Pair() = default;
  __device__ __forceinline__ explicit Tf32Pair(float value)
      : high(__fmaf_rn(value, -8192 * scale, __fmul_rn(value, 8193 * scale))),
        low(__fmaf_rn(value, scale, -high)) {}
};

/// Adds 16 columns by 8 of the depth, times 8 rows.
__device__ __forceinline__ void multiply_tf32(float (&sums)[4], const Tf32Pair* weights,
                                              float Tf32Pair::*of_weights, const Tf32Pair* factors,
                                              float Tf32Pair::*of_factors) {
  const auto weight = [&](int part) { return __float_as_uint(weights[part].*of_weights); };
  const auto factor = [&](int part) { return __float_as_uint(factors[part].*of_factors); };
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(weight(0)), "r"(weight(1)), "r"(weight(2)), "r"(weight(3)), "r"(factor(0)), "r"(factor(1)));
}

/// Adds 16 of the depth, or 8 with one of `halves`. The tensor cores round towards zero, so each step is
/// summed apart, the small parts first.
__device__ __forceinline__ void add_tf32_step(Vector<float, 4>& sums, const Tf32Pair (&weights)[8],
                                              const Tf32Pair (&factors)[4], int halves) {
  float part[4] = {};
#pragma unroll
  for (int half = 0; half < halves; ++half) {
    multiply_tf32(part, weights + 4 * half, &Tf32Pair::low, factors + 2 * half, &Tf32Pair::high);
    multiply_tf32(part, weights + 4 * half, &Tf32Pair::high, factors + 2 * half, &Tf32Pair::low);
  }
#pragma unroll
  for (int half = 0; half < halves; ++half)
    multiply_tf32(part, weights + 4 * half, &Tf32Pair::high, factors + 2 * half, &Tf32Pair::high);
#pragma unroll
  for (int lane = 0; lane < 4; ++lane)
    sums.lanes[lane] = fmaf(part[lane], 1 / (Tf32Pair::scale * Tf32Pair::scale), sums.lanes[lane]);
}

/// Any other is taken again plainly, since the parts of an infinity are NaN.
__device__ __forceinline__ bool is_finite_sum(float sum) { return fabsf(sum) <= 0x1.fffffep127F; }

#endif

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
