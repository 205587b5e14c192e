#pragma once

#include <cstdint>

#include "runtime/cuda/vector.cuh"

// A warp's product of 16 rows, 32 bytes of the depth and 8 columns.
//
// Lane 4g + t holds words of neighbouring elements, the t-th in each 16 bytes: of rows g and g + 8 in the
// left operand, and of column g in the right one. Of the sums it holds columns 2t and 2t + 1 of those rows.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

struct LeftFragment {
  std::uint32_t words[4];  ///< Upper rows and lower rows of the first half of the depth, then of the second.
};

/// One step of one panel: both words of its first 8 columns, then of its last 8.
using RightFragment = Vector<std::uint32_t, 4>;

__device__ __forceinline__ int fragment_row() { return static_cast<int>(threadIdx.x % 32 / 4); }
__device__ __forceinline__ int fragment_column() { return static_cast<int>(threadIdx.x % 4 * 2); }
/// This lane's column of a panel, where its two tiles take pairs in turns. Each lane then gets the sums of
/// four neighbours.
__device__ __forceinline__ int interleaved_column(int tile) {
  return fragment_row() / 2 * 4 + tile * 2 + fragment_row() % 2;
}

/// A block's tile of rows in shared memory, times interleaved fragments as [panel][step][lane]. A warp takes
/// one panel of some of the rows at a time. The constructor starts loading a warp's first weights, so it
/// belongs before the stage that makes the rows.
///
/// The Arithmetic has a `step_depth` and `Sums` for 16 by 8. It can `prepare` for a lane's first column,
/// `start` a tile's sums, `load` a step of the left side, `add` it to both tiles, and `finish` a sum.
template <int Threads, int Rows, int Depth, int Columns, class Arithmetic>
class TensorTileProduct {
 public:
  template <class... Arguments>
  __device__ __forceinline__ explicit TensorTileProduct(const RightFragment* weights, Arguments... arguments)
      : weights_(weights + threadIdx.x % 32), arithmetic_{arguments...} {
    if (threadIdx.x / 32 < items) prefetch(threadIdx.x / 32);
  }

  template <class Output, class Left, class... Arguments>
  __device__ __forceinline__ void run(Output output, Left left, int rows, Arguments... arguments) {
    for (int item = threadIdx.x / 32; item < items; item += warps) {
      if (item >= warps) prefetch(item);
      const int first_row = item / panels * warp_tiles * 16;
      typename Arithmetic::Sums sums[warp_tiles][2];
#pragma unroll
      for (int tile = 0; tile < warp_tiles * 2; ++tile)
        sums[tile / 2][tile % 2] = arithmetic_.start(tile % 2);
      accumulate<Left::stride>(sums, left.data + first_row * Left::stride, item % panels);
#pragma unroll
      for (int part = 0; part < warp_tiles * 2; ++part) {
        const int row = first_row + part * 8 + fragment_row();
        const auto result = [&](int column) {
          return arithmetic_.finish(sums[part / 2][column / 2].values[part % 2 * 2 + column % 2], column,
                                    arguments...);
        };
        if (part * 8 < Rows && row < rows)
          output.template store<Columns>(row, column_of(item), result(0), result(1), result(2), result(3));
      }
      if (items <= warps) break;
    }
  }

 private:
  static constexpr int warps = Threads / 32;
  static constexpr int panels = pieces(Columns, panel_columns);
  static constexpr int steps = pieces(Depth, Arithmetic::step_depth);
  static constexpr int lead = lesser(steps, 8);
  static constexpr int warp_tiles = Rows >= 64 && panels * Rows / 64 >= warps   ? 4
                                    : Rows >= 32 && panels * Rows / 32 >= warps ? 2
                                                                                : 1;
  static constexpr int items = panels * (pieces(Rows, 16) / warp_tiles);

  __device__ static int column_of(int item) { return item % panels * panel_columns + 2 * fragment_column(); }
  __device__ RightFragment load(int panel, int step) const {
    return load_vector<4>(weights_[(panel * steps + step) * 32].lanes);
  }

  __device__ __forceinline__ void prefetch(int item) {
#pragma unroll
    for (int step = 0; step < lead; ++step) rights_[step] = load(item % panels, step);
    arithmetic_.prepare(column_of(item));
  }

  template <int Stride, class T>
  __device__ __forceinline__ void accumulate(typename Arithmetic::Sums (&sums)[warp_tiles][2], const T* left,
                                             int panel) {
    const auto take = [&](int step, int slot, int depth, bool loads) {
#pragma unroll
      for (int tile = 0; tile < warp_tiles; ++tile)
        Arithmetic::add(sums[tile],
                        Arithmetic::template load<Stride, lesser(Rows, 16)>(
                            left + tile * 16 * Stride + step * Arithmetic::step_depth, depth),
                        rights_[slot], depth);
      if (loads) rights_[slot] = load(panel, step + lead);
    };
    constexpr int plain_steps = (steps - lead) / lead * lead;
#pragma unroll 1
    for (int first = 0; first < plain_steps; first += lead) {
#pragma unroll
      for (int slot = 0; slot < lead; ++slot) take(first + slot, slot, Arithmetic::step_depth, true);
    }
#pragma unroll
    for (int step = plain_steps; step < steps; ++step)
      take(step, step % lead, Depth - step * Arithmetic::step_depth, step + lead < steps);
  }

  const RightFragment* weights_;
  Arithmetic arithmetic_;
  // Registers that some threads never set would be held from the kernel's start.
  RightFragment rights_[lead] = {};
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
