#include "rmodel/ops/activation.hpp"

#include <numbers>

#include "rmodel/ops/axes.hpp"
#include "rmodel/ops/broadcast.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {

Expr relu(Expr value) { return max(value, like(value, 0)); }

Expr leaky_relu(Expr value, Expr slope) { return select(value < like(value, 0), value * slope, value); }

Expr thresholded_relu(Expr value, double threshold) {
  return select(value > threshold, value, like(value, 0));
}

Expr elu(Expr value, double alpha) { return select(value < 0.0, expm1(value) * alpha, value); }

Expr hard_sigmoid(Expr value, double alpha, double beta) { return clamp(value * alpha + beta, 0.0, 1.0); }

// In this form exp never overflows.
Expr softplus(Expr value) { return relu(value) + log1p(exp(-abs(value))); }

Expr softsign(Expr value) { return value / (abs(value) + 1.0); }

Expr gelu(Expr value) { return value * 0.5 * (erf(value * (1 / std::numbers::sqrt2)) + 1.0); }

// (1 + tanh(u)) / 2 is sigmoid(2u), which doesn't cancel for negative u.
Expr tanh_gelu(Expr value) {
  constexpr double linear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr double cubic = linear * 0.044715;
  return value * sigmoid(value * (value * value * cubic + linear));
}

namespace {

using Activation = Expr (*)(const Node&, Expr);

Expr selu(const Node& node, Expr value) {
  constexpr float default_alpha = 1.67326319217681884765625F;
  constexpr float default_gamma = 1.05070102214813232421875F;
  return elu(value, node.float_or("alpha", default_alpha)) * node.float_or("gamma", default_gamma);
}

Expr celu(const Node& node, Expr value) {
  const double alpha = node.float_or("alpha", 1);
  if (alpha == 0) fail("the attribute 'alpha' must not be 0");
  return select(value < 0.0, expm1(value / alpha) * alpha, value);
}

Expr shrink(const Node& node, Expr element) {
  const Expr value = is_float(element.type()) ? element : cast(DType::float64, element);
  const double bias = node.float_or("bias", 0);
  const double limit = node.float_or("lambd", 0.5F);
  return select(value < -limit, value + bias, select(value > limit, value - bias, like(value, 0)));
}

Expr chosen_gelu(const Node& node, Expr value) {
  return choice_attribute<Expr (*)(Expr)>(node, "approximate", {{"none", gelu}, {"tanh", tanh_gelu}})(value);
}

Expr swish(const Node& node, Expr value) { return value * sigmoid(value * node.float_or("alpha", 1)); }

/// The activation of the first input, times the second.
Definition gated(Activation function) {
  return [function](const Node& node) -> Tensors {
    const Tensor gate = node.input(0);
    require_float(gate);
    require_same_type(node.inputs());
    require_shape(node.builder(), node.input(1), gate.shape(), "the second input");
    return {elementwise(node.builder(), gate.type(), node.inputs(), [&](const std::vector<Expr>& values) {
      return function(node, values[0]) * values[1];
    })};
  };
}

Tensors parametric_relu(const Node& node) {
  Builder& builder = node.builder();
  const Tensor input = node.input(0);
  Tensor slope = node.input(1);
  require_number(input);
  require_same_type({input, slope});
  // Before opset 7 a vector holds one slope per channel.
  if (node.opset() < 7 && slope.rank() == 1 && input.rank() > 2) {
    slope = viewed(builder, slope, join({slope.shape(), Shape(input.rank() - 2, 1)}));
  }
  return {elementwise(builder, input.type(), {input, slope},
                      [](const std::vector<Expr>& values) { return leaky_relu(values[0], values[1]); })};
}

}  // namespace

void add_activation_operators(OperatorTable& table) {
  const auto add = [&](const char* name, const char* attributes, Activation function,
                       void (*check)(const Tensor&) = require_float) {
    table.add(name, {1, 1, attributes}, [=](const Node& node) -> Tensors {
      check(node.input(0));
      return {map_elements(node.builder(), node.input(0), [&](Expr value) { return function(node, value); })};
    });
  };
  const Activation rectify = [](const Node&, Expr value) { return relu(value); };
  add("Relu", "", rectify, require_number);
  add("Shrink", "bias lambd", shrink, require_number);
  add("Selu", "alpha gamma", selu);
  add("Celu", "alpha", celu);
  add("Gelu", "approximate", chosen_gelu);
  add("Softplus", "", [](const Node&, Expr value) { return softplus(value); });
  add("Softsign", "", [](const Node&, Expr value) { return softsign(value); });
  add("Mish", "", [](const Node&, Expr value) { return value * tanh(softplus(value)); });
  add("HardSwish", "", [](const Node&, Expr value) { return value * hard_sigmoid(value, 1.0 / 6, 0.5); });
  add("Elu", "alpha", [](const Node& node, Expr value) { return elu(value, node.float_or("alpha", 1)); });
  add("Swish", "alpha", swish);
  add("LeakyRelu", "alpha",
      [](const Node& node, Expr value) { return leaky_relu(value, node.float_or("alpha", 0.01F)); });
  add("ThresholdedRelu", "alpha",
      [](const Node& node, Expr value) { return thresholded_relu(value, node.float_or("alpha", 1)); });
  add("HardSigmoid", "alpha beta", [](const Node& node, Expr value) {
    return hard_sigmoid(value, node.float_or("alpha", 0.2F), node.float_or("beta", 0.5F));
  });
  table.add("SwiGLU", {2, 2, "alpha"}, gated(swish));
  table.add("GeGLU", {2, 2, "approximate"}, gated(chosen_gelu));
  table.add("PRelu", {2, 2}, parametric_relu);
}

}  // namespace onnx2cpp::ops
