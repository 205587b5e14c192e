#include "rmodel/ir/tensor.hpp"

#include "rmodel/ir/builder_state.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::ir {

Shape Tensor::shape() const {
  Shape extents = buffer_->shape;
  for (Expr& extent : extents) extent = builder_->resolve(extent);
  return extents;
}

Expr Tensor::extent(std::int64_t axis) const {
  const auto axes = static_cast<std::int64_t>(rank());
  if (axis < -axes || axis >= axes) fail("a tensor of shape {} has no axis {}", to_string(shape()), axis);
  return builder_->resolve(buffer_->shape[static_cast<std::size_t>(axis < 0 ? axis + axes : axis)]);
}

Expr Tensor::size() const { return product(shape()); }

Expr Tensor::operator()(const Index& index) const {
  if (index.size() != rank())
    fail("an operand of shape {} should have rank {}", to_string(shape()), index.size());
  const auto& formulas = builder_->state_->formulas;
  const auto formula = formulas.find(buffer_);
  if (formula == formulas.end()) return cast(compute_type(type_), load(buffer_, index));
  Index positions = index;
  for (Expr& position : positions) position = cast(DType::int64, position);
  return cast(compute_type(type_), substitute_indices(formula->second, positions));
}

Expr Tensor::flat(Expr position) const { return (*this)(delinearize(position, shape())); }

}  // namespace onnx2cpp::ir
