// Sequences and optionals inside a graph. They leave no steps of their own.
#include "rmodel/ops/sequence.hpp"

#include <algorithm>

#include "rmodel/ops/movement.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/positions.hpp"
#include "rmodel/ops/scope.hpp"
#include "rmodel/ops/sizes.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {
namespace {

[[noreturn]] void refuse_length(const std::string& cause) {
  throw Refusal(
      fmt::format("the length of a sequence depends on {}; fix that with --shape, --dim or --const", cause));
}

std::int64_t fixed_length(Expr length) {
  const auto known = length.as_int();
  if (!known) refuse_length(to_string(length));
  if (*known > static_cast<std::int64_t>(limits::nodes))
    fail("a sequence of {} is above the limit of {}", *known, limits::nodes);
  return *known;
}

Tensors sequence_input(const Node& node, std::size_t position) {
  const Value value = with_fixed_length(node.builder(), node.value(position));
  if (const auto* sequence = std::get_if<Tensors>(&value)) return *sequence;
  fail("input {} must be a sequence", position);
}

/// The elements of the first input if it is a Stack, and else undefined.
Tensor stack_input(const Node& node) {
  const Value value = node.value(0);
  return std::holds_alternative<Stack>(value) ? std::get<Stack>(value).elements : Tensor();
}

Tensors sequence_length(const Node& node) {
  const Tensor stack = stack_input(node);
  return {filled(node.builder(), DType::int64, {},
                 stack.defined() ? stack.extent(0) : sequence_input(node, 0).size())};
}

/// The position that an input names among `count` places, or the last place if it is omitted.
std::ptrdiff_t position_input(const Node& node, std::size_t input, const Tensors& sequence,
                              std::size_t count) {
  const auto places = static_cast<std::int64_t>(count);
  const Ints given = node.has_input(input) ? node.ints(input) : Ints{places - 1};
  if (given.size() != 1) fail("the position must have one element");
  const std::int64_t position =
      given[0] < 0 ? given[0] + static_cast<std::int64_t>(sequence.size()) : given[0];
  if (position < 0 || position >= places) fail("the position {} is outside the sequence", given[0]);
  return position;
}

Values construct(const Node& node) {
  require_same_type(node.inputs());
  return {node.inputs()};
}

Values insert(const Node& node) {
  Value value = node.value(0);
  if (auto* growth = std::get_if<Growth>(&value); growth != nullptr && !node.has_input(2)) {
    growth->appended.push_back(node.input(1));
    return {value};
  }
  Tensors sequence = sequence_input(node, 0);
  sequence.insert(sequence.begin() + position_input(node, 2, sequence, sequence.size() + 1), node.input(1));
  require_same_type(sequence);
  return {sequence};
}

Values erase(const Node& node) {
  Tensors sequence = sequence_input(node, 0);
  sequence.erase(sequence.begin() + position_input(node, 1, sequence, sequence.size()));
  return {sequence};
}

Tensors element_at(const Node& node) {
  if (const Tensor stack = stack_input(node); stack.defined()) {
    node.builder().require_equal(node.input(1).size(), 1, "the position must have one element");
    const Tensor position = viewed(node.builder(), node.input(1), {});
    return {taken(node.builder(), stack, 0, position_reader(node.builder(), position, stack.extent(0))({}))};
  }
  const Tensors sequence = sequence_input(node, 0);
  return {*(sequence.begin() + position_input(node, 1, sequence, sequence.size()))};
}

Tensors concat_from_sequence(const Node& node) {
  Builder& builder = node.builder();
  const bool adds_axis = node.int_or("new_axis", 0) != 0;
  const auto given = node.attribute<std::int64_t>("axis");
  const Tensor stack = stack_input(node);
  if (!stack.defined())
    return {(adds_axis ? stacked : concatenated)(builder, sequence_input(node, 0), given)};
  const std::size_t axis = normalize_axis(given, stack.rank() - (adds_axis ? 0 : 1));
  const Tensor moved = with_axis_moved(builder, stack, 0, axis);
  if (adds_axis) return {moved};
  const Shape shape = moved.shape();
  return {viewed(builder, moved, replaced(erased(shape, axis), axis, shape[axis] * shape[axis + 1]))};
}

Values split_to_sequence(const Node& node) {
  Builder& builder = node.builder();
  const Tensor data = node.input(0);
  const Shape shape = data.shape();
  const std::size_t axis = normalize_axis(node.int_or("axis", 0), data.rank());
  if (node.has_input(1) && node.input(1).rank() > 0) {
    require_integer(node.input(1));
    return {split(builder, data, axis, node.sizes(1))};
  }
  if (!node.has_input(1) && node.int_or("keepdims", 1) == 0)
    return {Stack{with_axis_moved(builder, data, axis, 0)}};

  const Expr length = node.has_input(1) ? only_size(node, 1, "the split") : Expr(1);
  builder.require(length > 0, "the split must be positive");
  if (const auto count = exact_quotient(shape[axis], length)) {
    const Tensor parts = viewed(builder, data, inserted(replaced(shape, axis, length), axis, *count));
    return {Stack{with_axis_moved(builder, parts, axis, 0)}};
  }
  const std::int64_t count = fixed_length(ceil_div(shape[axis], min(length, max_dimension)));
  std::vector<Expr> lengths(static_cast<std::size_t>(count), length);
  if (count > 0) lengths.back() = shape[axis] - length * (count - 1);
  return {split(builder, data, axis, lengths)};
}

Values sequence_map(const Node& node) {
  const Graph& body = subgraph(node, "body");
  const std::size_t length = sequence_input(node, 0).size();
  Values operands;
  for (std::size_t position = 0; position < node.input_count(); ++position)
    operands.push_back(with_fixed_length(node.builder(), node.value(position)));
  Values results(body.outputs.size(), Tensors());
  for (std::size_t element = 0; element < length; ++element) {
    Values inputs;
    for (const Value& operand : operands) {
      const auto* sequence = std::get_if<Tensors>(&operand);
      if (sequence != nullptr && sequence->size() != length) fail("the sequences must have one length");
      inputs.push_back(sequence != nullptr ? (*sequence)[element] : operand);
    }
    const Values outputs = lower_subgraph(node, body, inputs, {element});
    for (std::size_t position = 0; position < outputs.size(); ++position) {
      std::get<Tensors>(results[position]).push_back(as_tensor(outputs[position], "an output of the body"));
    }
  }
  return results;
}

bool has_element(const Node& node) {
  return node.has_input(0) && !std::holds_alternative<std::monostate>(node.value(0));
}

}  // namespace

