#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "rmodel/ir/program.hpp"

namespace onnx2cpp::codegen {

using Axes = std::vector<std::size_t>;

Axes joined(Axes first, const Axes& second, const Axes& third);

/// A sum of left * right, with its index positions sorted by which factor uses them.
struct Contraction {
  ir::Expr left;
  ir::Expr right;
  ir::Shape extents;
  Axes batch;
  Axes rows;
  Axes columns;
  Axes depth;

  Contraction(const ir::Reduce& sum, ir::Expr left_factor, ir::Expr right_factor);

  ir::Shape shape_of(const Axes& axes) const;
  ir::Index index_of(const Axes& axes) const;
  /// The innermost axis of the depth that has more than one term, if any has.
  std::size_t inner_depth() const;
  /// A Map of a factor over the given axes, named after what it reads.
  ir::Map staged(ir::Expr factor, const Axes& axes) const;

  ir::Map staged_left() const { return staged(left, joined(batch, rows, depth)); }
  ir::Map staged_right() const { return staged(right, joined(batch, depth, columns)); }
};

/// A Map into a new temporary, named after what it reads.
ir::Map new_map(const ir::Shape& shape, ir::Expr value);

}  // namespace onnx2cpp::codegen
