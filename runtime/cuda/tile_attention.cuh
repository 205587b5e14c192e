#pragma once

#include "runtime/cuda/attention.cuh"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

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

/// The buffers of a tile of queries. Keys and values take turns in `rights`, each with the depth of its
/// product along the rows, which are 4 longer.
template <int Depth, int Width>
struct AttentionBuffers {
  static constexpr int depth = layout::AttentionTiles(Depth, Width).depth;
  static constexpr int width = layout::AttentionTiles(Depth, Width).width;
  static constexpr int chunk = layout::AttentionTiles(Depth, Width).keys;

  __device__ static float* queries() { return shared_at<float>(0); }
  __device__ static float* weights() {
    return queries() + layout::AttentionTiles(Depth, Width).query_floats();
  }
  __device__ static float* rights() {
    return weights() + layout::AttentionTiles(Depth, Width).weight_floats();
  }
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

/// In float32. The weights pass through shared memory.
template <int Threads, int Depth, int Width, layout::Blind Kind>
class FloatWeighing {
 public:
  /// `masked(row, position, product)` is the score of a key of the chunk.
  template <class Masked>
  __device__ __forceinline__ void weigh(Masked masked) {
    float scores[own_rows][chunk / 16] = {};
    add_tile_products<Buffers::depth>(scores, Buffers::queries(), Buffers::rights());
#pragma unroll
    for (int row = 0; row < own_rows; ++row) {
      float highest = minus_infinity();
#pragma unroll
      for (int step = 0; step < chunk / 16; ++step) {
        scores[row][step] = masked(own_row() + row, step * 16 + lane(), scores[row][step]);
        highest = fmaxf(highest, scores[row][step]);
      }
      const float factor = softmaxes_[row].raise(peak_across<1, 16>(highest));
#pragma unroll
      for (float& sum : sums_[row]) sum *= factor;
#pragma unroll
      for (int step = 0; step < chunk / 16; ++step)
        Buffers::weights()[(own_row() + row) * (chunk + 4) + step * 16 + lane()] =
            softmaxes_[row].take(scores[row][step]);
    }
  }

  __device__ __forceinline__ void add_values() {
    add_tile_products<chunk>(sums_, Buffers::weights(), Buffers::rights());
  }

  __device__ __forceinline__ void finish(float* output, unsigned rows, unsigned keys) {
#pragma unroll
    for (int row = 0; row < own_rows; ++row) {
      const float scale = softmaxes_[row].scale(sum_across<1, 16>(softmaxes_[row].total), keys);
#pragma unroll
      for (int step = 0; step < Buffers::width / 16; ++step) {
        if (own_row() + row < rows && step * 16 + lane() < Width)
          output[(own_row() + row) * Width + step * 16 + lane()] = sums_[row][step] * scale;
      }
    }
  }

 private:
  using Buffers = AttentionBuffers<Depth, Width>;
  static constexpr int chunk = Buffers::chunk;
  static constexpr int own_rows = layout::AttentionTiles::queries * 16 / Threads;

  __device__ static unsigned own_row() { return threadIdx.x / 16 * own_rows; }
  __device__ static unsigned lane() { return threadIdx.x % 16; }

  RunningSoftmax<Kind> softmaxes_[own_rows];
  float sums_[own_rows][Buffers::width / 16] = {};
};

/// For many queries: a block takes a tile of them. Keys are loaded while values are multiplied, and the
/// reverse.
template <int Threads, int Depth, int Width, layout::Blind Kind,
          template <int, int, int, layout::Blind> class Weighing = FloatWeighing>
class TileAttention {
 public:
  template <class Query>
  __device__ __forceinline__ TileAttention(unsigned first, unsigned count, Query query)
      : first_(first), count_(count) {
    StagedTile<Threads, layout::AttentionTiles::queries, Buffers::depth> staged;
    staged.load(count, Depth, [&](unsigned row, int k) { return query(first + row, k); });
    staged.store(Buffers::queries(), Buffers::depth + 4, 1);
  }

  template <int /*Batch*/, class Key, class Score, class Value>
  __device__ __forceinline__ void take(unsigned keys, Key key, Score score, Value value) {
    StagedTile<Threads, Buffers::chunk, Buffers::depth> staged_keys;
    StagedTile<Threads, Buffers::chunk, Buffers::width> staged_values;
#pragma unroll 1
    for (unsigned start = 0;; start += Buffers::chunk) {
      if (start < keys)
        staged_keys.load(keys - start, Depth, [&](unsigned at, int k) { return key(start + at, k); });
      if (start > 0) weighing_.add_values();
      if (start >= keys) break;
      __syncthreads();
      staged_keys.store(Buffers::rights(), Buffers::depth + 4, 1);
      __syncthreads();
      staged_values.load(keys - start, Width,
                         [&](unsigned at, int column) { return value(start + at, column); });
      weighing_.weigh([&](unsigned row, unsigned at, float product) ONNX2CPP_INLINED {
        const float masked = score(first_ + lesser(row, count_ - 1), lesser(start + at, keys - 1), product);
        return start + at < keys ? masked : minus_infinity();
      });
      __syncthreads();
      staged_values.store(Buffers::rights(), 1, Buffers::chunk + 4);
      __syncthreads();
    }
  }

  __device__ __forceinline__ void finish(float* output, unsigned keys) {
    weighing_.finish(output, count_, keys);
  }

 private:
  using Buffers = AttentionBuffers<Depth, Width>;

  unsigned first_;
  unsigned count_;
  Weighing<Threads, Depth, Width, Kind> weighing_;
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
