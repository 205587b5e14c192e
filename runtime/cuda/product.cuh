#pragma once

#include "runtime/cuda/vector.cuh"

// Products with constant matrices in float32, as stages of a kernel.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

template <int Depth, int Columns>
struct alignas(16) RowWeights {
  float matrix[Depth * Columns];
  float bias[Columns];
};

/// One thread's row. All is unrolled, so that constant weights end up inside the instructions.
template <int Depth, int Columns>
__device__ __forceinline__ void multiply_row(float (&output)[Columns], const float (&left)[Depth],
                                             const RowWeights<Depth, Columns>& weights, Clamp clamp) {
#pragma unroll
  for (int column = 0; column < Columns; ++column) {
    float sum = weights.bias[column];
#pragma unroll
    for (int k = 0; k < Depth; ++k) sum = fmaf(left[k], weights.matrix[k * Columns + column], sum);
    output[column] = clamp(sum);
  }
}

/// Weights that are known only at run time. They are read from shared memory, after a barrier.
template <int Depth, int Columns>
class SharedRowWeights {
 public:
  __device__ __forceinline__ SharedRowWeights(const RowWeights<Depth, Columns>& weights, int offset,
                                              int threads)
      : address_(static_cast<unsigned>(__cvta_generic_to_shared(shared_at<float>(offset)))) {
#pragma unroll
    for (int first = 0; first < count; first += 4 * threads) {
      const int own = first + 4 * static_cast<int>(threadIdx.x);
      if (own < count) store_vector(shared_at<float>(offset) + own, load_vector<4>(weights.matrix + own));
    }
  }

  /// Visits the floats of a RowWeights, by their positions.
  template <class Visit>
  __device__ __forceinline__ void for_each(int first, int end, Visit visit) const {
#pragma unroll
    for (int quad = first / 4 * 4; quad < end; quad += 4) {
      float values[4];
      // The compiler would otherwise make all loads once for all rows, and spill them.
      asm volatile("ld.shared.v4.f32 {%0, %1, %2, %3}, [%4];"
                   : "=f"(values[0]), "=f"(values[1]), "=f"(values[2]), "=f"(values[3])
                   : "r"(address_ + 4 * quad));
#pragma unroll
      for (int lane = 0; lane < 4; ++lane) {
        if (quad + lane >= first && quad + lane < end) visit(quad + lane - first, values[lane]);
      }
    }
  }

 private:
  static constexpr int count = (Depth + 1) * Columns;
  unsigned address_;
};

template <int Depth, int Columns>
__device__ __forceinline__ void multiply_row(float (&output)[Columns], const float (&left)[Depth],
                                             const SharedRowWeights<Depth, Columns>& weights, Clamp clamp) {
  weights.for_each(Depth * Columns, (Depth + 1) * Columns,
                   [&](int column, float bias) { output[column] = bias; });
  weights.for_each(0, Depth * Columns, [&](int position, float weight) {
    output[position % Columns] = fmaf(left[position / Columns], weight, output[position % Columns]);
  });
#pragma unroll
  for (float& sum : output) sum = clamp(sum);
}

__host__ __device__ constexpr int power_of_two_within(int limit) {
  int power = 1;
  while (power * 2 <= limit) power *= 2;
  return power;
}

/// A block's tile of rows in shared memory, times panels in global memory.
///
/// A thread sums 4 columns of up to 8 rows, since loads limit the speed and those are shared. Neighbouring
/// threads take the rest of the panel, then slices of the depth, and then the next rows. A step is 4 of the
/// depth, and weights are loaded some steps ahead. The constructor loads the first, so it belongs before the
/// stage that makes the rows.
template <int Threads, int Rows, int Depth, int Columns>
class TileProduct {
 public:
  __device__ __forceinline__ TileProduct(const float* weights, const float* bias)
      : weights_(weights), bias_(bias) {
    restart();
  }

  /// Comes before each further run.
  __device__ __forceinline__ void restart() {
    if (threadIdx.x < padded(items, 32)) prefetch(Item(threadIdx.x));
  }

  template <class Output, class Left>
  __device__ __forceinline__ void run(Output output, Left left, int rows, Clamp clamp) {
    for (int number = threadIdx.x; number < padded(items, 32); number += Threads) {
      const Item item(number);
      if (number >= Threads) prefetch(item);
      float sums[thread_rows][4] = {};
      accumulate<Left::stride>(sums, left.data + item.first_row * Left::stride, item);
      const int first_turn = join_slices<1>(sums, item.slice);
#pragma unroll
      for (int turn = 0; turn < greater(thread_rows / slices, 1); ++turn) {
        const int row = item.first_row + (first_turn + turn) * row_groups;
        const float* sum = sums[turn];
        if (number >= items || item.slice >= thread_rows || row >= rows) continue;
        output.template store<Columns>(row, item.column, clamp(sum[0] + biases_[0]),
                                       clamp(sum[1] + biases_[1]), clamp(sum[2] + biases_[2]),
                                       clamp(sum[3] + biases_[3]));
      }
      if (items <= Threads) break;
    }
  }

