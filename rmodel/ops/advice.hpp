#pragma once

#include <string>

#include "rmodel/ops/node.hpp"

// The options that a refusal suggests. It names only those that can help.
namespace onnx2cpp::ops {

/// The options that fix the model's inputs behind some tensors, such as "--const axes=VALUES"; or nothing.
std::string const_options(const Builder& builder, const Tensors& tensors);

/// The end of a message that says how to make some tensors, or a value, known: "; add --const ...". Empty if
/// no option can.
std::string advice_to_fix(Builder& builder, const Tensors& tensors);
std::string advice_to_fix(Builder& builder, Expr value);

}  // namespace onnx2cpp::ops
