#include "rmodel/ops/node.hpp"

#include <array>
#include <utility>

#include "rmodel/ops/advice.hpp"
#include "rmodel/ops/scope.hpp"

namespace onnx2cpp::ops {

Node::Node(Builder& builder, const ROperator& source, Scope& scope, Values operands)
    : builder_(builder), source_(source), scope_(scope), operands_(std::move(operands)) {}

bool Node::has_input(std::size_t position) const {
  return position < input_count() && !source_.inputs[position].empty();
}

Value Node::value(std::size_t position) const {
  if (!has_input(position)) fail("input {} is missing", position);
  return operands_[position];
}

Tensor Node::input(std::size_t position) const {
  const Value found = value(position);
  if (const auto* tensor = std::get_if<Tensor>(&found)) return *tensor;
  return as_tensor(found, fmt::format("the input '{}'", source_.inputs[position]));
}

Tensor Node::optional_input(std::size_t position) const {
  return has_input(position) ? input(position) : Tensor();
}

Tensors Node::inputs() const {
  Tensors tensors;
  for (std::size_t position = 0; position < input_count(); ++position) tensors.push_back(input(position));
  return tensors;
}

bool Node::has_output(std::size_t position) const {
  return position < output_count() && !source_.outputs[position].empty();
}

Ints Node::ints(std::size_t position) const {
  if (!is_integer(input(position).type()))
    fail("the input '{}' must hold integers", source_.inputs[position]);
  const auto elements = builder_.elements(input(position));
  if (!elements) refuse_unknown(position);
  Ints values;
  for (const Expr element : *elements) {
    const auto value = element.as_int();
    if (!value) refuse_unknown(position);
    values.push_back(*value);
  }
  return values;
}

TensorData Node::data(std::size_t position) const {
  if (auto known = builder_.data(input(position))) return *known;
  refuse_unknown(position);
}

void Node::refuse_unknown(std::size_t position) const {
  throw Refusal(fmt::format("the input '{}' must be known when the code is generated{}",
                            source_.inputs[position], advice_to_fix(builder_, {input(position)})));
}

bool Node::has(const std::string& attribute) const { return source_.attributes.contains(attribute); }

void Node::refuse_type(const std::string& name, const Attribute& wanted) const {
  constexpr std::array<const char*, std::variant_size_v<Attribute>> kinds{
      "an integer",         "a float",          "a string",         "a tensor", "a graph",
      "a list of integers", "a list of floats", "a list of strings"};
  fail("the attribute '{}' has the wrong type: it is {}, but must be {}", name,
       kinds[source_.attributes.at(name).index()], kinds[wanted.index()]);
}

std::int64_t Node::int_or(const std::string& name, std::int64_t fallback) const {
  return has(name) ? attribute<std::int64_t>(name) : fallback;
}

float Node::float_or(const std::string& name, float fallback) const {
  return has(name) ? attribute<float>(name) : fallback;
}

std::string Node::string_or(const std::string& name, const std::string& fallback) const {
  return has(name) ? attribute<std::string>(name) : fallback;
}

Ints Node::ints_or(const std::string& name, const Ints& fallback) const {
  return has(name) ? attribute<Ints>(name) : fallback;
}

}  // namespace onnx2cpp::ops
