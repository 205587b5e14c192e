#include "rmodel/ops/loop_appending.hpp"

#include <algorithm>
#include <utility>

#include "rmodel/ops/loop_counting.hpp"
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

LoopState with_appended_scanned(const Values& start, LoopState state) {
  const Values carried = std::exchange(state.carried, {});
  for (std::size_t position = 0; position < start.size(); ++position) {
    const auto* growth = std::get_if<Growth>(&carried[position]);
    if (is_tensor(start[position])) {
      state.carried.push_back(carried[position]);
    } else if (growth != nullptr && growth->origin == &start[position] && growth->appended.size() == 1) {
      state.scanned.push_back(growth->appended.front());
    } else {
      throw Refusal(
          "the loop must append one tensor to each sequence; fix the number of iterations with --shape, "
          "--dim or --const");
    }
  }
  return state;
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
  scanning.body = [&](Expr iteration, const Values& tensors) {
    const Values carried = interleaved(start, tensors, [](const Value& first) { return Growth{&first}; });
    return with_appended_scanned(start, loop.body(iteration, carried));
  };
  LoopState state = roll_loop(node, as_counted_loop(node.builder(), scanning));
  std::size_t next = loop.scan_count;
  state.carried =
      interleaved(start, state.carried, [&](const Value&) { return Stack{state.scanned[next++]}; });
  state.scanned.resize(loop.scan_count);
  return state;
}

}  // namespace onnx2cpp::ops
