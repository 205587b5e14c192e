#pragma once

#include "rmodel/ops/node.hpp"

namespace onnx2cpp::ops {

/// Conv with the node's attributes, of operands of one type, which may be an integer. The bias may be
/// undefined.
Tensor convolve(const Node& node, const Tensor& input, const Tensor& weights, const Tensor& bias);

}  // namespace onnx2cpp::ops
