#pragma once

#include <functional>
#include <vector>

#include "rmodel/ops/node.hpp"

// NumPy's broadcasting. Sizes that can't be compared now are checked by the call, and read with a stride of
// 0 or 1.
namespace onnx2cpp::ops {

/// The shape that all the shapes broadcast to.
Shape broadcast_shapes(Builder& builder, const std::vector<Shape>& shapes);
Shape common_shape(Builder& builder, const Tensors& tensors);

/// Requires a one-way broadcast: `from` may grow to `to`, which doesn't grow.
void require_broadcast(Builder& builder, const Shape& from, const Shape& to);

/// Where an index of the shape `to` reads in `from`, which is known to broadcast to it.
Index broadcast_index(const Shape& from, const Index& index, const Shape& to);
Expr read_broadcast(const Tensor& tensor, const Index& index, const Shape& to);

/// A one-way broadcast, checked.
Tensor broadcast_to(Builder& builder, const Tensor& tensor, const Shape& shape);

/// A Map over the operands' common shape. The function gets one element of each.
Tensor elementwise(Builder& builder, DType type, const Tensors& operands,
                   const std::function<Expr(const std::vector<Expr>&)>& function);
/// A Map of a function of each element, in the operand's type or another.
Tensor map_elements(Builder& builder, const Tensor& operand, const std::function<Expr(Expr)>& function);
Tensor map_elements(Builder& builder, DType type, const Tensor& operand,
                    const std::function<Expr(Expr)>& function);

}  // namespace onnx2cpp::ops
