#pragma once

#include <cstdint>

#include "runtime/cuda/team.cuh"
#include "runtime/cuda/vector.cuh"

// Products of a few rows with constant matrices that stay in the registers of a team.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

using WeightQuad = Vector<float, 4>;  ///< Four of the depth, of one column.

/// Rewrites panels as [block][pass][step][column of the thread][thread] quads, once for each session.
struct PackSlices {
  static constexpr int threads = 256;
  static constexpr int shared_bytes = 0;
  WeightQuad* quads;
  const float* panels;
  std::int64_t depth;
  std::int64_t columns;
  std::int64_t holders;  ///< The threads of a block.
  std::int64_t blocks;

  __device__ void operator()(const Place& place) const {
    const layout::Slice slice(holders, depth, columns, blocks);
    const unsigned count = blocks * slice.quads() * holders;
    for (unsigned item = place.thread(threads); item < count; item += place.all_threads(threads)) {
      const int thread = item % holders;
      const int quad = item / holders % slice.quads();
      const int pass = quad / slice.width / slice.steps;
      const int own_column = (pass * holders + thread) / slice.lanes * slice.width + quad % slice.width;
      const int column = item / holders / slice.quads() * slice.columns + own_column;
      for (int part = 0; part < 4; ++part) {
        const int k = (quad / slice.width % slice.steps * slice.lanes + thread % slice.lanes) * 4 + part;
        quads[item].lanes[part] =
            k < depth && own_column < slice.columns && column < columns
                ? panels[(column / panel_columns * depth + k) * panel_columns + column % panel_columns]
                : 0;
      }
    }
  }
};

/// A block's share of a product whose columns are divided among `Blocks`: all of its team, or itself alone.
/// The constructor loads the weights, and needs nothing of earlier kernels.
template <int Threads, int Rows, int Depth, int Columns, int Blocks, bool IsExchanged>
class SliceProduct {
 public:
  __device__ __forceinline__ SliceProduct(const WeightQuad* weights, const float* bias, int rank)
      : weights_(weights), bias_(bias) {
    const int block = Blocks > 1 ? rank : 0;
#pragma unroll
    for (int quad = 0; quad < quads; ++quad)
      held_[quad] = load_vector<4>(weights[(block * quads + quad) * Threads + threadIdx.x].lanes,
                                   has_work(quad / width / steps));
#pragma unroll
    for (int pass = 0; pass < passes; ++pass)
      biases_[pass] = bias_at<Columns>(bias, block * columns + column_in(pass));
  }

  template <class Team, class Output, class Left>
  __device__ __forceinline__ void run(Team& team, Output output, Left left, int rows, Clamp clamp) const {
    rows = Rows == 1 ? 1 : IsExchanged ? team.sent_rows(rows, Rows) : rows;
    const int first_column = Blocks > 1 ? team.rank * columns : 0;
#pragma unroll 1
    for (int row = 0; row < rows && has_work(0); ++row) {
      float sums[passes][width] = {};
      accumulate(sums, left.data + row * Left::stride);
#pragma unroll
      for (int pass = 0; pass < passes; ++pass) {
        const float value = clamp(join(sums[pass]) + biases_[pass]);
        const int column = first_column + column_in(pass);
        if constexpr (IsExchanged) {
          const int first = column - threadIdx.x % width;
          team.template send<width, lanes>(row * sent + first, value,
                                           column_in(pass) < columns && first < Columns);
        } else if (threadIdx.x % lanes < width && column_in(pass) < columns && column < Columns) {
          output.data[row * Output::stride + column] = value;
        }
      }
    }
    if (Blocks > 1 && team.size < Blocks) stand_in(team, output, left, rows, clamp);
    if constexpr (IsExchanged) team.template gather<Columns, sent>(output, rows);
  }

 private:
  static constexpr layout::Slice slice{Threads, Depth, Columns, Blocks};
  static constexpr int columns = slice.columns;
  static constexpr int width = slice.width;
  static constexpr int sent = padded(Columns, width);
  static constexpr int lanes = slice.lanes;
  static constexpr int passes = slice.passes;
  static constexpr int steps = slice.steps;
  static constexpr int quads = passes * steps * width;

  /// For whole warps.
  __device__ static bool has_work(int pass) {
    return pass * Threads + threadIdx.x < padded(columns / width * lanes, 32);
  }
  /// The one whose total this thread gets.
  __device__ static int column_in(int pass) {
    return (pass * Threads + threadIdx.x) / lanes * width + threadIdx.x % width;
  }

  __device__ __forceinline__ void accumulate(float (&sums)[passes][width], const float* left) const {
#pragma unroll
    for (int step = 0; step < steps; ++step) {
      const int k = (step * lanes + threadIdx.x % lanes) * 4;
      const bool is_whole = (step + 1) * lanes * 4 <= Depth;
      const WeightQuad factors = load_vector<4>(left + k, is_whole || k < Depth);
#pragma unroll
      for (int part = 0; part < 4; ++part) {
        // Beyond the depth the tile may hold a NaN.
        const float factor = is_whole || Depth % 4 == 0 || k + part < Depth ? factors.lanes[part] : 0;
#pragma unroll
        for (int sum = 0; sum < passes * width; ++sum) {
          float& total = sums[sum / width][sum % width];
          total = fmaf(factor, held_[(sum / width * steps + step) * width + sum % width].lanes[part], total);
        }
      }
    }
  }

  /// Neighbours first divide their columns between them, and then add up the one that is left to each.
  __device__ __forceinline__ static float join(float (&sums)[width]) {
#pragma unroll
    for (int half = width / 2; half > 0; half /= 2) {
      const bool is_upper = (threadIdx.x & half) != 0;
#pragma unroll
      for (int sum = 0; sum < half; ++sum) {
        const float given = is_upper ? sums[sum] : sums[sum + half];
        sums[sum] = (is_upper ? sums[sum + half] : sums[sum]) + __shfl_xor_sync(~0U, given, half);
      }
    }
#pragma unroll
    for (int distance = width; distance < lanes; distance *= 2)
      sums[0] += __shfl_xor_sync(~0U, sums[0], distance);
    return sums[0];
  }

  /// For the blocks that a small GPU lacks.
  template <class Team, class Output, class Left>
  __device__ __forceinline__ void stand_in(Team& team, Output output, Left left, int rows,
                                           Clamp clamp) const {
#pragma unroll 1
    for (int item = (team.size * columns * rows) + team.rank * Threads + threadIdx.x; item < Columns * rows;
         item += team.size * Threads) {
      const int row = item % rows;
      const int column = item / rows;
      const int thread = column % columns / width * lanes;
      const WeightQuad* first =
          weights_ +
          (column / columns * quads + thread / Threads * steps * width + column % width) * Threads +
          thread % Threads;
      float sum = bias_at<Columns>(bias_, column);
#pragma unroll 1
      for (int k = 0; k < Depth; ++k)
        sum = fmaf(left.data[row * Left::stride + k],
                   first[k / 4 / lanes * width * Threads + k / 4 % lanes].lanes[k % 4], sum);
      if constexpr (IsExchanged) {
        team.send_alone(row * sent + column, clamp(sum));
      } else {
        output.data[row * Output::stride + column] = clamp(sum);
      }
    }
  }

  const WeightQuad* weights_;
  const float* bias_;
  WeightQuad held_[quads];
  float biases_[passes];
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
