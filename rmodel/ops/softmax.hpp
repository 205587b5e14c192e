#pragma once

#include "rmodel/ops/axes.hpp"

namespace onnx2cpp::ops {

/// Both normalize over all the axes together.
Tensor softmax(Builder& builder, const Tensor& input, const Axes& axes);
Tensor log_softmax(Builder& builder, const Tensor& input, const Axes& axes);

/// The axes that the attribute `axis` means: itself, or before opset 13 all from it on.
Axes softmax_axes(const Node& node, std::size_t rank, std::int64_t opset);

}  // namespace onnx2cpp::ops
