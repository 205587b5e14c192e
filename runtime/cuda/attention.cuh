#pragma once

#include <cstdint>

#include "runtime/cuda/vector.cuh"

// softmax(score(query . key)) . value, in one pass over the keys. Scores exist only in registers.
//
// The generated code supplies the elements of one matrix: `query(row, k)`, `key(position, k)`,
// `value(position, column)`, and `score(row, position, product)`, which scales and masks. The keys may come
// in several runs.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// A softmax's sum so far, relative to the greatest score so far.
template <layout::Blind Kind>
struct RunningSoftmax {
  float peak = -0x1.fffffep127F;  ///< Finite, so that minus infinity weighs 0.
  float total = 0;

  /// Returns the factor for what has been summed.
  __device__ __forceinline__ float raise(float score) {
    const float higher = fmaxf(peak, score);
    const float factor = expf(peak - higher);
    peak = higher;
    total *= factor;
    return usable(factor);
  }
  /// Returns the weight of a score that is no higher than the peak.
  __device__ __forceinline__ float take(float score) {
    const float weight = expf(score - peak);
    total += weight;
    return usable(weight);
  }
  /// For the weighted sums, given the whole total.
  __device__ __forceinline__ static float scale(float total, unsigned keys) {
    const bool is_zero =
        Kind == layout::Blind::zero ? total < 0.5F : Kind == layout::Blind::zero_for_any_nan && !(total > 0);
    return is_zero || keys == 0 ? 0 : 1 / total;
  }

 private:
  __device__ static float usable(float weight) {
    return Kind == layout::Blind::zero_for_any_nan ? fmaxf(weight, 0.0F) : weight;
  }
};

__device__ __forceinline__ float minus_infinity() { return __uint_as_float(0xff800000U); }

/// Over the lanes that differ in the bits from `From` up to `To`.
template <int From, int To, class Join>
__device__ __forceinline__ float join_across(float value, Join join) {
#pragma unroll
  for (int distance = From; distance < To; distance *= 2)
    value = join(value, __shfl_xor_sync(~0U, value, distance));
  return value;
}
template <int From, int To>
__device__ __forceinline__ float sum_across(float value) {
  return join_across<From, To>(value, [](float one, float other) { return one + other; });
}
template <int From, int To>
__device__ __forceinline__ float peak_across(float value) {
  return join_across<From, To>(value, [](float one, float other) { return fmaxf(one, other); });
}

/// For few queries: a block takes one. Eight lanes share a key.
template <int Threads, int Depth, int Width, layout::Blind Kind>
class RowAttention {
 public:
  template <class Query>
  __device__ __forceinline__ RowAttention(unsigned row, unsigned /*count*/, Query query) : row_(row) {
#pragma unroll
    for (int term = 0; term < terms; ++term) query_[term] = query(row, place_in<Depth>(term));
  }

  /// A thread loads for `Batch` keys at once.
  template <int Batch, class Key, class Score, class Value>
  __device__ __forceinline__ void take(unsigned keys, Key key, Score score, Value value) {
#pragma unroll 1
    for (unsigned start = 0; start + warp() * 4 < keys; start += Batch * groups) {
      // Positions beyond the last repeat it, so that no branch keeps the loads apart.
      const auto position = [&](int step) {
        return lesser(start + step * groups + threadIdx.x / 8, keys - 1);
      };
      const auto counts = [&](int step) { return start + step * groups + threadIdx.x / 8 < keys; };
      float factors[Batch][terms];
      float values[Batch][columns];
#pragma unroll
      for (int step = 0; step < Batch; ++step) {
#pragma unroll
        for (int column = 0; column < columns; ++column)
          values[step][column] = value(position(step), place_in<Width>(column));
#pragma unroll
        for (int term = 0; term < terms; ++term)
          factors[step][term] = key(position(step), place_in<Depth>(term));
      }
      float scores[Batch] = {};
      float highest = minus_infinity();
#pragma unroll
      for (int step = 0; step < Batch; ++step) {
#pragma unroll
        for (int term = 0; term < terms; ++term) {
          if (Depth % 8 == 0 || term * 8 + threadIdx.x % 8 < Depth)
            scores[step] = fmaf(query_[term], factors[step][term], scores[step]);
        }
        const float masked = score(row_, position(step), sum_across<1, 8>(scores[step]));
        scores[step] = counts(step) ? masked : minus_infinity();
        highest = fmaxf(highest, scores[step]);
      }
      raise(highest);
#pragma unroll
      for (int step = 0; step < Batch; ++step) {
        const float weight = softmax_.take(scores[step]);
#pragma unroll
        for (int column = 0; column < columns; ++column)
          sums_[column] = fmaf(weight, counts(step) ? values[step][column] : 0, sums_[column]);
      }
    }
  }

  __device__ __forceinline__ void finish(float* output, unsigned keys) {
    static_assert(4 * warps * (Width + 2) <= layout::AttentionTiles(Depth, Width).bytes());
    float* const peaks = shared_at<float>(0);
    float* const totals = peaks + warps;
    float* const parts = totals + warps;
    const float warp_peak = peak_across<8, 32>(softmax_.peak);
    if (threadIdx.x % 32 == 0) peaks[warp()] = warp_peak;
    __syncthreads();
    float peak = warp_peak;
#pragma unroll
    for (int other = 0; other < warps; ++other) peak = fmaxf(peak, peaks[other]);
    raise(peak);
    const float warp_total = sum_across<8, 32>(softmax_.total);
#pragma unroll
    for (float& sum : sums_) sum = sum_across<8, 32>(sum);
    if (threadIdx.x % 32 == 0) totals[warp()] = warp_total;
#pragma unroll
    for (int column = 0; column < columns; ++column) {
      if (threadIdx.x % 32 < 8 && column * 8 + threadIdx.x % 8 < Width)
        parts[warp() * Width + column * 8 + threadIdx.x % 8] = sums_[column];
    }
    __syncthreads();
    if (threadIdx.x >= Width) return;
    float total = 0;
    float sum = 0;
#pragma unroll
    for (int other = 0; other < warps; ++other) {
      total += totals[other];
      sum += parts[other * Width + threadIdx.x];
    }
    output[threadIdx.x] = sum * softmax_.scale(total, keys);
  }

 private:
  static constexpr int terms = pieces(Depth, 8);
  static constexpr int columns = pieces(Width, 8);
  static constexpr int groups = Threads / 8;
  static constexpr int warps = Threads / 32;

  __device__ static unsigned warp() { return threadIdx.x / 32; }
  template <int Extent>
  __device__ static unsigned place_in(int turn) {
    return lesser<unsigned>(turn * 8 + threadIdx.x % 8, Extent - 1);
  }

  __device__ __forceinline__ void raise(float score) {
    const float factor = softmax_.raise(score);
#pragma unroll
    for (float& sum : sums_) sum *= factor;
  }

  unsigned row_;
  float query_[terms];
  RunningSoftmax<Kind> softmax_;
  float sums_[columns] = {};
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
