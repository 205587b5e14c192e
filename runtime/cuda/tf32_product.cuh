#pragma once

#include <cstdint>

#include "runtime/cuda/product.cuh"
#include "runtime/cuda/tensor_tile.cuh"
#include "runtime/cuda/tf32.cuh"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

#if defined(ONNX2CPP_FAST_TF32)

/// As a TileProduct, and as accurate. A warp takes one panel of `WarpRows` rows, and one of the depth's
/// `Slices`, so few threads load the same weight. With slices, no warp has two such items, and their sums
/// meet in the shared memory at `PartsOffset`.
template <int Threads, int Rows, int Depth, int Columns, int WarpRows, int Slices, int PartsOffset>
class Tf32Product {
 public:
  __device__ __forceinline__ Tf32Product(const float* weights, const float* bias)
      : weights_(weights), bias_(bias) {
    restart();
  }

  __device__ __forceinline__ void restart() {
    if (threadIdx.x / 32 < items) prefetch(Item(threadIdx.x / 32));
  }

  template <class Output, class Left>
  __device__ __forceinline__ void run(Output output, Left left, int rows, Clamp clamp) {
    for (int number = threadIdx.x / 32; number < greater(items, warps); number += warps) {
      const Item item(number);
      const bool has_work = number < items && item.first_row < rows;
      if (number >= warps && has_work) prefetch(item);
      Sums sums[tiles] = {};
      if (has_work) accumulate(sums, left.from(item.first_row), item);
      if constexpr (Slices > 1) join_slices(sums, number, has_work);
      if (has_work && item.slice == 0) store(output, left, sums, item, rows, clamp);
      if (items <= warps) break;
    }
  }

 private:
  using Sums = Vector<float, 4>;
  using ColumnPair = Vector<float, 2>;

  static constexpr int warps = Threads / 32;
  static constexpr int tiles = WarpRows / 8;
  static constexpr int panels = pieces(Columns, panel_columns);
  static constexpr int places = panels * pieces(Rows, WarpRows);
  static constexpr int items = places * Slices;
  static constexpr int steps = pieces(Depth, 16 * Slices);
  static constexpr int lead = lesser(steps, layout::tf32_lead);
  static_assert(Slices == 1 || items <= warps);

  struct Item {
    __device__ explicit Item(unsigned number)
        : slice(Slices == 1 ? 0 : number / places),
          first_row(places == panels ? 0 : number % places / panels * WarpRows),
          column(number % panels * panel_columns + 2 * fragment_row()) {}
    __device__ int depth_at(int step) const { return (step * Slices + slice) * 16; }

    int slice;
    int first_row;
    int column;
  };

  /// And every fourth after it, as ldmatrix deals them.
  __device__ static int own_term() { return static_cast<int>(threadIdx.x % 4); }
  /// Whether all slices have a whole step there.
  __device__ static constexpr bool is_whole(int step) { return (step + 1) * Slices * 16 <= Depth; }

  __device__ const float* weights_of(const Item& item) const {
    return weights_ + item.column / panel_columns * Depth * panel_columns + item.column % panel_columns;
  }

  __device__ __forceinline__ void load(ColumnPair (&rights)[4], const Item& item, int step,
                                       bool is_checked) const {
    const int first = item.depth_at(step) + own_term();
#pragma unroll
    for (int quad = 0; quad < 4; ++quad)
      rights[quad] = load_vector<2>(weights_of(item) + first * panel_columns + quad * 4 * panel_columns,
                                    !is_checked || first + quad * 4 < Depth);
  }

  __device__ __forceinline__ void prefetch(const Item& item) {
#pragma unroll
    for (int step = 0; step < lead; ++step) load(rights_[step], item, step, !is_whole(step));
    biases_ = {{bias_at<Columns>(bias_, item.column), bias_at<Columns>(bias_, item.column + 1)}};
  }

