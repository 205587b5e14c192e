#pragma once

#include "rmodel/ops/axes.hpp"

namespace onnx2cpp::ops {

/// Both normalize over all the axes together.
Tensor softmax(Builder& builder, const Tensor& input, const Axes& axes);
Tensor log_softmax(Builder& builder, const Tensor& input, const Axes& axes);
/// A softmax that gives zeros, and not NaN, where all the inputs are minus infinity.
Tensor softmax_of_visible(Builder& builder, const Tensor& input, const Axes& axes);

}  // namespace onnx2cpp::ops
