// QONNX's quantizers, as Brevitas and QKeras export them. They take and give floats.
#include <algorithm>
#include <cctype>
#include <numbers>

#include "rmodel/ops/broadcast.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {
namespace {

using Exprs = std::vector<Expr>;

Expr rounded(const Node& node, const char* default_mode, Expr value) {
  std::string mode = node.string_or("rounding_mode", default_mode);
  std::ranges::transform(mode, mode.begin(), [](unsigned char letter) { return std::toupper(letter); });
  const auto with_sign = [&](Expr magnitude) { return select(value < 0, -magnitude, magnitude); };
  if (mode == "ROUND" || mode == "HALF_EVEN") return round(value);
  if (mode == "CEIL") return ceil(value);
  if (mode == "FLOOR") return floor(value);
  if (mode == "UP") return with_sign(ceil(abs(value)));
  if (mode == "DOWN" || mode == "ROUND_TO_ZERO") return with_sign(floor(abs(value)));
  if (mode == "HALF_UP") return with_sign(floor(abs(value) + 0.5));
  if (mode == "HALF_DOWN") return with_sign(ceil(abs(value) - 0.5));
  fail("the rounding mode '{}' isn't one of ROUND, HALF_EVEN, CEIL, FLOOR, UP, DOWN, HALF_UP and HALF_DOWN",
       mode);
}

bool is_signed(const Node& node) { return node.int_or("signed", 1) != 0; }

/// Rounded, since a device's pow needn't be exact.
Expr power_of_two(Expr exponent) {
  const Expr magnitude = round(pow(like(exponent, 2), abs(exponent)));
  return select(exponent < 0, like(exponent, 1) / magnitude, magnitude);
}

Expr clamped(const Node& node, Expr steps, Expr bits) {
  const double narrow = node.int_or("narrow", 0) != 0 ? 1 : 0;
  if (is_signed(node)) return clamp(steps, narrow - power_of_two(bits - 1), power_of_two(bits - 1) - 1);
  return clamp(steps, 0, power_of_two(bits) - 1 - narrow);
}

Expr bipolar(Expr value) { return select(value >= 0, like(value, 1), like(value, -1)); }

/// All inputs in the type of the first.
Tensors operands_of(const Node& node) {
  require_float(node.input(0));
  Tensors operands;
  for (const Tensor& input : node.inputs()) {
    require_number(input);
    operands.push_back(converted(node.builder(), input, compute_type(node.input(0).type())));
  }
  return operands;
}

/// (steps - zero) * scale. Steps of few bits pass through bytes, where integer products look for them.
Tensor real_values(const Node& node, Tensor steps, const Tensor& zero, const Tensor& scale,
                   const Tensor& bits) {
  Builder& builder = node.builder();
  const DType type = steps.type();
  const auto widths = builder.elements(bits);
  if (widths && std::ranges::all_of(*widths, [](Expr width) { return (width >= 1 && width <= 8).is(1); }))
    steps = converted(builder, steps, is_signed(node) ? DType::int8 : DType::uint8);
  return elementwise(builder, node.input(0).type(), {steps, zero, scale}, [&](const Exprs& x) {
    return (x[1].is(0) ? cast(type, x[0]) : cast(type, x[0]) - x[1]) * x[2];
  });
}

/// Of the input, scale, zero point and bits.
Tensors quant(const Node& node) {
  const Tensors operands = operands_of(node);
  const Tensor steps = elementwise(node.builder(), operands[0].type(), operands, [&](const Exprs& x) {
    const Expr exact = x[0] / x[1] + x[2];
    return select(Expr(is_signed(node)) && equal(x[3], 1), bipolar(exact),
                  rounded(node, "ROUND", clamped(node, exact, x[3])));
  });
  return {real_values(node, steps, operands[2], operands[1], operands[3])};
}

Tensors bipolar_quant(const Node& node) {
  const Tensors operands = operands_of(node);
  const Tensor signs = map_elements(node.builder(), DType::int8, operands[0], bipolar);
  return {elementwise(node.builder(), node.input(0).type(), {signs, operands[1]},
                      [](const Exprs& x) { return cast(x[1].type(), x[0]) * x[1]; })};
}

/// Of the input, its scale, zero point and bits, and the result's bits. The second version has the result's
/// scale before those.
Tensors truncation(const Node& node) {
  return {elementwise(node.builder(), node.input(0).type(), operands_of(node), [&](const Exprs& x) {
    const Expr steps = round(x[0] / x[1] + x[2]);
    if (x.size() == 5) return (rounded(node, "FLOOR", steps / power_of_two(x[3] - x[4])) - x[2]) * x[1];
    const Expr ratio = power_of_two(round(log(x[4] / x[1]) / std::numbers::ln2));
    return (rounded(node, "FLOOR", clamped(node, steps / ratio, x[5])) - x[2] / ratio) * x[4];
  })};
}

}  // namespace

void add_qonnx_operators(OperatorTable& table) {
  const std::string attributes = "narrow rounding_mode signed";
  for (const std::string domain :
       {"qonnx.custom_op.general.", "finn.custom_op.general.", "onnx.brevitas.", ""}) {
    table.add(domain + "Quant", {4, 4, attributes}, quant);
    table.add(domain + "IntQuant", {4, 4, attributes}, quant);
    table.add(domain + "BipolarQuant", {2, 2}, bipolar_quant);
    table.add(domain + "Trunc", {5, 6, attributes}, truncation);
  }
}

}  // namespace onnx2cpp::ops