  /// Beyond the depth the tile may hold a NaN, or end.
  template <class Left>
  __device__ __forceinline__ static void load_factors(Tf32Pair (&factors)[4], Left left, int first,
                                                      bool is_checked) {
    const int own = first + static_cast<int>(threadIdx.x % 32 / 8 * 4);
    const float* const start =
        left.from(threadIdx.x % lesser(Rows, 8)).data + (is_checked ? lesser(own, (Depth - 1) / 4 * 4) : own);
    std::uint32_t words[4];
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(static_cast<std::uint32_t>(__cvta_generic_to_shared(start)))
                 : "memory");
#pragma unroll
    for (int quad = 0; quad < 4; ++quad)
      factors[quad] =
          Tf32Pair(!is_checked || first + quad * 4 + own_term() < Depth ? __uint_as_float(words[quad]) : 0);
  }

  template <class Left>
  __device__ __forceinline__ void accumulate(Sums (&sums)[tiles], Left left, const Item& item) {
    // The loop's steps, and those that it loads, are whole.
    const auto take = [&](int step, int slot, bool is_in_loop) {
      const bool is_checked = !is_in_loop && !is_whole(step);
      Tf32Pair weights[8];
#pragma unroll
      for (int part = 0; part < 8; ++part) weights[part] = Tf32Pair(rights_[slot][part / 2].lanes[part % 2]);
      if (is_in_loop || step + lead < steps)
        load(rights_[slot], item, step + lead, !is_in_loop && !is_whole(step + lead));
#pragma unroll
      for (int tile = 0; tile < tiles; ++tile) {
        Tf32Pair factors[4];
        load_factors(factors, left.from(tile * 8), item.depth_at(step), is_checked);
        add_tf32_step(sums[tile], weights, factors, is_checked && step * Slices * 16 + 8 >= Depth ? 1 : 2);
      }
    };
    constexpr int plain_steps = greater(Depth / (16 * Slices) - lead, 0) / lead * lead;
#pragma unroll 1
    for (int first = 0; first < plain_steps; first += lead) {
#pragma unroll
      for (int slot = 0; slot < lead; ++slot) take(first + slot, slot, true);
    }
#pragma unroll
    for (int step = plain_steps; step < steps; ++step) take(step, step % lead, false);
  }

  __device__ __forceinline__ static void join_slices(Sums (&sums)[tiles], int number, bool has_work) {
    const auto part_of = [](int item, int tile) {
      return shared_at<float>(PartsOffset) + (((item - places) * tiles + tile) * 32 + threadIdx.x % 32) * 4;
    };
#pragma unroll
    for (int tile = 0; tile < tiles; ++tile) {
      if (has_work && number >= places) store_vector(part_of(number, tile), sums[tile]);
    }
    __syncthreads();
    if (!has_work || number >= places) return;
#pragma unroll
    for (int other = tiles; other < Slices * tiles; ++other) {
      const Sums part = load_vector<4>(part_of(number + other / tiles * places, other % tiles));
#pragma unroll
      for (int lane = 0; lane < 4; ++lane) sums[other % tiles].lanes[lane] += part.lanes[lane];
    }
  }

  template <class Output, class Left>
  __device__ __forceinline__ void store(Output output, Left left, const Sums (&sums)[tiles], const Item& item,
                                        int rows, Clamp clamp) const {
    const auto row_of = [&](int turn) { return item.first_row + turn / 2 * 8 + 2 * own_term() + turn % 2; };
    const auto finish = [&](int row, float first, float second) {
      output.template store<Columns>(row, item.column, clamp(first + biases_.lanes[0]),
                                     clamp(second + biases_.lanes[1]));
    };
    unsigned failed_turns = 0;
#pragma unroll
    for (int turn = 0; turn < 2 * tiles; ++turn) {
      const float* const pair = sums[turn / 2].lanes + turn % 2;
      if (row_of(turn) < rows) finish(row_of(turn), pair[0], pair[2]);
      if (row_of(turn) < rows && !is_finite_sum(pair[0] + pair[2])) failed_turns |= 1U << turn;
    }
#pragma unroll 1
    for (; failed_turns != 0; failed_turns &= failed_turns - 1) {
      const int row = row_of(__ffs(failed_turns) - 1);
      float first = 0;
      float second = 0;
#pragma unroll 1
      for (int k = 0; k < Depth; ++k) {
        const ColumnPair weights = load_vector<2>(weights_of(item) + k * panel_columns);
        first = fmaf(left.from(row).data[k], weights.lanes[0], first);
        second = fmaf(left.from(row).data[k], weights.lanes[1], second);
      }
      finish(row, first, second);
    }
  }

  const float* weights_;
  const float* bias_;
  // Registers that some threads never set would be held from the kernel's start.
  ColumnPair rights_[lead][4] = {};
  ColumnPair biases_{};
};

#else

template <int Threads, int Rows, int Depth, int Columns, int WarpRows, int Slices, int PartsOffset>
using Tf32Product = TileProduct<Threads, Rows, Depth, Columns>;

#endif

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
