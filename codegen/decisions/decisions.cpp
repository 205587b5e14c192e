#include "codegen/decisions/decisions.hpp"

#include <algorithm>

namespace onnx2cpp::codegen {

Chooser Chooser::on(const char* device) const {
  Chooser chooser = *this;
  chooser.scope_.device = device;
  return chooser;
}

void Chooser::number_steps(const ir::Program& program) {
  if (offers_ == nullptr) return;
  ir::for_each_step(program.body, [&](const ir::Step& step) {
    const std::string node = step.nodes.empty() ? "" : step.nodes.back();
    const std::string kind = step.as<ir::MatMul>() != nullptr ? "product" : "value";
    for (const ir::Buffer* result : ir::writes_of(step)) {
      // An output is first written by a copy that belongs to no node.
      auto& [owner, name] = steps_[result];
      if (!name.empty() && (!owner.empty() || node.empty())) continue;
      owner = node;
      name = kind + " " + std::to_string(step_counts_[{node, kind}]++);
    }
  });
}

std::int64_t Chooser::choose(const ir::Buffer* result, Knob knob, std::int64_t usual,
                             std::vector<std::int64_t> others, int piece) const {
  const auto step = steps_.find(result);
  if (step == steps_.end()) return usual;
  others.push_back(usual);
  std::ranges::sort(others);
  others.erase(std::unique(others.begin(), others.end()), others.end());
  if (others.size() == 1) return usual;
  const Question question{scope_.device, scope_.entry, step->second.first, step->second.second, knob, piece};
  const auto wanted = wanted_->find(question);
  const bool applies = wanted != wanted_->end() && std::ranges::binary_search(others, wanted->second);
  const std::int64_t value = applies ? wanted->second : usual;
  offers_->insert_or_assign(question, Offer{value, usual, std::move(others), result});
  return value;
}

const ir::Buffer* subject_of(const ir::Kernel& kernel) {
  for (const ir::Step& stage : kernel.stages) {
    if (const auto* product = stage.as<ir::MatMul>()) return product->output;
  }
  return ir::writes_of(kernel.stages.front()).front();
}

std::vector<std::int64_t> doublings(std::int64_t first, std::int64_t last) {
  std::vector<std::int64_t> values;
  for (; first <= last; first *= 2) values.push_back(first);
  return values;
}

}  // namespace onnx2cpp::codegen
