#pragma once

#include <cstddef>

#include "rmodel/ops/node.hpp"

namespace onnx2cpp::ops {

struct LayerNorm {
  Tensor output;
  /// In the input's compute type, with an extent of 1 in place of each normalized axis.
  Tensor mean;
  Tensor inverse_deviation;
};

/// Normalizes over all axes from `axis` on. Scale and bias broadcast to the input; the bias may be undefined.
LayerNorm layer_norm(Builder& builder, const Tensor& input, const Tensor& scale, const Tensor& bias,
                     std::size_t axis, double epsilon);
/// Divides by the root mean square over those axes. The result has the type of the scale.
Tensor rms_norm(Builder& builder, const Tensor& input, const Tensor& scale, std::size_t axis, double epsilon);

}  // namespace onnx2cpp::ops
