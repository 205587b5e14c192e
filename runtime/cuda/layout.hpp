#pragma once

#include "runtime/config.hpp"
#include "runtime/cpu/layout.hpp"

// The sizes on which the generator and the GPU's kernels must agree, beyond those that the CPU's share.

namespace onnx2cpp_runtime {
namespace layout {

/// The shared memory that any GPU gives a block without being asked.
constexpr int most_block_bytes = 48 << 10;

/// And what any GPU with tensor cores gives one that asks.
constexpr int most_asked_bytes = 64 << 10;
/// Of those, what a kernel's static variables leave.
constexpr int most_tile_bytes = most_asked_bytes - 2048;

/// A band's bytes are bounded only up to these.
constexpr int most_band_bytes = 227 << 10;

/// What a kernel needs whose blocks take bands of rows through several stencils.
struct Bands {
  int step;       ///< A band's height is a multiple of it.
  int halo_rows;  ///< Before and after a band, together.
  int row_bytes;  ///< In shared memory.
  int halo_bytes;
  int sharing_blocks;  ///< That the registers of a multiprocessor have room for.

  constexpr std::int64_t bytes(std::int64_t height) const { return height * row_bytes + halo_bytes; }

  /// The fewest rounds of equal bands. Blocks share a multiprocessor only where their halos stay small.
  constexpr std::int64_t height(std::int64_t rows, std::int64_t multiprocessors,
                                std::int64_t shared_bytes) const {
    const std::int64_t shared_height = highest(shared_bytes / sharing_blocks - 1024);
    const bool shares =
        shared_height >= halo_rows + step && rows >= 2 * multiprocessors * sharing_blocks * halo_rows;
    const std::int64_t at_once = multiprocessors * (shares ? sharing_blocks : 1);
    const std::int64_t round_rows = at_once * (shares ? shared_height : highest(shared_bytes));
    const std::int64_t steps = at_once * step * ((rows + round_rows - 1) / round_rows);
    return rows == 0 ? step : (rows + steps - 1) / steps * step;
  }

  constexpr std::int64_t highest(std::int64_t shared_bytes) const {
    const std::int64_t rows =
        ((shared_bytes < most_band_bytes ? shared_bytes : most_band_bytes) - halo_bytes) / row_bytes;
    return rows < step ? step : rows / step * step;
  }
};

/// How many branches that the GPU decides may lie within each other.
constexpr int deepest_fork = 8;

/// The steps, of 16 terms each, whose weights a Tf32Product loads ahead.
constexpr int tf32_lead = 4;

/// Of a block of the general product.
constexpr int gemm_threads = 256;
constexpr int gemm_shared_bytes = 36864;

/// For each thread of a scatter by warps.
constexpr int scatter_queue_bytes = 40;
/// For each thread of a scatter of rows.
constexpr int row_queue_bytes = 72;

/// For `divided`.
constexpr bool is_plain_divisor(double divisor) { return divisor >= 0x1p-20 && divisor <= 0x1p20; }

/// Of 16 bytes each, for a matrix of bytes.
ONNX2CPP_HOST_DEVICE constexpr std::int64_t byte_fragments(std::int64_t depth, std::int64_t columns) {
  return (columns + panel_width - 1) / panel_width * ((depth + 31) / 32) * 32;
}

/// A block ranks this many keys in its shared memory.
constexpr int most_ranked_keys = 512;
constexpr int selection_bytes = most_ranked_keys * 12 + 256 * 4 + 32 * 8;

/// How the threads of a block hold its slice of a matrix's columns in their registers. A thread has `width`
/// columns in each pass, and 4 of the depth in each step; `lanes` neighbours share those columns.
struct Slice {
  int columns;
  int width = 1;
  int lanes = 1;
  int passes = 1;
  int steps = 1;

  ONNX2CPP_HOST_DEVICE constexpr Slice(int threads, int depth, int all_columns, int blocks)
      : columns((all_columns + blocks - 1) / blocks) {
    while (width < 4 && columns * 16 >= threads * width) width *= 2;
    columns = (columns + width - 1) / width * width;
    lanes = width;
    while (lanes < 32 && columns * lanes * 2 <= threads * width && lanes * 4 < depth) lanes *= 2;
    passes = (columns / width * lanes + threads - 1) / threads;
    steps = (depth + 4 * lanes - 1) / (4 * lanes);
  }

  ONNX2CPP_HOST_DEVICE constexpr int quads() const { return passes * steps * width; }
};

/// Two barriers, and a cluster's even and odd exchanges.
constexpr std::int64_t inbox_bytes(std::int64_t words) { return 16 + 8 * words; }

/// A team's even and odd exchanges, and a number for each block.
ONNX2CPP_HOST_DEVICE constexpr std::int64_t board_words(std::int64_t words, int blocks) {
  return 2 * words + blocks;
}

/// The tiles of an attention: its queries, the keys that it takes at a time, and the floats of their buffers.
struct AttentionTiles {
  static constexpr int queries = 32;
  static constexpr int widest = 128;
  int depth;
  int width;
  int keys;

  ONNX2CPP_HOST_DEVICE constexpr AttentionTiles(int key_depth, int value_width)
      : depth((key_depth + 7) / 8 * 8),
        width((value_width + 15) / 16 * 16),
        keys(depth <= 80 && width <= 80 ? 64 : 32) {}

  ONNX2CPP_HOST_DEVICE constexpr int query_floats() const { return queries * (depth + 4); }
  ONNX2CPP_HOST_DEVICE constexpr int weight_floats() const { return queries * (keys + 4); }
  ONNX2CPP_HOST_DEVICE constexpr int bytes() const {
    const int of_keys = keys * (depth + 4);
    const int of_values = width * (keys + 4);
    return 4 * (query_floats() + weight_floats() + (of_keys > of_values ? of_keys : of_values));
  }
};

/// What a softmax gives where no score is above minus infinity.
enum class Blind {
  nan,
  zero,
  zero_for_any_nan,  ///< And wherever else it would give NaN.
};

}  // namespace layout
}  // namespace onnx2cpp_runtime
