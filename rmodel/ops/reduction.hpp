#pragma once

#include "rmodel/ops/axes.hpp"

namespace onnx2cpp::ops {

/// Reductions of one shape over some of its axes. Elements are functions of an index of the whole shape;
/// results lack the reduced axes.
class Reduction {
 public:
  Reduction(Builder& builder, Shape shape, Axes axes);

  Tensor apply(Combine combine, const Builder::Element& element) const;
  Tensor sum(const Builder::Element& element) const { return apply(Combine::sum, element); }
  Tensor mean(const Builder::Element& element) const;

  /// The element of a result that an index of the whole shape went into.
  Expr at(const Tensor& result, const Index& index) const { return result(pick(index, kept_)); }
  /// The row-major position of an index among the reduced axes, as the arg forms count it.
  Expr position(const Index& index) const { return linearize(pick(index, axes_), pick(shape_, axes_)); }
  Expr count() const { return product(pick(shape_, axes_)); }
  /// A result with an extent of 1 in place of each reduced axis.
  Tensor with_axes_kept(const Tensor& result) const;

 private:
  Builder& builder_;
  Shape shape_;
  Axes axes_;
  Axes kept_;
};

}  // namespace onnx2cpp::ops
