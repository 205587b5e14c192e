#include "cli/kernel_plan.hpp"

#include <algorithm>
#include <set>

#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"
#include "rmodel/support/overloaded.hpp"

namespace onnx2cpp::cli {
namespace {

using ir::Expr;

/// Arithmetic on floats. A function such as exp counts as one.
std::int64_t operations_in(Expr value) {
  const std::vector<Expr> nodes = ir::post_order({value});
  return std::count_if(nodes.begin(), nodes.end(),
                       [](Expr node) { return node.op() >= ir::Op::add && is_float(node.type()); });
}

Expr flops_of(const ir::Step& stage) {
  const auto joined = [](Expr value) { return operations_in(value) + (is_float(value.type()) ? 1 : 0); };
  return std::visit(
      Overloaded{[](const ir::Map& map) { return ir::product(map.shape) * operations_in(map.value); },
                 [&](const ir::Reduce& reduce) {
                   return ir::product(reduce.shape) * ir::product(reduce.reduced) * joined(reduce.value);
                 },
                 [&](const ir::Scatter& scatter) {
                   return ir::product(scatter.shape) * (scatter.combine == ir::Combine::replace
                                                            ? operations_in(scatter.value)
                                                            : joined(scatter.value));
                 },
                 [](const ir::MatMul& product) { return product.rows * product.depth * product.columns * 2; },
                 [](const auto&) { return Expr(0); }},
      stage.action);
}

class Summarizer {
 public:
  Summarizer(const ir::Program& program, const std::vector<std::optional<std::int64_t>>& sizes) {
    for (std::size_t position = 0; position < std::min(sizes.size(), program.free_dims.size()); ++position) {
      if (const auto& size = sizes[position]) known_[program.free_dims[position].dim] = *size;
    }
    for (const ir::DerivedDim& derived : program.derived_dims) {
      const Expr value = ir::substitute(derived.value, known_);
      known_[derived.dim] = value;
    }
  }

  Amount amount(Expr size) const {
    const Expr value = ir::substitute(size, known_);
    return {value.as_int(), ir::to_string(value)};
  }

  /// The depth of blocks is within the limit on subgraphs.
  void add_kernels(const ir::Block& block, const std::string& place,
                   std::vector<KernelSummary>& kernels) const {
    for (const ir::Step& step : block.steps) {
      if (const auto* kernel = step.as<ir::Kernel>()) kernels.push_back(summary(step, *kernel, place));
      const std::string inner = place.empty() ? "" : place + "/";
      if (const auto* loop = step.as<ir::Loop>()) add_kernels(loop->body, inner + "loop", kernels);
      if (const auto* branch = step.as<ir::If>()) {
        add_kernels(branch->then_block, inner + "then", kernels);
        add_kernels(branch->else_block, inner + "else", kernels);
      }
    }
  }

 private:
  KernelSummary summary(const ir::Step& step, const ir::Kernel& kernel, const std::string& place) const {
    KernelSummary result{.place = place,
                         .refusal = kernel.refusal,
                         .reads = ir::reads_of(step),
                         .writes = ir::writes_of(step)};
    std::set<std::string> seen{""};
    const auto add_nodes = [&](const ir::Step& owner) {
      for (const std::string& node : owner.nodes) {
        if (seen.insert(node).second) result.nodes.push_back(node);
      }
    };
    add_nodes(step);
    Expr flops = 0;
    for (const ir::Step& stage : kernel.stages) {
      add_nodes(stage);
      flops = flops + flops_of(stage);
    }
    Expr bytes = 0;
    const std::set<const ir::Buffer*> locals(kernel.locals.begin(), kernel.locals.end());
    for (auto* buffers : {&result.reads, &result.writes}) {
      std::erase_if(*buffers, [&](const ir::Buffer* buffer) { return locals.contains(buffer); });
      for (const ir::Buffer* buffer : *buffers) bytes = bytes + codegen::byte_bound(*buffer);
    }
    result.flops = amount(flops);
    result.bytes = amount(bytes);
    return result;
  }

  ir::Substitution known_;
};

KernelPlan plan_of(const char* device, const char* entry, const codegen::Schedule& schedule,
                   const std::vector<std::optional<std::int64_t>>& sizes) {
  const Summarizer summarizer(schedule.program, sizes);
  KernelPlan plan{device, entry};
  summarizer.add_kernels(schedule.program.body, "", plan.kernels);
  Expr arena = 0;
  for (const Expr slot : schedule.memory.slot_bytes) arena = arena + slot;
  std::vector<Expr> elastic(schedule.memory.elastic_bytes.size(), 0);
  ir::for_each_step(schedule.program.body, [&](const ir::Step& step) {
    for (const ir::Buffer* buffer : ir::writes_of(step)) {
      const auto slot = schedule.memory.elastic_slot_of.find(buffer);
      if (slot == schedule.memory.elastic_slot_of.end()) continue;
      elastic[slot->second] =
          ir::max(elastic[slot->second], ir::product(buffer->shape) * byte_size(buffer->type));
    }
  });
  for (const Expr slot : elastic) arena = arena + slot;
  plan.arena_bytes = summarizer.amount(arena);
  return plan;
}

}  // namespace

std::vector<KernelPlan> kernel_plans(const codegen::Compilation& compilation,
                                     const std::vector<std::optional<std::int64_t>>& sizes) {
  std::vector<KernelPlan> plans;
  for (const auto& [name, device] :
       {std::pair{"cpu", codegen::Device::cpu}, {"cuda", codegen::Device::cuda}}) {
    if (!compilation.has(device)) continue;
    for (const codegen::EntryPoint& entry : compilation.entries)
      plans.push_back(plan_of(name, entry.name.c_str(), entry.schedules.at(device), sizes));
  }
  return plans;
}

}  // namespace onnx2cpp::cli
