#pragma once

#include "rmodel/ops/node.hpp"

namespace onnx2cpp::ops {

/// AveragePool with the node's attributes, and GlobalAveragePool, of floats [batch, channel, spatial...].
Tensor average_pool(const Node& node, const Tensor& input);
Tensor global_average_pool(Builder& builder, const Tensor& input);

}  // namespace onnx2cpp::ops
