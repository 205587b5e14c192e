#pragma once

#include <cstdint>

#include "runtime/cuda/tensor_tile.cuh"

// A band of rows that goes through several stencils and products in shared memory.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

struct RowSpan {
  unsigned first;
  unsigned end;
};

/// A block's own rows. A stage that later ones read across rows computes some more on both sides.
struct Band {
  unsigned first;
  unsigned height;
  unsigned all_rows;

  __device__ RowSpan with(unsigned before, unsigned after) const {
    return {greater(first, before) - before, lesser(first + height + after, all_rows)};
  }

  /// Where a local's row 0 would be, so that it has the indices of the whole tensor, and the same alignment.
  template <class T, int Stride>
  __device__ T* local(unsigned offset, int before) const {
    const std::int64_t skipped = (std::int64_t{first} - before) * Stride * static_cast<int>(sizeof(T));
    return reinterpret_cast<T*>(shared_memory() + (offset - (skipped & ~std::int64_t{15})));
  }
};

/// A tile's product, for any number of rows.
template <int Rows, class Tile>
struct BandProduct : Tile {
  using Tile::Tile;

  template <class Output, class Left>
  __device__ __forceinline__ void run(Output output, Left left, int rows, Clamp clamp) {
#pragma unroll 1
    for (int first = 0; first < rows; first += Rows) {
      Tile::run(output.from(first), left.from(first), lesser(rows - first, Rows), clamp);
      if (first + Rows < rows) this->restart();
    }
  }
};

/// As a TensorTileProduct, for any number of rows. A warp keeps the whole depth of its panel in registers.
template <int Threads, int Depth, int Columns, class Arithmetic>
class TensorBandProduct {
 public:
  template <class... Arguments>
  __device__ __forceinline__ explicit TensorBandProduct(const RightFragment* weights, Arguments... arguments)
      : weights_(weights + threadIdx.x % 32), arithmetic_{arguments...} {
    fetch(threadIdx.x / 32 % panels);
  }

  template <class Output, class Left, class... Arguments>
  __device__ __forceinline__ void run(Output output, Left left, int rows, Arguments... arguments) {
    for (int item = threadIdx.x / 32; item < panels * turns; item += warps) {
      if (item >= warps) fetch(item % panels);
#pragma unroll 1
      for (int first = item / panels * 16; first < rows; first += turns * 16)
        multiply_tile(output.from(first), left.from(first), rows - first, item % panels, arguments...);
      if (panels <= warps) break;
    }
  }

 private:
  static constexpr int warps = Threads / 32;
  static constexpr int panels = pieces(Columns, panel_columns);
  static constexpr int steps = pieces(Depth, Arithmetic::step_depth);
  static constexpr int turns = greater(warps / panels, 1);

  __device__ static int column_of(int panel) { return panel * panel_columns + 2 * fragment_column(); }

  __device__ __forceinline__ void fetch(int panel) {
#pragma unroll
    for (int step = 0; step < steps; ++step)
      rights_[step] = load_vector<4>(weights_[(panel * steps + step) * 32].lanes);
    arithmetic_.prepare(column_of(panel));
  }

  template <class Output, class Left, class... Arguments>
  __device__ __forceinline__ void multiply_tile(Output output, Left left, int rows, int panel,
                                                Arguments... arguments) const {
    typename Arithmetic::Sums sums[2] = {arithmetic_.start(0), arithmetic_.start(1)};
#pragma unroll
    for (int step = 0; step < steps; ++step) {
      const int depth = Depth - step * Arithmetic::step_depth;
      Arithmetic::add(sums, Arithmetic::template load<Left::stride, 16>(left.data + Depth - depth, depth),
                      rights_[step], depth);
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = half * 8 + fragment_row();
      const auto result = [&](int column) {
        return arithmetic_.finish(sums[column / 2].values[half * 2 + column % 2], column, arguments...);
      };
      if (row < rows)
        output.template store<Columns>(row, column_of(panel), result(0), result(1), result(2), result(3));
    }
  }

  const RightFragment* weights_;
  Arithmetic arithmetic_;
  RightFragment rights_[steps];
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
