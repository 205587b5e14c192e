#pragma once

#include <cstdint>

#include "runtime/cuda/gemm.cuh"
#include "runtime/cuda/tf32.cuh"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// A FloatGemm for one matrix of weights in panels, with a depth of whole quads. A warp loads its operands
/// straight into fragments, the first weights while earlier kernels run. The warps that a small tile leaves
/// over share its depth.
struct Tf32Gemm {
  static constexpr int threads = FloatGemm::threads;
  static constexpr int least_blocks = FloatGemm::least_blocks;
  static constexpr int shared_bytes = FloatGemm::shared_bytes;

  Gemm gemm;

  struct Tile {
    int rows;
    int columns;

    __host__ __device__ std::int64_t count_in(const Gemm& whole) const {
      return pieces(whole.rows, rows) * pieces(whole.columns, columns);
    }
  };

  /// The largest that still keeps most of a large GPU busy, since operands are loaded for each.
  __host__ __device__ Tile tile() const {
    if (gemm.rows <= 8 || Tile{8, 16}.count_in(gemm) <= 132) return {8, 16};
    if (gemm.rows > 32 && gemm.columns > 32 && Tile{64, 64}.count_in(gemm) >= 100) return {64, 64};
    return {gemm.rows > 16 && Tile{32, 32}.count_in(gemm) > 66 ? 32 : 16, 32};
  }
  __host__ __device__ bool applies() const { return misalignment(gemm.left) == 0; }
  std::int64_t tiles() const { return applies() ? tile().count_in(gemm) : gemm.tiles(); }

  __device__ __forceinline__ void operator()(const Place& place) const {
#if defined(ONNX2CPP_FAST_TF32)
    if (applies()) return tile().rows == 8 ? multiply<1, 4>(place) : multiply<2, 2>(place);
#endif
    FloatGemm{gemm}(place);
  }

#if defined(ONNX2CPP_FAST_TF32)
  static constexpr int warps = threads / 32;
  static constexpr int stride = 36;  ///< Of a warp's sums in shared memory.

  /// A warp's sums of `Side` tiles of 8 rows by `Side` panels. It loads `Lead` steps ahead.
  template <int Side, int Lead>
  struct Patch {
    const float* rows[Side];
    const float* panels[Side];
    int depth;  ///< From this lane's first term on.
    int hop;    ///< From one of its steps to the next.
    Vector<float, 4> lefts[Lead][Side];
    Vector<float, 2> rights[Lead][Side][4];
    Vector<float, 4> sums[Side][Side];

    __device__ __forceinline__ void load_rights(int slot, int term) {
#pragma unroll
      for (int part = 0; part < 4 * Side; ++part)
        rights[slot][part / 4][part % 4] =
            load_vector<2>(panels[part / 4] + term * panel_columns + part % 4 * panel_columns, term < depth);
    }
    __device__ __forceinline__ void load_lefts(int slot, int term) {
#pragma unroll
      for (int own = 0; own < Side; ++own) lefts[slot][own] = load_vector<4>(rows[own] + term, term < depth);
    }

    __device__ __forceinline__ void take(int slot, int term) {
      Tf32Pair factors[Side][4];
#pragma unroll
      for (int part = 0; part < 4 * Side; ++part)
        factors[part / 4][part % 4] = Tf32Pair(lefts[slot][part / 4].lanes[part % 4]);
#pragma unroll
      for (int panel = 0; panel < Side; ++panel) {
        Tf32Pair weights[8];
#pragma unroll
        for (int part = 0; part < 8; ++part)
          weights[part] = Tf32Pair(rights[slot][panel][part / 2].lanes[part % 2]);
#pragma unroll
        for (int own = 0; own < Side; ++own) add_tf32_step(sums[own][panel], weights, factors[own], 2);
      }
      load_rights(slot, term + Lead * hop);
      load_lefts(slot, term + Lead * hop);
    }

    __device__ __forceinline__ void sum_up(int warp_depth) {
#pragma unroll
      for (int slot = 0; slot < Lead; ++slot) load_rights(slot, slot * hop);
      await_earlier_kernels();
      admit_next_kernel();
#pragma unroll
      for (int slot = 0; slot < Lead; ++slot) load_lefts(slot, slot * hop);
#pragma unroll 1
      for (int first = 0; first < warp_depth; first += Lead * hop) {
#pragma unroll
        for (int slot = 0; slot < Lead; ++slot) {
          if (first + slot * hop < warp_depth) take(slot, first + slot * hop);
        }
      }
    }

