#pragma once

#include <cstdint>

// The sizes on which the generator and the CPU's kernels must agree.
namespace onnx2cpp_runtime {
namespace layout {

/// No target's vectors hold more floats.
constexpr int most_lanes = 16;
/// Right sides are packed in panels of this many columns, [panel][depth][column], padded with zeros.
constexpr int panel_width = 16;
constexpr std::int64_t whole_panels(std::int64_t columns) {
  return (columns + panel_width - 1) / panel_width * panel_width;
}
/// For large weights that meet few rows. They are then read as one stream, which the caches deliver fastest.
constexpr int wide_panel_width = 64;
/// In a product of bytes, this many terms of a column stand together, as one word of the panel.
constexpr int bytes_per_word = 4;
/// Weights of a few bits come in strips of so many columns.
constexpr int packed_columns = 2 * panel_width;
/// With fewer rows than this, a product takes them by ones and twos.
constexpr int fewest_block_rows = 4;

/// The rows of every block of a product divide this.
constexpr std::int64_t block_rows = 24;

/// In multiply-adds: about 6 us. Handing half to a distant core, with its data, takes up to two.
constexpr double least_shared_work = 3e5;
/// About 30 us: a thread that sleeps comes in time to help.
constexpr double least_waking_work = 1.2e6;
/// Threads take the columns of a lone tile's product so many at a time.
constexpr std::int64_t shared_columns = wide_panel_width;

/// A product that skips zeros lists the other terms on the stack.
constexpr int most_listed_terms = 4096;

/// The rows of a tile that has them in the lanes.
constexpr int lane_tile_rows = 48;
/// How many zeros a masked load may read in place of its data.
constexpr int zero_count = 1024;

/// A float sum of more terms is taken in blocks, whose totals are added apart. One chain would lose digits.
constexpr std::int64_t longest_plain_sum = 1024;
constexpr std::int64_t summed_block = 256;

}  // namespace layout
}  // namespace onnx2cpp_runtime
