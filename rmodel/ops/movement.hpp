#pragma once

#include <cstddef>
#include <vector>

#include "rmodel/ops/axes.hpp"

// Maps that only move elements. Each gives the tensor itself if nothing moves.
namespace onnx2cpp::ops {

/// Axis p of the result is axis order[p] of the tensor.
Tensor transposed(Builder& builder, const Tensor& tensor, const Axes& order);
Tensor with_axis_moved(Builder& builder, const Tensor& tensor, std::size_t from, std::size_t to);
Tensor reversed(Builder& builder, const Tensor& tensor, std::size_t axis);

/// The positions [start, start + length) of an axis, which are known to be in range.
Tensor narrowed(Builder& builder, const Tensor& tensor, std::size_t axis, Expr start, Expr length);
/// The elements at one position of an axis, without that axis.
Tensor taken(Builder& builder, const Tensor& tensor, std::size_t axis, Expr position);
/// Consecutive parts, whose lengths must add up to the extent.
Tensors split(Builder& builder, const Tensor& tensor, std::size_t axis, const std::vector<Expr>& lengths);

/// Both check that the types and the other extents agree. A negative axis counts from the result's end.
Tensor concatenated(Builder& builder, Tensors parts, std::int64_t axis);
Tensor stacked(Builder& builder, Tensors parts, std::int64_t axis);

Tensor filled(Builder& builder, DType type, const Shape& shape, Expr value);
/// A vector of the given elements.
Tensor list_of(Builder& builder, DType type, const std::vector<Expr>& elements);

}  // namespace onnx2cpp::ops
