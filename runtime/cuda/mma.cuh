#pragma once

#include <cstdint>

#include "runtime/cuda/tensor_tile.cuh"

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 750
#error "--precision fp16 needs compute capability 7.5 or later. Name the GPU, as with -arch=native."
#endif

// Fragments of halves, with float sums. A word holds a pair, so two tiles of sums are the next left operand.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

struct SumFragment {
  float values[4];  ///< The upper row's pair, then the lower row's.
};

__device__ __forceinline__ std::uint32_t half_pair(float first, float second) {
#if __CUDA_ARCH__ >= 800
  std::uint32_t pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
#else
  return float16(first).bits | std::uint32_t{float16(second).bits} << 16;
#endif
}

__device__ __forceinline__ std::uint32_t half_pair(float first, float second, Clamp clamp) {
#if __CUDA_ARCH__ >= 800
  if (clamp.low == 0 && !clamp.has_high()) {
    std::uint32_t pair;
    asm("cvt.rn.relu.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    return pair;
  }
#endif
  return half_pair(clamp(first), clamp(second));
}

__device__ __forceinline__ void multiply_depth_8(SumFragment& sum, const std::uint32_t* left,
                                                 std::uint32_t right) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+f"(sum.values[0]), "+f"(sum.values[1]), "+f"(sum.values[2]), "+f"(sum.values[3])
      : "r"(left[0]), "r"(left[1]), "r"(right));
}

/// `depth` is what is left from here on. Where it ends within the first 8, the second 8 aren't read.
__device__ __forceinline__ void multiply(SumFragment& sum, const LeftFragment& left,
                                         const std::uint32_t* right, int depth) {
  if (depth <= 8) return multiply_depth_8(sum, left.words, right[0]);
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(sum.values[0]), "+f"(sum.values[1]), "+f"(sum.values[2]), "+f"(sum.values[3])
      : "r"(left.words[0]), "r"(left.words[1]), "r"(left.words[2]), "r"(left.words[3]), "r"(right[0]),
        "r"(right[1]));
#else
  multiply_depth_8(sum, left.words, right[0]);
  multiply_depth_8(sum, left.words + 2, right[1]);
#endif
}

/// Clears what lies beyond the depth: the weights there are zero, but the memory may hold a NaN.
__device__ __forceinline__ LeftFragment cut(LeftFragment fragment, int depth) {
  if (depth >= 16) return fragment;
#pragma unroll
  for (int pair = 0; pair < 4; ++pair) {
    const int within = depth - pair / 2 * 8 - fragment_column();
    fragment.words[pair] &= within >= 2 ? ~0U : within == 1 ? 0xffffU : 0U;
  }
  return fragment;
}

/// From shared memory. Rows are aligned to 16 bytes. Fewer than 16 are repeated.
template <int Stride, int Rows = 16>
__device__ __forceinline__ LeftFragment load_left(const float16* corner) {
  const auto address = static_cast<std::uint32_t>(
      __cvta_generic_to_shared(corner + threadIdx.x % Rows * Stride + threadIdx.x % 32 / 16 * 8));
  LeftFragment fragment;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(fragment.words[0]), "=r"(fragment.words[1]), "=r"(fragment.words[2]),
                 "=r"(fragment.words[3])
               : "r"(address)
               : "memory");
  return fragment;
}

template <int Stride, int Rows = 16>
__device__ __forceinline__ LeftFragment load_left(const float* corner) {
  LeftFragment fragment;
#pragma unroll
  for (int pair = 0; pair < 4; ++pair) {
    const auto values = load_vector<2>(corner + (fragment_row() + pair % 2 * 8) % Rows * Stride +
                                       pair / 2 * 8 + fragment_column());
    fragment.words[pair] = half_pair(values.lanes[0], values.lanes[1]);
  }
  return fragment;
}

template <int Columns>
__device__ __forceinline__ SumFragment bias_fragment(const float* bias, int column) {
  const float first = bias_at<Columns>(bias, column);
  const float second = bias_at<Columns>(bias, column + 1);
  return {{first, second, first, second}};
}

/// Rewrites float panels as [panel][16 of the depth][lane] fragments, once for each session.
struct PackFragments {
  static constexpr int threads = 256;
  static constexpr int shared_bytes = 0;
  RightFragment* fragments;
  const float* panels;
  std::int64_t depth;
  std::int64_t columns;
  std::int64_t is_interleaved;

  __device__ void operator()(const Place& place) const {
    const std::int64_t steps = pieces(depth, 16);
    const std::int64_t count = pieces(columns, panel_columns) * steps * 32;
    for (std::int64_t item = place.thread(threads); item < count; item += place.all_threads(threads)) {
      const float* panel = panels + item / 32 / steps * depth * panel_columns;
      for (int pair = 0; pair < 4; ++pair) {
        const std::int64_t k = item / 32 % steps * 16 + pair % 2 * 8 + fragment_column();
        const int column = is_interleaved != 0 ? interleaved_column(pair / 2) : pair / 2 * 8 + fragment_row();
        const float* source = panel + k * panel_columns + column;
        fragments[item].lanes[pair] =
            half_pair(k < depth ? source[0] : 0, k + 1 < depth ? source[panel_columns] : 0);
      }
    }
  }
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
