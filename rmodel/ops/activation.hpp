#pragma once

#include "rmodel/ops/node.hpp"

// Activations of one element, for the operators that apply one inside themselves.
namespace onnx2cpp::ops {

Expr relu(Expr value);
Expr leaky_relu(Expr value, Expr slope);
Expr thresholded_relu(Expr value, double threshold);
Expr elu(Expr value, double alpha);
Expr hard_sigmoid(Expr value, double alpha, double beta);
Expr softplus(Expr value);
Expr softsign(Expr value);
Expr gelu(Expr value);
/// Gelu's approximation by tanh.
Expr tanh_gelu(Expr value);

}  // namespace onnx2cpp::ops
