#pragma once

#include <functional>
#include <optional>

#include "rmodel/ops/scope.hpp"

// Tensors whose rank depends on a size, as after a Squeeze of an axis that may be 1.
namespace onnx2cpp::ops {

/// A plain tensor if there is no choice.
Value with_shapes(Builder& builder, const Tensor& elements, const ShapeChoice& shapes);

/// The value without the choices that are decided at this point.
Value settled(Lowering& lowering, Value value);
/// The same for a value that leaves its graph, outside which only entry sizes can be tested. The call fails
/// where any other condition holds.
Value settled_for_exit(Lowering& lowering, const Value& value);

/// If `path(false)` computes the same elements as `path(true)` where the condition holds, builds it alone,
/// and gives its results with the shapes of both.
std::optional<Values> lower_as_one_path(Builder& builder, Expr condition,
                                        const std::function<Values(bool)>& path);

/// Calls `definition` on operands of plain ranks, for each rank that they can have. Throws Fork if all that
/// follows must be lowered once for each.
Values lower_for_each_rank(Lowering& lowering, const ROperator& source, Values operands,
                           const std::function<Values(Values)>& definition);

/// The tensor with axes of extent 1 where `pattern` has them, if it has as many other axes.
std::optional<Tensor> with_unit_axes(Builder& builder, const Tensor& tensor, const Shape& pattern);

}  // namespace onnx2cpp::ops
