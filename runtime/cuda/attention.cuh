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

/// A block's share of a matrix, on its way through the registers to shared memory. Beyond its ends it is 0.
template <int Threads, int Rows, int Columns>
class StagedTile {
 public:
  /// Nothing here waits for a load.
  template <class Element>
  __device__ __forceinline__ void load(unsigned rows, unsigned columns, Element element) {
    rows_ = lesser<unsigned>(rows, Rows);
    columns_ = columns;
#pragma unroll
    for (int round = 0; round < rounds; ++round) {
      const unsigned item = round * Threads + threadIdx.x;
      values_[round] = element(lesser(item / Columns, rows_ - 1), lesser(item % Columns, columns - 1));
    }
  }

  __device__ __forceinline__ void store(float* tile, int row_stride, int column_stride) const {
#pragma unroll
    for (int round = 0; round < rounds; ++round) {
      const unsigned item = round * Threads + threadIdx.x;
      if (item < Rows * Columns)
        tile[item / Columns * row_stride + item % Columns * column_stride] =
            item / Columns < rows_ && item % Columns < columns_ ? values_[round] : 0;
    }
  }

 private:
  static constexpr int rounds = pieces(Rows * Columns, Threads);
  float values_[rounds];
  unsigned rows_;
  unsigned columns_;
};

/// Both tiles have the depth along their rows, which are 4 longer. 16 lanes take the right's rows in turn.
template <int Depth, int Rows, int Columns>
__device__ __forceinline__ void add_tile_products(float (&sums)[Rows][Columns], const float* left,
                                                  const float* right) {
  left += threadIdx.x / 16 * Rows * (Depth + 4);
  right += threadIdx.x % 16 * (Depth + 4);
#pragma unroll 2
  for (int k = 0; k < Depth; k += 4) {
    Vector<float, 4> lefts[Rows];
#pragma unroll
    for (int row = 0; row < Rows; ++row) lefts[row] = load_vector<4>(left + row * (Depth + 4) + k);
#pragma unroll
    for (int column = 0; column < Columns; ++column) {
      const Vector<float, 4> rights = load_vector<4>(right + column * 16 * (Depth + 4) + k);
#pragma unroll
      for (int part = 0; part < 4 * Rows; ++part)
        sums[part / 4][column] =
            fmaf(lefts[part / 4].lanes[part % 4], rights.lanes[part % 4], sums[part / 4][column]);
    }
  }
}

/// For many queries: a block takes a tile of them. Keys and values take turns in one buffer, and each is
/// loaded while the other is multiplied.
template <int Threads, int Depth, int Width, layout::Blind Kind>
class TileAttention {
 public:
  template <class Query>
  __device__ __forceinline__ TileAttention(unsigned first, unsigned count, Query query)
      : first_(first), count_(count) {
    StagedTile<Threads, layout::AttentionTiles::queries, depth> staged;
    staged.load(count, Depth, [&](unsigned row, int k) { return query(first + row, k); });
    staged.store(queries(), depth + 4, 1);
  }

  template <int /*Batch*/, class Key, class Score, class Value>
  __device__ __forceinline__ void take(unsigned keys, Key key, Score score, Value value) {
    StagedTile<Threads, chunk, depth> staged_keys;
    StagedTile<Threads, chunk, width> staged_values;
#pragma unroll 1
    for (unsigned start = 0;; start += chunk) {
      if (start < keys)
        staged_keys.load(keys - start, Depth, [&](unsigned at, int k) { return key(start + at, k); });
      if (start > 0) add_tile_products<chunk>(sums_, weights(), rights());
      if (start >= keys) break;
      __syncthreads();
      staged_keys.store(rights(), depth + 4, 1);
      __syncthreads();
      staged_values.load(keys - start, Width,
                         [&](unsigned at, int column) { return value(start + at, column); });
      weigh(start, keys, score);
      __syncthreads();
      staged_values.store(rights(), 1, chunk + 4);
      __syncthreads();
    }
  }

  __device__ __forceinline__ void finish(float* output, unsigned keys) {
#pragma unroll
    for (int row = 0; row < own_rows; ++row) {
      const float scale = softmaxes_[row].scale(sum_across<1, 16>(softmaxes_[row].total), keys);
#pragma unroll
      for (int step = 0; step < width / 16; ++step) {
        if (own_row() + row < count_ && step * 16 + lane() < Width)
          output[(own_row() + row) * Width + step * 16 + lane()] = sums_[row][step] * scale;
      }
    }
  }

 private:
  static constexpr int depth = layout::AttentionTiles(Depth, Width).depth;
  static constexpr int width = layout::AttentionTiles(Depth, Width).width;
  static constexpr int chunk = layout::AttentionTiles(Depth, Width).keys;
  static constexpr int own_rows = layout::AttentionTiles::queries * 16 / Threads;

  __device__ static unsigned own_row() { return threadIdx.x / 16 * own_rows; }
  __device__ static unsigned lane() { return threadIdx.x % 16; }
  __device__ static float* queries() { return shared_at<float>(0); }
  __device__ static float* weights() {
    return queries() + layout::AttentionTiles(Depth, Width).query_floats();
  }
  __device__ static float* rights() {
    return weights() + layout::AttentionTiles(Depth, Width).weight_floats();
  }

  template <class Score>
  __device__ __forceinline__ void weigh(unsigned start, unsigned keys, Score score) {
    float scores[own_rows][chunk / 16] = {};
    add_tile_products<depth>(scores, queries(), rights());
#pragma unroll
    for (int row = 0; row < own_rows; ++row) {
      float highest = minus_infinity();
#pragma unroll
      for (int step = 0; step < chunk / 16; ++step) {
        const unsigned position = start + step * 16 + lane();
        const float masked = score(first_ + lesser(own_row() + row, count_ - 1), lesser(position, keys - 1),
                                   scores[row][step]);
        scores[row][step] = position < keys ? masked : minus_infinity();
        highest = fmaxf(highest, scores[row][step]);
      }
      const float factor = softmaxes_[row].raise(peak_across<1, 16>(highest));
#pragma unroll
      for (float& sum : sums_[row]) sum *= factor;
#pragma unroll
      for (int step = 0; step < chunk / 16; ++step)
        weights()[(own_row() + row) * (chunk + 4) + step * 16 + lane()] =
            softmaxes_[row].take(scores[row][step]);
    }
  }

  unsigned first_;
  unsigned count_;
  RunningSoftmax<Kind> softmaxes_[own_rows];
  float sums_[own_rows][width / 16] = {};
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
