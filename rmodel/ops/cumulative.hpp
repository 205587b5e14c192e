#pragma once

#include <cstddef>

#include "rmodel/ops/node.hpp"

namespace onnx2cpp::ops {

/// The sums or products of all elements up to and including each, in the widest type of their kind.
Tensor accumulated(Builder& builder, const Tensor& data, std::size_t axis, Combine combine);

}  // namespace onnx2cpp::ops
