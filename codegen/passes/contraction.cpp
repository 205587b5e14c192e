#include "codegen/passes/contraction.hpp"

#include <numeric>

#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen {

using namespace ir;  // NOLINT(google-build-using-namespace)

Axes joined(Axes first, const Axes& second, const Axes& third) {
  first.insert(first.end(), second.begin(), second.end());
  first.insert(first.end(), third.begin(), third.end());
  return first;
}

Contraction::Contraction(const Reduce& sum, Expr left_factor, Expr right_factor)
    : left(left_factor), right(right_factor), extents(sum.shape), depth(sum.reduced.size()) {
  extents.insert(extents.end(), sum.reduced.begin(), sum.reduced.end());
  for (std::size_t axis = 0; axis < sum.shape.size(); ++axis) {
    (!right.uses_index(axis) ? rows : left.uses_index(axis) ? batch : columns).push_back(axis);
  }
  std::iota(depth.begin(), depth.end(), sum.shape.size());
}

Shape Contraction::shape_of(const Axes& axes) const {
  Shape shape;
  for (const std::size_t axis : axes) shape.push_back(extents[axis]);
  return shape;
}

Index Contraction::index_of(const Axes& axes) const {
  Index at;
  for (const std::size_t axis : axes) at.push_back(index(axis, extents[axis]));
  return at;
}

std::size_t Contraction::inner_depth() const {
  std::size_t axis = depth.back();
  while (axis > depth.front() && extents[axis].is(1)) --axis;
  return axis;
}

Map Contraction::staged(Expr factor, const Axes& axes) const {
  Index renumbered(extents.size(), 0);
  for (std::size_t position = 0; position < axes.size(); ++position)
    renumbered[axes[position]] = index(position, extents[axes[position]]);
  return new_map(shape_of(axes), substitute_indices(factor, renumbered));
}

Map new_map(const Shape& shape, Expr value) {
  const std::vector<Expr> loads = find_all(value, Op::load);
  const std::string name = loads.empty() ? "factor" : loads.back()->buffer->name;
  return {new_buffer(Role::temporary, value.type(), shape, name), shape, value};
}

}  // namespace onnx2cpp::codegen
