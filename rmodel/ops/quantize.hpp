#pragma once

#include <cstddef>
#include <cstdint>

#include "rmodel/ops/node.hpp"

namespace onnx2cpp::ops {

/// real = (stored - zero_point) * scale. Both broadcast to the stored tensor; an undefined zero point is 0.
struct Quantization {
  Tensor scale;
  Tensor zero_point;
};

/// A parameter of one element as a scalar. An undefined one stays so.
Tensor per_tensor(Builder& builder, const Tensor& parameter);
/// The same, or else a vector shaped so that it broadcasts along one axis of a tensor of that rank.
Tensor per_axis(Builder& builder, const Tensor& parameter, std::int64_t axis, std::size_t rank);
/// The scale at an input position and the zero point after it, of one element each.
Quantization tensor_quantization(const Node& node, std::size_t position);

/// stored - zero_point, in a type that arithmetic is defined on.
Tensor centered(Builder& builder, const Tensor& stored, const Tensor& zero_point, DType type);
/// Rounds to nearest even and adds the zero point. Integers always saturate, and floats if asked to.
Tensor rounded_to(Builder& builder, DType type, const Tensor& steps, const Tensor& zero_point,
                  bool saturate = true);

/// In float32.
Tensor dequantized(Builder& builder, const Tensor& stored, const Quantization& quantization);
Tensor quantized(Builder& builder, DType type, const Tensor& real, const Quantization& quantization);

/// The uint8 quantization that spans a tensor's values and 0.
Quantization spanning_quantization(Builder& builder, const Tensor& real);

/// Between [batch, spatial..., channel] and [batch, channel, spatial...], if the attribute channels_last says
/// that the node's tensors are the former.
Tensor with_channels_first(const Node& node, const Tensor& tensor);
Tensor with_node_layout(const Node& node, const Tensor& channels_first);

}  // namespace onnx2cpp::ops
