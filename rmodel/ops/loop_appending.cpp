#include "rmodel/ops/loop_appending.hpp"

#include <algorithm>
#include <utility>

#include "rmodel/ops/loop_counting.hpp"
#include "rmodel/ops/movement.hpp"
#include "rmodel/ops/scope.hpp"

namespace onnx2cpp::ops {
namespace {

bool is_tensor(const Value& value) { return std::holds_alternative<Tensor>(value); }

/// Puts the carried tensors back among the sequences, each of which `sequence` makes from its first value.
Values interleaved(const Values& start, const Values& tensors,
                   const std::function<Value(const Value&)>& sequence) {
  Values values;
  auto next = tensors.begin();
  for (const Value& first : start) values.push_back(is_tensor(first) ? *next++ : sequence(first));
  return values;
}

/// What a loop appends to one sequence, as a scan output. If its length along an axis differs between
/// iterations, it is padded to the longest, and that length is scanned too.
struct Appended {
  Tensor padded;
  Tensor length;
  std::size_t ragged_axis = 0;
};

Appended padded_for_stacking(Builder& builder, const Tensor& tensor, Expr iteration) {
  const Shape shape = tensor.shape();
  const auto varying =
      std::ranges::find_if(shape, [&](Expr extent) { return varies_with(extent, iteration); });
  const std::optional<Expr> longest = varying == shape.end() ? std::nullopt : upper_bound(*varying);
  if (!longest) return {tensor};
  const auto axis = static_cast<std::size_t>(varying - shape.begin());
  const Tensor padded = builder.map(tensor.type(), replaced(shape, axis, *longest), [&](const Index& index) {
    return masked(index[axis] < *varying, tensor(index), 0);
  });
  return {padded, filled(builder, DType::int64, {}, *varying), axis};
}

/// Leaves the tensors in `state.carried`, and gives what was appended to each sequence.
Tensors take_appended(const Node& node, const LoopSpecification& loop, LoopState& state) {
  const Values& start = loop.start.carried;
  const Values carried = std::exchange(state.carried, {});
  Tensors appended;
  for (std::size_t position = 0; position < start.size(); ++position) {
    const auto* growth = std::get_if<Growth>(&carried[position]);
    if (is_tensor(start[position])) {
      state.carried.push_back(carried[position]);
    } else if (growth != nullptr && growth->origin == &start[position] && growth->appended.size() == 1) {
      appended.push_back(growth->appended.front());
    } else {
      refuse_varying(node, loop, "the loop does more than append one tensor to each sequence");
    }
  }
  return appended;
}

}  // namespace

bool starts_empty_sequences(const LoopSpecification& loop) {
  const Values& start = loop.start.carried;
  return !std::all_of(start.begin(), start.end(), is_tensor) &&
         std::all_of(start.begin(), start.end(), [](const Value& value) {
           const auto* list = std::get_if<Tensors>(&value);
           return is_tensor(value) || (list != nullptr && list->empty());
         });
}

LoopState roll_appending_loop(const Node& node, const LoopSpecification& loop) {
  const Values& start = loop.start.carried;
  LoopSpecification scanning = loop;
  scanning.scan_count +=
      std::erase_if(scanning.start.carried, [](const Value& value) { return !is_tensor(value); });
  std::vector<Appended> appended;
  scanning.body = [&](Expr iteration, const Values& tensors) {
    const Values carried = interleaved(start, tensors, [](const Value& first) { return Growth{&first}; });
    LoopState state = loop.body(iteration, carried);
    appended.clear();
    for (const Tensor& tensor : take_appended(node, loop, state)) {
      appended.push_back(padded_for_stacking(node.builder(), tensor, iteration));
      state.scanned.push_back(appended.back().padded);
      if (appended.back().length.defined()) state.scanned.push_back(appended.back().length);
    }
    return state;
  };
  LoopState state = roll_loop(node, as_counted_loop(node.builder(), scanning));
  std::size_t next = loop.scan_count;
  auto sequence = appended.begin();
  state.carried = interleaved(start, state.carried, [&](const Value&) {
    Stack stack{.elements = state.scanned[next++], .ragged_axis = sequence->ragged_axis};
    if (sequence++->length.defined()) stack.lengths = state.scanned[next++];
    return stack;
  });
  state.scanned.resize(loop.scan_count);
  return state;
}

}  // namespace onnx2cpp::ops