Value with_fixed_length(Builder& builder, const Value& value) {
  if (std::holds_alternative<Growth>(value)) refuse_length("the number of iterations");
  const auto* stack = std::get_if<Stack>(&value);
  if (stack == nullptr) return value;
  const std::int64_t length = fixed_length(stack->elements.extent(0));
  Tensors list;
  for (std::int64_t position = 0; position < length; ++position)
    list.push_back(taken(builder, stack->elements, 0, position));
  return list;
}

void add_sequence_operators(OperatorTable& table) {
  table.add_general("SequenceEmpty", {0, 0, "dtype"}, [](const Node&) -> Values { return {Tensors()}; });
  table.add_general("SequenceConstruct", {1, variadic}, construct);
  table.add_general("SequenceInsert", {2, 3}, insert);
  table.add_general("SequenceErase", {1, 2}, erase);
  table.add("SequenceAt", {2, 2}, element_at);
  table.add("SequenceLength", {1, 1}, sequence_length);
  table.add("ConcatFromSequence", {1, 1, "axis new_axis"}, concat_from_sequence);
  table.add_general("SplitToSequence", {1, 2, "axis keepdims"}, split_to_sequence);
  table.add_general("SequenceMap", {1, variadic, "body"}, sequence_map);

  table.add_general("Optional", {0, 1, "type"},
                    [](const Node& node) -> Values { return {node.has_input(0) ? node.value(0) : Value()}; });
  table.add("OptionalHasElement", {0, 1}, [](const Node& node) -> Tensors {
    return {filled(node.builder(), DType::boolean, {}, has_element(node))};
  });
  table.add_general("OptionalGetElement", {1, 1}, [](const Node& node) -> Values {
    if (!has_element(node)) fail("the optional is empty");
    return {node.value(0)};
  });
}

}  // namespace onnx2cpp::ops
