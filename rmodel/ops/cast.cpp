// Changes of type, and the tests for NaN and infinity, which take every float type too.
#include "rmodel/ops/broadcast.hpp"
#include "rmodel/ops/convert.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {
namespace {

Tensors cast_to(const Node& node, DType type) {
  const Tensor input = node.input(0);
  if (input.type() == type) return {input};
  const Conversion conversion{
      .saturate = node.int_or("saturate", 1) != 0,
      .rounding = choice_attribute<ExponentRounding>(node, "round_mode",
                                                     {{"up", ExponentRounding::up},
                                                      {"down", ExponentRounding::down},
                                                      {"nearest", ExponentRounding::nearest}})};
  return {map_elements(node.builder(), type, input, [&](Expr element) {
    return encoded(type, decoded(input.type(), element), conversion);
  })};
}

Expr reinterpreted(DType type, Expr stored) {
  if (bit_width(type) > 8) return bitcast(type, stored);
  const Expr bits = bit_and(cast(DType::uint8, stored), (1 << bit_width(type)) - 1);
  return is_float(type) ? bits : encoded(type, bits);
}

Tensors bit_cast(const Node& node) {
  const Tensor input = node.builder().stored(node.input(0));
  const DType type = type_attribute(node, "to");
  if (bit_width(type) != bit_width(input.type())) {
    fail("{} and {} differ in width", name_of(input.type()), name_of(type));
  }
  // A 16-bit float is loaded as stored, since a trip through float32 would change the bits of some NaNs.
  const bool widens = compute_type(input.type()) != storage_type(input.type());
  return {node.builder().map(type, input.shape(), [&](const Index& index) {
    return reinterpreted(type, widens ? load(input.buffer(), index) : input(index));
  })};
}

Tensors classify(const Node& node, const std::function<Expr(Expr)>& test) {
  const Tensor input = node.input(0);
  if (!is_float(input.type()))
    fail("the operand has the type {}, but must be a float", name_of(input.type()));
  return {map_elements(node.builder(), DType::boolean, input,
                       [&](Expr element) { return test(decoded(input.type(), element)); })};
}

Tensors is_infinite(const Node& node) {
  const Expr positive = node.int_or("detect_positive", 1) != 0;
  const Expr negative = node.int_or("detect_negative", 1) != 0;
  return classify(node, [&](Expr value) {
    return (positive && equal(value, highest(value.type()))) ||
           (negative && equal(value, lowest(value.type())));
  });
}

}  // namespace

void add_cast_operators(OperatorTable& table) {
  table.add("Cast", {1, 1, "round_mode saturate to"},
            [](const Node& node) { return cast_to(node, type_attribute(node, "to")); });
  table.add("CastLike", {2, 2, "round_mode saturate"},
            [](const Node& node) { return cast_to(node, node.input(1).type()); });
  table.add("BitCast", {1, 1, "to"}, bit_cast);
  table.add("IsNaN", {1, 1}, [](const Node& node) { return classify(node, is_nan); });
  table.add("IsInf", {1, 1, "detect_negative detect_positive"}, is_infinite);
}

}  // namespace onnx2cpp::ops
