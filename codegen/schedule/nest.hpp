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

/// A product's left side where it lies. A row and a term each count through some axes in row-major order, and
/// their element is that many strides from `first`.
struct Strides {
  struct Axis {
    ir::Expr extent;
    ir::Expr stride;
  };

  explicit Strides(const ir::MatMul& product);

  std::vector<Axis> rows;
  std::vector<Axis> depth;
  ir::Expr first = 0;
};

ir::Expr offset_along(const std::vector<Strides::Axis>& axes, const ir::Index& at);

}  // namespace onnx2cpp::codegen::cpu
