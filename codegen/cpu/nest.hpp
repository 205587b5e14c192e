#pragma once

#include <cstddef>
#include <vector>

#include "rmodel/ir/program.hpp"

namespace onnx2cpp::codegen::cpu {

/// A Map, Reduce or Scatter as loops: for each index of `shape`, `value` joined over `reduced` goes to
/// output[offset]. Unlike a step's, its offset is explicit, so it may be any part of the output.
struct Nest {
  const ir::Buffer* output;
  ir::Shape shape;
  ir::Shape reduced;
  ir::Expr value;
  ir::Expr offset;
  ir::Expr mask = true;
  ir::Combine combine = ir::Combine::replace;
  bool is_scatter = false;  ///< Then the order matters, and the value is joined with what is there.

  ir::Shape all_extents() const;
  std::vector<ir::Expr> expressions() const { return {value, offset, mask}; }
  /// Substitutes the indices of kept and reduced axes.
  void reindex(const ir::Index& values);
  /// Narrows a kept axis to [first, first + count).
  void restrict_axis(std::size_t axis, ir::Expr first, ir::Expr count);
};

Nest nest_of(const ir::Step& stage);

/// Cuts axes where a comparison of their index changes, as at the seams of a Concat or the edges of a Pad,
/// so that no piece has to make it. Joins neighbouring axes wherever that takes no division, and drops those
/// of extent 1.
std::vector<Nest> simple_pieces(Nest nest);

}  // namespace onnx2cpp::codegen::cpu
