#pragma once

#include "rmodel/ops/node.hpp"

namespace onnx2cpp::ops {

/// Gives a Stack as a list of tensors, and any other value but a Growth as it is. Refuses what has no fixed
/// length.
Value with_fixed_length(Builder& builder, const Value& value);

}  // namespace onnx2cpp::ops
