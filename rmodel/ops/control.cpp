// If, Loop and Scan.
#include <algorithm>
#include <utility>

#include "rmodel/ops/branch.hpp"
#include "rmodel/ops/loop_appending.hpp"
#include "rmodel/ops/loop_counting.hpp"
#include "rmodel/ops/movement.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/ranks.hpp"
#include "rmodel/ops/sizes.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {
namespace {

Expr condition_of(Builder& builder, const Value& value) {
  const Tensor condition = as_tensor(value, "the condition");
  require_boolean(condition);
  return scalar_element(builder, condition, "the condition");
}

Values branch(const Node& node) {
  const Expr condition = node.builder().resolve(condition_of(node.builder(), node.value(0)));
  const auto path = [&](bool holds) {
    return lower_subgraph(node, subgraph(node, holds ? "then_branch" : "else_branch"), {});
  };
  try {
    return lower_branches(node.scope().lowering(), condition, path);
  } catch (const Fork& fork) {
    // PyTorch squeezes an axis in a branch for the one size at which it can.
    const bool is_then = condition.op() == Op::equal;
    const Expr special = is_then ? condition : !condition;
    if (fork.condition != condition || !special.is_size() || special.op() != Op::equal) throw;
    const auto results =
        lower_as_one_path(node.builder(), special, [&](bool holds) { return path(holds == is_then); });
    if (!results) throw;
    return *results;
  }
}

/// Sorts a body's outputs, from `first` on, into those that are carried and those that are scanned.
LoopState state_from(const Values& outputs, std::size_t first, std::size_t carried_count) {
  LoopState state;
  for (std::size_t position = first; position < outputs.size(); ++position) {
    if (state.carried.size() < carried_count) {
      state.carried.push_back(outputs[position]);
    } else {
      state.scanned.push_back(as_tensor(outputs[position], "a scan output"));
    }
  }
  return state;
}

void require_body(const Graph& body, std::size_t inputs, std::size_t least_outputs) {
  if (body.inputs.size() != inputs || body.outputs.size() < least_outputs) {
    fail("the body must have {} inputs and at least {} outputs, but has {} and {}", inputs, least_outputs,
         body.inputs.size(), body.outputs.size());
  }
}

/// The iteration number or the condition, which a body may declare as a vector of one element.
Tensor control_input(Builder& builder, const ValueInfo& declared, DType type, Expr value) {
  return filled(builder, type, Shape(declared.shape && declared.shape->size() == 1 ? 1 : 0, 1), value);
}

/// Whether a body gives an input back as it is, as converters do with weights and limits.
bool passes_through(const Graph& body, std::size_t input, std::size_t output, const NodeOrder& node_order) {
  const std::string* name = &body.outputs[output].name;
  const std::vector<const ROperator*>& order = node_order.order(body);
  for (auto source = order.rbegin(); source != order.rend(); ++source) {
    // The node is checked only when it is lowered.
    const bool is_identity = qualified_type(**source) == "Identity" && (*source)->inputs.size() == 1;
    if (is_identity && (*source)->outputs.front() == *name) name = &(*source)->inputs.front();
  }
  return *name == body.inputs[input].name;
}

/// All of a Loop's values, from those that it carries and its own inputs.
Values with_invariants(const Node& node, const std::vector<bool>& is_carried, const Values& carried) {
  Values values;
  auto next = carried.begin();
  for (const bool changes : is_carried) values.push_back(changes ? *next++ : node.value(values.size() + 2));
  return values;
}

LoopState lower_in_best_form(const Node& node, const LoopSpecification& loop) {
  if (starts_empty_sequences(loop)) {
    try {
      return roll_appending_loop(node, loop);
    } catch (const Refusal&) {
      if (!loop.trips.is_constant()) throw;
    }
  }
  return lower_loop(node, as_counted_loop(node.builder(), loop));
}

Values loop(const Node& node) {
  Builder& builder = node.builder();
  const Graph& body = subgraph(node, "body");
  LoopSpecification specification{.trips = INT64_MAX,
                                  .controls = {node.optional_input(0), node.optional_input(1)}};
  if (node.has_input(0)) {
    require_integer(node.input(0));
    specification.trips = scalar_element(builder, node.input(0), "the trip count");
  }
  if (node.has_input(1)) specification.start.resume = condition_of(builder, node.value(1));
  const std::size_t value_count = std::max<std::size_t>(node.input_count(), 2) - 2;
  require_body(body, value_count + 2, value_count + 1);
  specification.scan_count = body.outputs.size() - 1 - value_count;

  // Values that never change aren't carried, so that the body knows what it can of them.
  std::vector<bool> is_carried;
  for (std::size_t position = 0; position < value_count; ++position) {
    is_carried.push_back(
        !passes_through(body, position + 2, position + 1, node.scope().lowering().node_order));
    if (is_carried.back()) specification.start.carried.push_back(node.value(position + 2));
  }
  specification.body = [&](Expr iteration, const Values& carried) {
    Values inputs = with_invariants(node, is_carried, carried);
    inputs.insert(inputs.begin(), {control_input(builder, body.inputs[0], DType::int64, iteration),
                                   control_input(builder, body.inputs[1], DType::boolean, true)});
    const Values outputs = lower_subgraph(node, body, inputs, {iteration});
    LoopState state = state_from(outputs, 1, value_count);
    const Values values = std::exchange(state.carried, {});
    for (std::size_t position = 0; position < value_count; ++position) {
      if (is_carried[position]) state.carried.push_back(values[position]);
    }
    state.resume = condition_of(builder, outputs[0]);
    return state;
  };
  const LoopState result = lower_in_best_form(node, specification);
  Values outputs = with_invariants(node, is_carried, result.carried);
  outputs.insert(outputs.end(), result.scanned.begin(), result.scanned.end());
  return outputs;
}

/// An attribute with one entry per scanned input or output, all 0 by default.
Ints per_scan(const Node& node, const std::string& name, std::size_t count) {
  Ints entries = node.ints_or(name, Ints(count, 0));
  if (entries.size() != count) fail("the attribute '{}' must have {} entries", name, count);
  return entries;
}

using ScanStep = std::function<LoopState(Expr iteration, const Values& carried, const Tensors& slices)>;

/// Runs the body along the first axis of each sequence.
LoopState scan_sequences(const Node& node, const Values& initial, const Tensors& sequences,
                         const ScanStep& step, std::size_t scan_count) {
  Builder& builder = node.builder();
  Expr length = sequences.front().extent(0);
  for (const Tensor& sequence : sequences) {
    length = builder.require_equal(length, sequence.extent(0), "the scanned inputs must have one length");
  }
  const auto body = [&](Expr iteration, const Values& carried) {
    Tensors slices;
    for (const Tensor& sequence : sequences) slices.push_back(taken(builder, sequence, 0, iteration));
    return step(iteration, carried, slices);
  };
  return lower_loop(node, {.trips = length, .start = {initial}, .scan_count = scan_count, .body = body});
}

/// Scan from opset 9 on, which is also what opset 8 does to each entry of its batch.
Tensors scan_operands(const Node& node, const Tensors& operands, Expr batch_entry = 0) {
  Builder& builder = node.builder();
  const Graph& body = subgraph(node, "body");
  const auto input_count = static_cast<std::size_t>(positive_attribute(node, "num_scan_inputs", 0));
  if (input_count > operands.size()) fail("'num_scan_inputs' exceeds the number of inputs");
  const std::size_t state_count = operands.size() - input_count;
  require_body(body, operands.size(), state_count);
  const std::size_t output_count = body.outputs.size() - state_count;

  const Ints input_axes = per_scan(node, "scan_input_axes", input_count);
  const Ints input_directions =
      per_scan(node, node.opset() < 9 ? "directions" : "scan_input_directions", input_count);
  Tensors sequences;
  for (std::size_t position = 0; position < input_count; ++position) {
    const Tensor& input = operands[state_count + position];
    const Tensor forward =
        with_axis_moved(builder, input, normalize_axis(input_axes[position], input.rank()), 0);
    sequences.push_back(input_directions[position] != 0 ? reversed(builder, forward, 0) : forward);
  }
  const auto step = [&](Expr iteration, Values inputs, const Tensors& slices) {
    inputs.insert(inputs.end(), slices.begin(), slices.end());
    return state_from(lower_subgraph(node, body, inputs, {batch_entry, iteration}), 0, state_count);
  };
  const Values initial(operands.begin(), operands.begin() + static_cast<std::ptrdiff_t>(state_count));
  const LoopState state = scan_sequences(node, initial, sequences, step, output_count);

  const Ints output_axes = per_scan(node, "scan_output_axes", output_count);
  const Ints output_directions = per_scan(node, "scan_output_directions", output_count);
  Tensors outputs;
  for (const Value& value : state.carried) outputs.push_back(as_tensor(value, "a state"));
  for (std::size_t position = 0; position < state.scanned.size(); ++position) {
    const Tensor& stack = state.scanned[position];
    const Tensor ordered = output_directions[position] != 0 ? reversed(builder, stack, 0) : stack;
    outputs.push_back(
        with_axis_moved(builder, ordered, 0, normalize_axis(output_axes[position], stack.rank())));
  }
  return outputs;
}

Tensors scan(const Node& node) {
  if (node.opset() >= 9) return scan_operands(node, node.inputs());
  if (node.has_input(0)) fail("'sequence_lens' isn't supported; export the model with opset 9 or later");
  if (node.input_count() < 2) fail("there is nothing to scan");
  Tensors batches;
  for (std::size_t position = 1; position < node.input_count(); ++position)
    batches.push_back(node.input(position));
  const auto step = [&](Expr position, const Values&, const Tensors& entry) {
    return LoopState{{}, scan_operands(node, entry, position)};
  };
  return scan_sequences(node, {}, batches, step, subgraph(node, "body").outputs.size()).scanned;
}

}  // namespace

void add_control_operators(OperatorTable& table) {
  table.add_general("If", {1, 1, "else_branch then_branch"}, branch);
  table.add_general("Loop", {0, variadic, "body"}, loop);
  table.add("Scan",
            {1, variadic,
             "body directions num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
             "scan_output_directions"},
            scan);
}

}  // namespace onnx2cpp::ops
