// Sequences inside a graph.
#include "rmodel/ops/sequence.hpp"

#include <algorithm>

#include "rmodel/ops/advice.hpp"
#include "rmodel/ops/cumulative.hpp"
#include "rmodel/ops/movement.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/positions.hpp"
#include "rmodel/ops/scope.hpp"
#include "rmodel/ops/sizes.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {
namespace {

std::int64_t fixed_length(Builder& builder, Expr length) {
  const auto known = length.as_int();
  if (!known) {
    throw Refusal(fmt::format("the length of a sequence depends on {}{}", to_string(length),
                              advice_to_fix(builder, length)));
  }
  if (*known > static_cast<std::int64_t>(limits::nodes))
    fail("a sequence of {} is above the limit of {}", *known, limits::nodes);
  return *known;
}

Tensor element_of(Builder& builder, const Stack& stack, Expr position) {
  const Tensor element = taken(builder, stack.elements, 0, position);
  if (!stack.lengths.defined()) return element;
  const Expr length = as_size(builder, stack.lengths({position}), element.shape()[stack.ragged_axis]);
  return narrowed(builder, element, stack.ragged_axis, 0, length);
}

/// The elements of a ragged stack, one after the other along the axis in which they differ.
Tensor without_padding(Builder& builder, const Stack& stack) {
  const Shape padded = stack.elements.shape();
  const std::size_t axis = stack.ragged_axis;
  const Tensor ends = accumulated(builder, stack.lengths, 0, Combine::sum);
  const Expr total =
      builder.measure(masked(padded[0] > 0, ends({padded[0] - 1}), 0), padded[0] * padded[axis + 1]);
  const Tensor empty = filled(builder, stack.elements.type(), replaced(slice(padded, 1), axis, total), 0);
  return builder.scatter(empty, Combine::replace, padded, [&](const Index& index) {
    const Expr length = stack.lengths({index[0]});
    const Expr position = ends({index[0]}) - length + index[axis + 1];
    return Builder::Update{replaced(slice(index, 1), axis, position), stack.elements(index),
                           index[axis + 1] < length && in_range(position, total)};
  });
}

/// The parts of an axis, as many as `lengths` has elements, which only the call knows.
Stack ragged_parts(Builder& builder, const Tensor& data, std::size_t axis, const Tensor& given) {
  const Expr extent = data.shape()[axis];
  const Expr count = given.extent(0);
  const Tensor lengths = builder.map(DType::int64, {count}, [&](const Index& index) {
    return checked(cast(DType::int64, given(index)), extent + 1);
  });
  const Tensor ends = accumulated(builder, lengths, 0, Combine::sum);
  builder.require_equal(builder.measure(masked(count > 0, ends({count - 1}), 0), extent), extent,
                        "the lengths of the parts must add up to the extent");
  const Tensor elements = builder.map(data.type(), join({{count}, data.shape()}), [&](const Index& index) {
    const Expr position = ends({index[0]}) - lengths({index[0]}) + index[axis + 1];
    return masked(in_range(position, extent), data(replaced(slice(index, 1), axis, position)), 0);
  });
  return {elements, lengths, axis};
}

Tensors sequence_input(const Node& node, std::size_t position) {
  const Value value = with_fixed_length(node.builder(), node.value(position));
  if (const auto* sequence = std::get_if<Tensors>(&value)) return *sequence;
  fail("input {} must be a sequence", position);
}

std::optional<Stack> stack_input(const Node& node) {
  const Value value = node.value(0);
  return std::holds_alternative<Stack>(value) ? std::optional(std::get<Stack>(value)) : std::nullopt;
}

Tensors sequence_length(const Node& node) {
  const std::optional<Stack> stack = stack_input(node);
  return {filled(node.builder(), DType::int64, {},
                 stack ? stack->elements.extent(0) : sequence_input(node, 0).size())};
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
  if (sequence.size() >= limits::inserted_tensors)
    fail("the sequence grows beyond the limit of {} tensors", limits::inserted_tensors);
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
  if (const std::optional<Stack> stack = stack_input(node)) {
    node.builder().require_equal(node.input(1).size(), 1, "the position must have one element");
    const Tensor position = viewed(node.builder(), node.input(1), {});
    return {element_of(node.builder(), *stack,
                       position_reader(node.builder(), position, stack->elements.extent(0))({}))};
  }
  const Tensors sequence = sequence_input(node, 0);
  return {*(sequence.begin() + position_input(node, 1, sequence, sequence.size()))};
}

Tensors concat_from_sequence(const Node& node) {
  Builder& builder = node.builder();
  const bool adds_axis = node.int_or("new_axis", 0) != 0;
  const auto given = node.attribute<std::int64_t>("axis");
  const std::optional<Stack> stack = stack_input(node);
  if (!stack) return {(adds_axis ? stacked : concatenated)(builder, sequence_input(node, 0), given)};
  Tensor elements = stack->elements;
  const std::size_t axis = normalize_axis(given, elements.rank() - (adds_axis ? 0 : 1));
  if (stack->lengths.defined()) {
    if (!adds_axis && axis == stack->ragged_axis) return {without_padding(builder, *stack)};
    // Joined in any other way, the elements must have one length after all.
    const auto extreme = [&](Combine combine) {
      const Tensor length = builder.reduce(combine, {}, stack->lengths.shape(),
                                           [&](const Index&, const Index& at) { return stack->lengths(at); });
      return builder.measure(select(elements.extent(0) > 0, length({}), 0),
                             elements.shape()[stack->ragged_axis + 1]);
    };
    const Expr length = builder.require_equal(extreme(Combine::max), extreme(Combine::min),
                                              "the tensors must have one shape");
    elements = narrowed(builder, elements, stack->ragged_axis + 1, 0, length);
  }
  const Tensor moved = with_axis_moved(builder, elements, 0, axis);
  if (adds_axis) return {moved};
  const Shape shape = moved.shape();
  return {viewed(builder, moved, replaced(erased(shape, axis), axis, shape[axis] * shape[axis + 1]))};
}

Stack equal_parts(Builder& builder, const Tensor& data, std::size_t axis, Expr count, Expr length) {
  const Tensor parts = viewed(builder, data, inserted(replaced(data.shape(), axis, length), axis, count));
  return {with_axis_moved(builder, parts, axis, 0)};
}

Values split_to_sequence(const Node& node) {
  Builder& builder = node.builder();
  const Tensor data = node.input(0);
  const Shape shape = data.shape();
  const std::size_t axis = normalize_axis(node.int_or("axis", 0), data.rank());
  if (node.has_input(1) && node.input(1).rank() > 0) {
    const Tensor lengths = node.input(1);
    require_integer(lengths);
    require_rank(lengths, 1, "the split");
    const Expr count = lengths.extent(0);
    if (const Expr length = cast(DType::int64, lengths({index(0, count)})); length.is_size()) {
      builder.require_equal(count * length, shape[axis],
                            "the lengths of the parts must add up to the extent");
      return {equal_parts(builder, data, axis, count, length)};
    }
    if (!builder.elements(lengths)) return {ragged_parts(builder, data, axis, lengths)};
    return {split(builder, data, axis, lengths_from(node, 1, shape[axis]))};
  }
  if (!node.has_input(1) && node.int_or("keepdims", 1) == 0)
    return {Stack{with_axis_moved(builder, data, axis, 0)}};

  if (node.has_input(1)) require_integer(node.input(1));
  const Expr given = node.has_input(1) ? scalar_element(builder, node.input(1), "the split") : Expr(1);
  const Expr length = given.is_size() ? given : builder.measure(min(given, shape[axis] + 1), shape[axis] + 1);
  builder.require(length > 0, "the split must be positive");
  if (const auto count = exact_quotient(shape[axis], length))
    return {equal_parts(builder, data, axis, *count, length)};
  const Expr parts = ceil_div(shape[axis], min(length, max_dimension));
  if (!parts.is_constant()) {
    return {ragged_parts(builder, data, axis,
                         builder.map(DType::int64, {min(parts, shape[axis])}, [&](const Index& index) {
                           return min(length, shape[axis] - index[0] * length);
                         }))};
  }
  const std::int64_t count = fixed_length(builder, parts);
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

}  // namespace

Value with_fixed_length(Builder& builder, const Value& value) {
  if (std::holds_alternative<Growth>(value))
    throw Refusal("a loop of an open length can only append to a sequence");
  const auto* stack = std::get_if<Stack>(&value);
  if (stack == nullptr) return value;
  const std::int64_t length = fixed_length(builder, stack->elements.extent(0));
  Tensors list;
  for (std::int64_t position = 0; position < length; ++position)
    list.push_back(element_of(builder, *stack, position));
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
}

}  // namespace onnx2cpp::ops
