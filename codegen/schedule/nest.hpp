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

std::vector<ir::Expr> values_of(const std::vector<Nest>& nests);

ir::Shape extents_of(const std::vector<ir::View::Axis>& axes);
/// The offset of the row that has this index among a view's axes.
ir::Expr start_of_row(const ir::View& view, const ir::Index& at);

}  // namespace onnx2cpp::codegen::cpu
