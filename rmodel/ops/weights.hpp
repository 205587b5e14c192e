#pragma once

#include <string_view>

#include "rmodel/ops/scope.hpp"

// Which of a model's constants --swappable keeps out of the code.
namespace onnx2cpp::ops {

/// A constant that the model stores at that place, under that name. Floats and bytes are weights; wider
/// integers are sizes and positions.
Tensor stored_constant(Lowering& lowering, const TensorData& data, const void* place,
                       std::string_view name = "");

/// An input that is weights even as wide integers, such as a quantized bias. Undefined if it is omitted.
Tensor weights_input(const Node& node, std::size_t position);

/// A tensor whose values are to shape the code, if they are known.
Tensor as_structure(Builder& builder, const Tensor& tensor);

}  // namespace onnx2cpp::ops
