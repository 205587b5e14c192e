#pragma once

#include <cstdint>

#include "runtime/cuda/cluster.cuh"
#include "runtime/cuda/layout.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// Exchanges through global memory, for blocks that all run at once. A float travels in one word with the
/// number of its exchange, so it needs no barrier and no fence. The board starts as zeros, and keeps each
/// block's number from one call to the next.
template <int Threads, int Words>
class Board {
 public:
  __device__ explicit Board(const Word* words) : words_(const_cast<Word*>(words)) {}

  __device__ Word& number_of(int rank) const { return words_[2 * Words + rank]; }

  __device__ __forceinline__ void send(unsigned number, int position, float content) const {
    Word* const word = words_ + number % 2 * Words + position;
    const Word value = Word{number + 1} << 32 | __float_as_uint(content);
#if __CUDA_ARCH__ >= 700
    asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(word), "l"(value) : "memory");
#else
    store_relaxed(word, value);
#endif
  }

  template <int Columns>
  __device__ __forceinline__ void receive(unsigned number, int position, float* row) const {
    constexpr int rounds = pieces(Columns, Threads);
    const Word* const first = words_ + number % 2 * Words + position;
    Word values[rounds];
    for (bool is_whole = false; !is_whole;) {
#pragma unroll
      for (int round = 0; round < rounds; ++round)
        values[round] = load(first + lesser<int>(round * Threads + threadIdx.x, Columns - 1));
      is_whole = true;
#pragma unroll
      for (const Word value : values) is_whole = is_whole && value >> 32 == number + 1;
    }
#pragma unroll
    for (int round = 0; round < rounds; ++round) {
      if (round * Threads + threadIdx.x < Columns)
        row[round * Threads + threadIdx.x] = __uint_as_float(static_cast<unsigned>(values[round]));
    }
  }

 private:
  __device__ __forceinline__ static Word load(const Word* word) {
    Word value;
#if __CUDA_ARCH__ >= 700
    asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
#else
    value = load_relaxed(word);
#endif
    return value;
  }

  Word* words_;
};

/// Blocks that take the same rows, and hand each other their slices of a product: as a cluster if they were
/// launched as one, and else by a board. A GPU with fewer multiprocessors than `Blocks` has one smaller team.
///
/// Even and odd exchanges have room for `Words` floats each. Every block sends in every exchange, and has a
/// barrier after it, so none can be two exchanges ahead of another.
template <int Threads, int Blocks, int Words, bool MayBeCluster>
class Team {
 public:
  __device__ __forceinline__ Team(const Place& grid, const Word* boards, int inbox_offset)
      : size(lesser(grid.blocks, Blocks)),
        rank(grid.block % Blocks),
        place{grid.block / Blocks, greater(grid.blocks / Blocks, 1)},
        board_(boards + place.block * layout::board_words(Words, Blocks)),
        inbox_(inbox_offset),
        is_cluster_(MayBeCluster && Words > 0 && is_in_cluster()) {
    if (is_cluster_) inbox_.open();
  }

  /// Earlier kernels have ended.
  __device__ __forceinline__ void begin() {
    if (is_cluster_) return inbox_.await_others();
    if (Words > 0) number_ = static_cast<unsigned>(board_.number_of(rank));
  }

  __device__ __forceinline__ void end() const {
    if (Words > 0 && !is_cluster_ && threadIdx.x == 0) board_.number_of(rank) = number_;
  }

  /// A board's words are all written each time, or one could keep its number until that came round again.
  __device__ int sent_rows(int rows, int most) const { return is_cluster_ ? rows : most; }

  /// By a whole warp. Each `Lanes` of it have `Width` neighbouring columns from `position` on, in turn.
  template <int Width, int Lanes>
  __device__ __forceinline__ void send(int position, float content, bool counts) const {
    if (!is_cluster_) {
      if (counts && threadIdx.x % Lanes < Width) send_alone(position + threadIdx.x % Width, content);
      return;
    }
    float contents[Width] = {content};
#pragma unroll
    for (int column = 0; Width > 1 && column < Width; ++column)
      contents[column] = __shfl_sync(~0U, content, column, Width);
#pragma unroll
    for (int first = 0; first < Blocks; first += Lanes) {
      if (counts && threadIdx.x % Lanes < Blocks)
        inbox_.send(number_, first + threadIdx.x % Lanes, position, contents);
    }
  }

  /// Not in a cluster.
  __device__ __forceinline__ void send_alone(int position, float content) const {
    board_.send(number_, position, content);
  }

  /// Waits for the rows of an exchange, which lie `Sent` floats apart, and stores them in a tile.
  template <int Columns, int Sent, class Output>
  __device__ __forceinline__ void gather(Output output, int rows) {
    if (threadIdx.x < padded(Columns, 32)) {
      const float* const received = is_cluster_ ? inbox_.receive(number_, rows * Sent) : nullptr;
#pragma unroll 1
      for (int row = 0; row < rows; ++row) {
        float* const target = output.data + row * Output::stride;
        if (!is_cluster_) board_.template receive<Columns>(number_, row * Sent, target);
#pragma unroll
        for (int first = 0; is_cluster_ && first < Columns; first += Threads) {
          if (first + threadIdx.x < Columns)
            target[first + threadIdx.x] = received[row * Sent + first + threadIdx.x];
        }
      }
    }
    ++number_;
  }

  const int size;
  const int rank;
  const Place place;  ///< Among the teams.

 private:
  const Board<Threads, Words> board_;
  const Inbox<Words> inbox_;
  const bool is_cluster_;
  unsigned number_ = 0;  ///< Of the next exchange.
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