    __device__ __forceinline__ void store(float* corner) const {
#pragma unroll
      for (int part = 0; part < 2 * Side * Side; ++part) {
        const float* const pair = sums[part / 2 / Side][part / 2 % Side].lanes + part % 2;
        const int row = part / 2 / Side * 8 + threadIdx.x % 4 * 2 + part % 2;
        store_vector(corner + row * stride + part / 2 % Side * panel_columns + threadIdx.x % 32 / 4 * 2,
                     pair[0], pair[2]);
      }
    }
  };

  template <int Side, int Lead>
  __device__ __forceinline__ void multiply(const Place& place) const {
    constexpr int height = 8 * Side;
    constexpr int width = panel_columns * Side;
    const Tile shape = Side == 1 ? Tile{height, width} : tile();
    const int across = shape.columns / width;
    const int patches = shape.rows / height * across;
    const int warp = threadIdx.x / 32;
    const int first_term = warp / patches * 16;
    const int own_term = first_term + threadIdx.x % 4 * 4;
    const int depth = static_cast<int>(gemm.depth);
    const std::int64_t column_tiles = position_quotient(gemm.columns - 1, shape.columns) + 1;
    for (std::int64_t item = place.block;; item += place.blocks) {
      const std::int64_t band = index_quotient(item, column_tiles);
      const std::int64_t row = band * shape.rows;
      const std::int64_t column = (item - band * column_tiles) * shape.columns;
      if (row >= gemm.rows) return;
      Patch<Side, Lead> patch{};
      patch.depth = depth - own_term;
      patch.hop = warps / patches * 16;
#pragma unroll
      for (int own = 0; own < Side; ++own) {
        const std::int64_t own_row = row + warp % patches / across * height + own * 8 + threadIdx.x % 32 / 4;
        const std::int64_t panel =
            lesser(column + warp % across * width + own * panel_columns, gemm.columns - 1) / panel_columns;
        patch.rows[own] = gemm.left + lesser(own_row, gemm.rows - 1) * depth + own_term;
        patch.panels[own] =
            gemm.right + (panel * depth + own_term) * panel_columns + threadIdx.x % 32 / 4 * 2;
      }
      const float bias = gemm.bias_of(column + (threadIdx.x & (shape.columns - 1)));
      patch.sum_up(depth - first_term);
      patch.store(shared_at<float>(0) + warp * height * stride);
      __syncthreads();
      if (Side == 1) {
        join<1, 8, 16>(row, column, bias);
      } else if (shape.rows == 64) {
        join<2, 64, 64>(row, column, bias);
      } else {
        shape.rows == 32 ? join<2, 32, 32>(row, column, bias) : join<2, 16, 32>(row, column, bias);
      }
      __syncthreads();
    }
  }

  /// Adds the warps' slices of a tile in their order. A thread keeps one column.
  template <int Side, int Rows, int Columns>
  __device__ __forceinline__ void join(std::int64_t first_row, std::int64_t first_column, float bias) const {
    constexpr unsigned height = 8 * Side;
    constexpr unsigned width = panel_columns * Side;
    constexpr int patches = Rows / height * (Columns / width);
    constexpr int at_once = threads / Columns;
    const unsigned own_row = threadIdx.x / Columns;
    const unsigned own_column = threadIdx.x % Columns;
    const std::int64_t column = first_column + own_column;
    if (column >= gemm.columns) return;
    const int rows = lesser(left_from(first_row, gemm.rows), Rows) - static_cast<int>(own_row);
    float* const output = gemm.output + (first_row + own_row) * gemm.columns + column;
    unsigned failed_turns = 0;
#pragma unroll
    for (int turn = 0; turn < pieces(Rows, at_once); ++turn) {
      const unsigned row = (own_row + turn * at_once) % Rows;
      const unsigned patch = row / height * (Columns / width) + own_column / width;
      const float* const part =
          shared_at<float>(0) + (patch * height + row % height) * stride + own_column % width;
      float sum = 0;
#pragma unroll
      for (int warp = 0; warp < warps; warp += patches) sum += part[warp * height * stride];
      if (turn * at_once < rows) output[turn * at_once * gemm.columns] = gemm.clamp(sum + bias);
      if (turn * at_once < rows && !is_finite_sum(sum)) failed_turns |= 1U << turn;
    }
#pragma unroll 1
    for (; failed_turns != 0; failed_turns &= failed_turns - 1) {
      const int row = (__ffs(failed_turns) - 1) * at_once;
      const float* const left = gemm.left + (first_row + own_row + row) * gemm.depth;
      float sum = 0;
#pragma unroll 1
      for (int k = 0; k < gemm.depth; ++k)
        sum = fmaf(left[k], gemm.right_column(0, column)[k * panel_columns], sum);
      output[row * gemm.columns] = gemm.clamp(sum + bias);
    }
  }
#endif
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
