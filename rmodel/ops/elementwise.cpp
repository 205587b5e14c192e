// Arithmetic, comparisons, logic and functions of one element.
#include <cstdint>

#include "rmodel/ops/axes.hpp"
#include "rmodel/ops/broadcast.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/scope.hpp"
#include "rmodel/ops/table.hpp"
#include "rmodel/ops/weights.hpp"

namespace onnx2cpp::ops {
namespace {

using TypeCheck = void (*)(const Tensor&);
using Unary = Expr (*)(Expr);
using Binary = Expr (*)(Expr, Expr);

void require_number_or_boolean(const Tensor& tensor) {
  if (tensor.type() != DType::boolean) require_number(tensor);
}

/// Before opset 7 the right operand's axes stand from the left one's `axis` on, and not at its end.
Tensors binary_operands(const Node& node) {
  const Tensor left = node.input(0);
  const Tensor right = node.input(1);
  if (node.opset() >= 7 || !node.has("axis") || right.size().is(1)) return {left, right};
  const std::size_t end = normalize_axis(node.int_or("axis", 0), left.rank()) + right.rank();
  if (end > left.rank()) fail("the second operand has too many axes to start at the attribute 'axis'");
  return {left, viewed(node.builder(), right, join({right.shape(), Shape(left.rank() - end, 1)}))};
}

Tensors binary(const Node& node, TypeCheck check, DType result_type, Binary function) {
  const Tensors operands = binary_operands(node);
  check(operands[0]);
  require_same_type(operands);
  return {elementwise(node.builder(), result_type, operands,
                      [&](const std::vector<Expr>& values) { return function(values[0], values[1]); })};
}

/// The result has the sign of the divisor, even where it is zero.
Expr floored_remainder(Expr value, Expr divisor) {
  const Expr rest = floor_mod(value, divisor);
  return is_float(rest.type()) ? select(divisor < 0.0, -abs(rest), abs(rest)) : rest;
}

Tensors modulo(const Node& node) {
  const Binary function = node.int_or("fmod", 0) != 0 ? rem : floored_remainder;
  return binary(node, require_number, node.input(0).type(), function);
}

Tensors bit_shift(const Node& node) {
  if (!node.has("direction")) fail("the attribute 'direction' is missing");
  const auto function =
      choice_attribute<Binary>(node, "direction", {{"LEFT", shift_left}, {"RIGHT", shift_right}});
  return binary(node, require_integer, node.input(0).type(), function);
}

/// A type that holds both a power's base and its exponent.
DType power_type(DType base, DType exponent) {
  if (base == exponent) return base;
  if (is_float(base)) return exponent == DType::float64 ? exponent : base;
  return is_float(exponent) ? DType::float64 : DType::int64;
}

Tensors power(const Node& node) {
  Tensors operands = binary_operands(node);
  if (operands[1].size().is(1)) operands[1] = as_structure(node.builder(), operands[1]);
  for (const Tensor& operand : operands) require_number(operand);
  const DType type = power_type(compute_type(operands[0].type()), compute_type(operands[1].type()));
  return {elementwise(node.builder(), operands[0].type(), operands, [&](const std::vector<Expr>& values) {
    return pow(cast(type, values[0]), cast(type, values[1]));
  })};
}

Expr joined(const std::vector<Expr>& values, Binary function) {
  Expr result = values.front();
  for (std::size_t position = 1; position < values.size(); ++position)
    result = function(result, values[position]);
  return result;
}

Tensors many(const Node& node, TypeCheck check,
             const std::function<Expr(const std::vector<Expr>&)>& function) {
  const Tensors operands = node.inputs();
  check(operands.front());
  require_same_type(operands);
  return {elementwise(node.builder(), operands.front().type(), operands, function)};
}

Tensors mean(const Node& node) {
  return many(node, require_float, [](const std::vector<Expr>& values) {
    return joined(values, add) / static_cast<double>(values.size());
  });
}

Expr sign(Expr value) {
  return select(value > like(value, 0), like(value, 1),
                select(value < like(value, 0), like(value, -1), value));
}

Expr bit_not(Expr value) { return bit_xor(value, cast(value.type(), -1)); }

/// Integers are accepted up to opset 12.
Expr error_function(Expr value) { return erf(is_float(value.type()) ? value : cast(DType::float64, value)); }

bool replaces_nan(const Node& where) {
  return std::ranges::any_of(where.scope().graph().operators, [&](const ROperator& other) {
    return other.type == "IsNaN" && std::ranges::count(other.outputs, where.source().inputs[0]) != 0;
  });
}

Tensors where(const Node& node) {
  Tensors operands{node.input(0), node.input(1), node.input(2)};
  // Exporters guard a softmax so, and an attention is found only if it knows the value.
  if (operands[1].buffer()->is_trained() && operands[1].size().is(1) && replaces_nan(node))
    operands[1] = as_structure(node.builder(), operands[1]);
  require_boolean(operands[0]);
  require_same_type({operands[1], operands[2]});
  return {elementwise(node.builder(), operands[1].type(), operands, [](const std::vector<Expr>& values) {
    return select(values[0], values[1], values[2]);
  })};
}

/// It came as an attribute before opset 11. By default even an infinity is clipped.
Expr clip_bound(const Node& node, std::size_t position, const std::string& name, int sign) {
  if (node.has_input(position)) return only_element(node.builder(), node.input(position), name);
  const DType type = node.input(0).type();
  return constant(compute_type(type),
                  node.has(name) ? node.attribute<float>(name) : sign * greatest_finite(type));
}

Tensors clip(const Node& node) {
  const Tensor input = node.input(0);
  require_number(input);
  require_same_type({input, node.optional_input(1), node.optional_input(2)});
  const Expr low = clip_bound(node, 1, "min", -1);
  const Expr high = clip_bound(node, 2, "max", 1);
  return {map_elements(node.builder(), input, [&](Expr value) { return clamp(value, low, high); })};
}

void add_binary_operators(OperatorTable& table) {
  const Signature plain{2, 2};
  const Signature aligned{2, 2, "axis broadcast"};  // Before opset 7.
  const auto operation = [&](const char* name, const Signature& signature, TypeCheck check, Binary function) {
    table.add(name, signature,
              [=](const Node& node) { return binary(node, check, node.input(0).type(), function); });
  };
  operation("Add", aligned, require_number, add);
  operation("Sub", aligned, require_number, sub);
  operation("Mul", aligned, require_number, mul);
  operation("Div", aligned, require_number, div);
  operation("And", aligned, require_boolean, [](Expr left, Expr right) { return left && right; });
  operation("Or", aligned, require_boolean, [](Expr left, Expr right) { return left || right; });
  operation("Xor", aligned, require_boolean, [](Expr left, Expr right) { return !equal(left, right); });
  operation("BitwiseAnd", plain, require_integer, bit_and);
  operation("BitwiseOr", plain, require_integer, bit_or);
  operation("BitwiseXor", plain, require_integer, bit_xor);
  table.add("BitShift", {2, 2, "direction"}, bit_shift);
  table.add("Mod", {2, 2, "fmod"}, modulo);
  table.add("Pow", aligned, power);

  const auto comparison = [&](const char* name, const Signature& signature, TypeCheck check,
                              Binary function) {
    table.add(name, signature,
              [=](const Node& node) { return binary(node, check, DType::boolean, function); });
  };
  comparison("Equal", aligned, require_number_or_boolean, equal);
  comparison("Less", aligned, require_number, [](Expr left, Expr right) { return left < right; });
  comparison("LessOrEqual", plain, require_number, [](Expr left, Expr right) { return left <= right; });
  comparison("Greater", aligned, require_number, [](Expr left, Expr right) { return left > right; });
  comparison("GreaterOrEqual", plain, require_number, [](Expr left, Expr right) { return left >= right; });
}

void add_unary_operators(OperatorTable& table) {
  const auto unary = [&](const char* name, TypeCheck check, Unary function) {
    table.add(name, {1, 1}, [=](const Node& node) -> Tensors {
      check(node.input(0));
      return {map_elements(node.builder(), node.input(0), function)};
    });
  };
  unary("Abs", require_number, abs);
  unary("Neg", require_number, neg);
  unary("Sign", require_number, sign);
  unary("Erf", require_number, error_function);
  unary("Not", require_boolean, [](Expr value) { return !value; });
  unary("BitwiseNot", require_integer, bit_not);
  // These keep the sign of a zero.
  unary("Log1p", require_float, [](Expr value) { return select(equal(value, 0.0), value, log1p(value)); });
  unary("Expm1", require_float, [](Expr value) { return select(equal(value, 0.0), value, expm1(value)); });
  unary("Reciprocal", require_float, [](Expr value) { return like(value, 1) / value; });

  const std::initializer_list<std::pair<const char*, Unary>> functions{
      {"Floor", floor}, {"Ceil", ceil},   {"Round", round},     {"Sqrt", sqrt},  {"Exp", exp},
      {"Log", log},     {"Sin", sin},     {"Cos", cos},         {"Tan", tan},    {"Asin", asin},
      {"Acos", acos},   {"Atan", atan},   {"Sinh", sinh},       {"Cosh", cosh},  {"Tanh", tanh},
      {"Asinh", asinh}, {"Acosh", acosh}, {"Sigmoid", sigmoid}, {"Atanh", atanh}};
  for (const auto& [name, function] : functions) unary(name, require_float, function);
}

}  // namespace

void add_elementwise_operators(OperatorTable& table) {
  add_binary_operators(table);
  add_unary_operators(table);
  const auto chain = [&](const char* name, Binary function) {
    table.add(name, {1, variadic}, [=](const Node& node) {
      return many(node, require_number,
                  [&](const std::vector<Expr>& values) { return joined(values, function); });
    });
  };
  chain("Sum", add);
  chain("Min", min);
  chain("Max", max);
  table.add("Mean", {1, variadic}, mean);
  table.add("Where", {3, 3}, where);
  table.add("Clip", {1, 3, "max min"}, clip);
}

}  // namespace onnx2cpp::ops
