#include <algorithm>
#include <unordered_set>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/passes.hpp"

namespace onnx2cpp::codegen {

using namespace ir;  // NOLINT(google-build-using-namespace)

void remove_dead_steps(Program& program) {
  const StepOrder order(program);
  std::unordered_map<const Block*, std::size_t> owners;
  std::vector<std::size_t> pending;
  for (std::size_t position = 0; position < order.size(); ++position) {
    const Step& step = order[position];
    const std::vector<const Buffer*> writes = writes_of(step);
    bool is_needed = step.as<Check>() != nullptr || step.as<Size>() != nullptr ||
                     std::any_of(writes.begin(), writes.end(), is_port);
    for (const Block* inner : blocks_of(step)) {
      owners.emplace(inner, position);
      is_needed |= !inner->checks.empty();
    }
    if (is_needed) pending.push_back(position);
  }

  std::unordered_set<const Step*> live;
  std::unordered_set<const Buffer*> needed;
  while (!pending.empty()) {
    const std::size_t position = pending.back();
    pending.pop_back();
    if (!live.insert(&order[position]).second) continue;
    if (const auto owner = owners.find(order.block_of(position)); owner != owners.end())
      pending.push_back(owner->second);
    for (const Buffer* buffer : reads_of(order[position])) {
      const StepOrder::Positions& writers = order.writers_of(buffer);
      if (needed.insert(buffer).second) pending.insert(pending.end(), writers.begin(), writers.end());
    }
  }

  for_each_block(program.body, [&](Block& block) {
    std::vector<Step> kept;
    for (Step& step : block.steps) {
      if (live.contains(&step)) kept.push_back(std::move(step));
    }
    block.steps = std::move(kept);
  });
}

}  // namespace onnx2cpp::codegen
