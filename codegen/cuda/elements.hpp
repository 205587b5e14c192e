#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "codegen/cuda/kernel_plan.hpp"

// Which elements of a stage one thread takes, and which loads it needs for them.
namespace onnx2cpp::codegen::cuda {

// The last index positions stand for loop variables that the emitter adds.
constexpr std::size_t item_position = ir::max_index_positions - 1;
constexpr std::size_t term_position = ir::max_index_positions - 2;
constexpr std::size_t tile_row_position = ir::max_index_positions - 3;

/// A Map, a Reduce, or a Scatter whose updates never meet, with locals addressed within their tiles.
///
/// An item is a vector of neighbouring elements in each row of a strip. The first axis of the shape counts
/// strips, and the last one vectors.
struct Elements {
  Elements(const ir::Step& stage, const KernelPlan& plan);

  const ir::Buffer* output;
  const ir::Reduce* reduce;  ///< Or null.
  ir::Shape shape;
  std::vector<ir::Expr> values;   ///< For each row of the strip, those of its vector.
  std::vector<ir::Expr> offsets;  ///< In the output, of each row's vector.

  std::int64_t strip_rows() const { return std::ssize(offsets); }
  std::int64_t lanes() const { return std::ssize(values) / strip_rows(); }
  std::int64_t items_in(std::int64_t tile_rows) const;
};

/// Loads of neighbouring elements under one mask, which one instruction can do.
struct Fetch {
  std::vector<ir::Expr> loads;

  const ir::Buffer* buffer() const { return loads.front()->buffer; }
  ir::Expr mask() const { return loads.front().operand(0); }
  ir::Expr start() const;
  std::int64_t registers() const;
};

/// Each comes after those that its address needs.
std::vector<Fetch> fetches_of(const Elements& elements);
std::int64_t registers_of(const std::vector<Fetch>& fetches);

/// With vectors where they pay, and leave at least that many of the `count` items.
Elements vectorized(const Elements& elements, std::int64_t count, std::int64_t fewest_items);

/// The loops in which a block computes a tile of a stage.
std::vector<Elements> tile_pieces(const ir::Step& stage, const KernelPlan& plan);

}  // namespace onnx2cpp::codegen::cuda
