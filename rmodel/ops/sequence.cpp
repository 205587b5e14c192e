// Sequences and optionals inside a graph. Their lengths are known now, so they leave no steps of their own.
#include <algorithm>

#include "rmodel/ops/movement.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/scope.hpp"
#include "rmodel/ops/sizes.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {
namespace {

Tensors sequence_input(const Node& node, std::size_t position) {
  const Value value = node.value(position);
  if (const auto* sequence = std::get_if<Tensors>(&value)) return *sequence;
  fail("input {} must be a sequence", position);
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
  const Tensors sequence = sequence_input(node, 0);
  return {*(sequence.begin() + position_input(node, 1, sequence, sequence.size()))};
}

Tensors concat_from_sequence(const Node& node) {
  const auto join_parts = node.int_or("new_axis", 0) != 0 ? stacked : concatenated;
  return {join_parts(node.builder(), sequence_input(node, 0), node.attribute<std::int64_t>("axis"))};
}

/// Parts of one length, and a last that may be shorter.
std::vector<Expr> even_lengths(Expr extent, Expr length) {
  const auto count = exact_quotient(extent, length).value_or(ceil_div(extent, length)).as_int();
  if (!count) {
    throw Refusal(fmt::format("the length of the sequence depends on {}; fix that with --shape or --dim",
                              to_string(extent)));
  }
  if (*count > static_cast<std::int64_t>(limits::nodes))
    fail("a sequence of {} is above the limit of {}", *count, limits::nodes);
  std::vector<Expr> lengths(static_cast<std::size_t>(*count), length);
  if (*count > 0) lengths.back() = extent - length * (*count - 1);
  return lengths;
}

Values split_to_sequence(const Node& node) {
  Builder& builder = node.builder();
  const Tensor data = node.input(0);
  const std::size_t axis = normalize_axis(node.int_or("axis", 0), data.rank());
  if (node.has_input(1) && node.input(1).rank() > 0) {
    require_integer(node.input(1));
    return {split(builder, data, axis, node.sizes(1))};
  }
  const Expr length = node.has_input(1) ? only_size(node, 1, "the split") : Expr(1);
  builder.require(length > 0, "the split must be positive");
  Tensors parts = split(builder, data, axis, even_lengths(data.shape()[axis], length));
  if (!node.has_input(1) && node.int_or("keepdims", 1) == 0) {
    for (Tensor& part : parts) part = taken(builder, part, axis, 0);
  }
  return {parts};
}

Values sequence_map(const Node& node) {
  const Graph& body = subgraph(node, "body");
  const std::size_t length = sequence_input(node, 0).size();
  Values operands;
  for (std::size_t position = 0; position < node.input_count(); ++position)
    operands.push_back(node.value(position));
  Values results(body.outputs.size(), Tensors());
  for (std::size_t element = 0; element < length; ++element) {
    Values inputs;
    for (const Value& operand : operands) {
      const auto* sequence = std::get_if<Tensors>(&operand);
      if (sequence != nullptr && sequence->size() != length) fail("the sequences must have one length");
      inputs.push_back(sequence != nullptr ? (*sequence)[element] : operand);
    }
    const Values outputs = lower_subgraph(node, body, inputs);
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

void add_sequence_operators(OperatorTable& table) {
  table.add_general("SequenceEmpty", {0, 0}, [](const Node&) -> Values { return {Tensors()}; });
  table.add_general("SequenceConstruct", {1, variadic}, construct);
  table.add_general("SequenceInsert", {2, 3}, insert);
  table.add_general("SequenceErase", {1, 2}, erase);
  table.add("SequenceAt", {2, 2}, element_at);
  table.add("SequenceLength", {1, 1}, [](const Node& node) -> Tensors {
    return {filled(node.builder(), DType::int64, {}, sequence_input(node, 0).size())};
  });
  table.add("ConcatFromSequence", {1, 1}, concat_from_sequence);
  table.add_general("SplitToSequence", {1, 2}, split_to_sequence);
  table.add_general("SequenceMap", {1, variadic}, sequence_map);

  table.add_general("Optional", {0, 1},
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
