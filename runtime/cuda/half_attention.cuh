#pragma once

#include "runtime/cuda/mma.cuh"
#include "runtime/cuda/tile_attention.cuh"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// A TileAttention's products on the tensor cores. A warp takes 16 queries and its part of each chunk's keys,
/// so its weights stay in fragments. The parts have softmaxes of their own until the end.
template <int Threads, int Depth, int Width, layout::Blind Kind>
class HalfWeighing {
 public:
  template <class Masked>
  __device__ __forceinline__ void weigh(Masked masked) {
    if (part() >= parts) return;
    constexpr int stride = Buffers::depth + 4;
    SumFragment scores[2 * turns] = {};
#pragma unroll
    for (int k = 0; k < Buffers::depth; k += 16) {
      const LeftFragment queries = load_left<stride>(Buffers::queries() + first_row() * stride + k);
#pragma unroll
      for (int tile = 0; tile < 2 * turns; ++tile)
        add<stride>(scores[tile], queries, Buffers::rights() + (first_key() + tile * 8) * stride + k,
                    Buffers::depth - k);
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float highest = minus_infinity();
#pragma unroll
      for (int next = 0; next < 4 * turns; ++next) {
        float& score = scores[next / 2].values[2 * half + next % 2];
        score = masked(row_of(half), first_key() + next / 2 * 8 + fragment_column() + next % 2, score);
        highest = fmaxf(highest, score);
      }
      raise(half, peak_across<1, 4>(highest));
#pragma unroll
      for (int tile = 0; tile < 2 * turns; ++tile) {
        const float first = softmaxes_[half].take(scores[tile].values[2 * half]);
        weights_[tile / 2].words[tile % 2 * 2 + half] =
            half_pair(first, softmaxes_[half].take(scores[tile].values[2 * half + 1]));
      }
    }
  }

  __device__ __forceinline__ void add_values() {
    if (part() >= parts) return;
    constexpr int stride = Buffers::chunk + 4;
#pragma unroll
    for (int next = 0; next < turns * tiles; ++next) {
      add<stride>(sums_[next % tiles], weights_[next / tiles],
                  Buffers::rights() + next % tiles * 8 * stride + first_key() + next / tiles * 16, 16);
    }
  }

  __device__ __forceinline__ void finish(float* output, unsigned rows, unsigned keys) {
    float scales[2];
    join_softmaxes(scales, keys);
#pragma unroll 1
    for (unsigned turn = 0; turn < parts; ++turn) {
#pragma unroll
      for (int next = 0; next < 4 * tiles; ++next) {
        const unsigned row = row_of(next % 4 / 2);
        const int column = next / 4 * 8 + fragment_column() + next % 2;
        if (part() != turn || row >= rows || column >= Width) continue;
        float& so_far = Buffers::rights()[column * (layout::AttentionTiles::queries + 4) + row];
        so_far = sums_[next / 4].values[next % 4] + (turn > 0 ? so_far : 0);
        if (turn == parts - 1) output[row * Width + column] = so_far * scales[next % 4 / 2];
      }
      __syncthreads();
    }
  }

 private:
  using Buffers = AttentionBuffers<Depth, Width>;
  static_assert(layout::AttentionTiles::queries == 32 && Threads >= 64);
  static constexpr int parts = lesser(Buffers::chunk / 16, Threads / 64);
  static constexpr int turns = Buffers::chunk / 16 / parts;
  static constexpr int tiles = pieces(Width, 8);

  __device__ static unsigned part() { return threadIdx.x / 64; }
  __device__ static unsigned first_row() { return threadIdx.x / 32 % 2 * 16; }
  __device__ static unsigned row_of(int half) { return first_row() + half * 8 + fragment_row(); }
  __device__ static unsigned first_key() { return part() * turns * 16; }

  template <int Stride>
  __device__ __forceinline__ static void add(SumFragment& sum, const LeftFragment& left, const float* corner,
                                             int depth) {
    std::uint32_t right[2] = {};
#pragma unroll
    for (int word = 0; word < (depth > 8 ? 2 : 1); ++word) {
      const auto pair = load_vector<2>(corner + fragment_row() * Stride + word * 8 + fragment_column());
      right[word] = half_pair(pair.lanes[0], pair.lanes[1]);
    }
    multiply(sum, left, right, depth);
  }

  __device__ __forceinline__ void raise(int half, float score) {
    const float factor = softmaxes_[half].raise(score);
#pragma unroll
    for (int next = 0; next < 2 * tiles; ++next) sums_[next / 2].values[2 * half + next % 2] *= factor;
  }

  /// Brings all parts to the same peak, and gives each row's scale.
  __device__ __forceinline__ void join_softmaxes(float (&scales)[2], unsigned keys) {
    float* const peaks = Buffers::weights();
    float* const totals = peaks + parts * 32;
    const bool reports = part() < parts && threadIdx.x % 4 == 0;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if (reports) peaks[part() * 32 + row_of(half)] = softmaxes_[half].peak;
    }
    __syncthreads();
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float peak = minus_infinity();
#pragma unroll
      for (int other = 0; other < parts; ++other) peak = fmaxf(peak, peaks[other * 32 + row_of(half)]);
      raise(half, peak);
      const float total = sum_across<1, 4>(softmaxes_[half].total);
      if (reports) totals[part() * 32 + row_of(half)] = total;
    }
    __syncthreads();
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float total = 0;
#pragma unroll
      for (int other = 0; other < parts; ++other) total += totals[other * 32 + row_of(half)];
      scales[half] = softmaxes_[half].scale(total, keys);
    }
  }

  RunningSoftmax<Kind> softmaxes_[2];
  LeftFragment weights_[turns] = {};
  SumFragment sums_[tiles] = {};
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
