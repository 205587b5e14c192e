// A small recurrent cell waits on its own results most of the time. Two that don't depend on each other, such
// as the directions of a layer, fill each other's gaps when they share a loop.

#include "codegen/passes/analysis.hpp"
#include "codegen/schedule/cpu/order.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

double weights_in(const Loop& loop) {
  double count = 0;
  for (const Step& step : loop.body.steps) {
    if (const auto* product = step.as<MatMul>()) count += typical(product->depth) * typical(product->columns);
  }
  return count;
}

// The weights of a merged loop should stay in the first-level cache, beside some data.
bool are_partners(const Loop& first, const Step& later, const Scheduling& scheduling) {
  if (!is_plain_loop(later)) return false;
  const Loop& second = *later.as<Loop>();
  const bool fits =
      sizeof(float) * (weights_in(first) + weights_in(second)) <=
      tuned::cache_share_of_weights * static_cast<double>(scheduling.target.cpu.first_level_bytes);
  return first.trips == second.trips &&
         first.body.steps.size() + second.body.steps.size() <= tuned::longest_merged_body &&
         (second.body.steps.empty() ||
          scheduling.chooser.decide(output_of(second.body.steps.front()), Knob::merges, fits));
}

void append_body(Step& first, Step second) {
  Loop& loop = *first.as<Loop>();
  const Substitution counters{{second.as<Loop>()->counter, loop.counter}};
  for (Step& step : second.as<Loop>()->body.steps) {
    transform_expressions(step, [&](Expr value) { return substitute(value, counters); });
    loop.body.steps.push_back(std::move(step));
  }
  first.nodes.insert(first.nodes.end(), second.nodes.begin(), second.nodes.end());
}

bool merge_with_next(std::vector<Step>& steps, std::size_t position, const Scheduling& scheduling) {
  const std::optional<std::size_t> moved = bring_together(steps, position, 1, [&](const Step& later) {
    return are_partners(*steps[position].as<Loop>(), later, scheduling);
  });
  if (!moved) return false;
  append_body(steps[*moved], std::move(steps[*moved + 1]));
  steps.erase(steps.begin() + static_cast<std::ptrdiff_t>(*moved) + 1);
  return true;
}

}  // namespace

void merge_loops(Program& program, const Scheduling& scheduling) {
  for_each_block(program.body, [&](Block& block) {
    for (std::size_t position = 0; position < block.steps.size();) {
      if (!is_plain_loop(block.steps[position]) || !merge_with_next(block.steps, position, scheduling))
        ++position;
    }
  });
}

}  // namespace onnx2cpp::codegen::cpu