 private:
  static constexpr int panels = pieces(Columns, panel_columns);
  static constexpr int quads = Columns > 8 ? 4 : pieces(Columns, 4);
  static constexpr int most_slices = power_of_two_within(lesser(32 / quads, Depth / (Rows <= 4 ? 6 : 16)));
  static constexpr int thread_rows =
      power_of_two_within(lesser(lesser(Rows, 8), panels* quads* Rows* most_slices / Threads));
  static constexpr int row_groups = Rows / thread_rows;
  static constexpr int slices =
      lesser(most_slices, power_of_two_within(Threads / (panels * quads * row_groups)));
  static constexpr int items = panels * row_groups * slices * quads;
  static constexpr int steps = pieces(Depth, 4 * slices);
  static constexpr int lead = lesser(steps, thread_rows < 8 ? 2 : 1);

  struct Item {
    __device__ explicit Item(int number) {
      number = lesser(number, items - 1);
      slice = number / quads % slices;
      first_row = number / (quads * slices) % row_groups;
      column = number / (quads * slices * row_groups) * panel_columns + number % quads * 4;
    }
    __device__ int depth_at(int step) const { return (step * slices + slice) * 4; }

    int slice;
    int first_row;
    int column;
  };

  using Quad = Vector<float, 4>;

  /// Whether all slices have a whole step there.
  __device__ static constexpr bool is_whole(int step) { return (step + 1) * slices * 4 <= Depth; }

  __device__ __forceinline__ void load(Quad (&rights)[4], const Item& item, int step, bool is_checked) const {
    const float* first = weights_ + item.column / panel_columns * Depth * panel_columns +
                         item.column % panel_columns + item.depth_at(step) * panel_columns;
#pragma unroll
    for (int k = 0; k < 4; ++k)
      rights[k] = load_vector<4>(first + k * panel_columns, !is_checked || item.depth_at(step) + k < Depth);
  }

  __device__ __forceinline__ void prefetch(const Item& item) {
#pragma unroll
    for (int step = 0; step < lead; ++step) load(rights_[step], item, step, !is_whole(step));
#pragma unroll
    for (int lane = 0; lane < 4; ++lane) biases_[lane] = bias_at<Columns>(bias_, item.column + lane);
  }

  template <int Stride>
  __device__ __forceinline__ void accumulate(float (&sums)[thread_rows][4], const float* left,
                                             const Item& item) {
    // Beyond the depth the tile may hold a NaN.
    const auto take = [&](int step, int slot, bool is_checked) {
      const int depth = Depth - item.depth_at(step);
      const Quad rights[4] = {rights_[slot][0], rights_[slot][1], rights_[slot][2], rights_[slot][3]};
      if (!is_checked || step + lead < steps)
        load(rights_[slot], item, step + lead, is_checked && !is_whole(step + lead));
      if (is_checked && !is_whole(step) && depth <= 0) return;
#pragma unroll
      for (int turn = 0; turn < thread_rows; ++turn) {
        const Quad factors = load_vector<4>(left + turn * row_groups * Stride + item.depth_at(step));
#pragma unroll
        for (int part = 0; part < 16; ++part) {
          const bool is_beyond = is_checked && !is_whole(step) && Depth % 4 != 0 && part / 4 >= depth;
          const float factor = is_beyond ? 0 : factors.lanes[part / 4];
          sums[turn][part % 4] = fmaf(factor, rights[part / 4].lanes[part % 4], sums[turn][part % 4]);
        }
      }
    };
    // Two steps a turn let the registers take turns without copies.
    constexpr int plain_steps = greater(Depth / (4 * slices) - lead, 0) / 2 * 2;
#pragma unroll 1
    for (int step = 0; step < plain_steps; step += 2) {
      take(step, 0, false);
      take(step + 1, 1 % lead, false);
    }
#pragma unroll
    for (int step = plain_steps; step < steps; ++step) take(step, step % lead, true);
  }

  /// At each step two slices divide the rows that they hold between them. Returns the first that this one
  /// keeps.
  template <int Step>
  __device__ __forceinline__ static int join_slices(float (&sums)[thread_rows][4], int slice) {
    if constexpr (Step < slices) {
      constexpr int half = thread_rows / Step / 2;
      const bool is_upper = (slice & Step) != 0;
#pragma unroll
      for (int part = 0; part < greater(half, 1) * 4; ++part) {
        float& lower = sums[part / 4][part % 4];
        const float upper = sums[part / 4 + half][part % 4];
        lower = (is_upper ? upper : lower) + __shfl_xor_sync(~0U, is_upper ? lower : upper, Step * quads);
      }
      return (is_upper ? half : 0) + join_slices<2 * Step>(sums, slice);
    } else {
      return 0;
    }
  }

  const float* weights_;
  const float* bias_;
  // Registers that some threads never set would be held from the kernel's start.
  Quad rights_[lead][4] = {};
  float biases_[4] = {};
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
