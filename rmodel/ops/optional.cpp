#include "rmodel/ops/branch.hpp"
#include "rmodel/ops/movement.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {
namespace {

Expr has_element(const Node& node) {
  if (!node.has_input(0)) return false;
  const Value value = node.value(0);
  const auto* maybe = std::get_if<Maybe>(&value);
  return maybe != nullptr ? maybe->is_present({}) : Expr(!std::holds_alternative<std::monostate>(value));
}

Values get_element(const Node& node) {
  const Expr present = has_element(node);
  if (decided(node.scope().lowering(), present) != true)
    require_at_run_time(node.builder(), present,
                        fmt::format("the optional '{}' is empty", node.source().inputs[0]));
  const Value value = node.value(0);
  const auto* maybe = std::get_if<Maybe>(&value);
  return {maybe != nullptr ? maybe->element : value};
}

}  // namespace

void add_optional_operators(OperatorTable& table) {
  table.add_general("Optional", {0, 1, "type"},
                    [](const Node& node) -> Values { return {node.has_input(0) ? node.value(0) : Value()}; });
  table.add("OptionalHasElement", {0, 1}, [](const Node& node) -> Tensors {
    return {filled(node.builder(), DType::boolean, {}, has_element(node))};
  });
  table.add_general("OptionalGetElement", {1, 1}, get_element);
}

}  // namespace onnx2cpp::ops
