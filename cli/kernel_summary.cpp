#include "cli/kernel_summary.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "cli/terminal.hpp"
#include "codegen/text/text.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"
#include "rmodel/support/overloaded.hpp"

namespace onnx2cpp::cli {
namespace {

using ir::Expr;

/// Arithmetic on floats. A function such as exp counts as one, and a multiply-add as two.
std::int64_t operations_in(Expr value) {
  std::int64_t count = 0;
  for (const Expr node : ir::post_order({value})) {
    if (node.op() >= ir::Op::fma && is_float(node.type())) count += node.op() == ir::Op::fma ? 2 : 1;
  }
  return count;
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

std::string method_of(const codegen::cpu::CpuKernel& kernel) {
  if (kernel.loops.empty()) return kernel.is_for_library ? "CBLAS" : "one call";
  const codegen::cpu::TileLoop& loop = kernel.loops.front();
  if (kernel.pairing) return fmt::format("Winograd's method, tiles of {} patches", loop.tile_rows);
  if (loop.body.actions.empty()) return "a routine";
  if (loop.tile.first.is(0) && loop.body.scratch.empty()) return "one tile";
  return fmt::format("tiles of {} rows{}", loop.tile_rows,
                     loop.body.padded_rows.defined() ? ", in the lanes" : "");
}

std::string team_text(const codegen::cuda::GpuKernel& plan) {
  const auto& team = plan.smallest().team;
  if (!team) return "";
  return fmt::format(", {}with the weights in {}", plan.team ? "" : "for few rows ",
                     counted(static_cast<std::size_t>(team->blocks), "block"));
}

std::string method_of(const codegen::cuda::GpuLaunch& launch) {
  using codegen::cuda::Form;
  std::vector<std::string> strands;
  for (const auto& [steps, plan, region_plans, blocks] : launch.strands) {
    strands.push_back(
        !plan        ? fmt::format("{} in {}", counted(region_plans.size(), "step"),
                            blocks->high <= 1 ? "one block" : "one grid")
        : plan->band ? fmt::format("bands of rows, with {} more for the halos", plan->band->shape.halo_rows)
        : plan->form == Form::tiles
            ? fmt::format("tiles of {}{}{}", counted(static_cast<std::size_t>(plan->tile_rows), "row"),
                          plan->recurrence ? ", through a loop" : "", team_text(*plan))
        : plan->form == Form::attention ? "an attention"
        : plan->form == Form::rows      ? "a row for each thread"
        : plan->form == Form::gemm      ? "the general product"
                                        : "over the grid");
  }
  return fmt::format("{}; {} threads", codegen::join(strands, " beside "), launch.threads);
}

std::string residence_of(const codegen::Schedule& schedule) {
  if (!schedule.obstacle_to_residence.empty()) return "no, since " + schedule.obstacle_to_residence;
  return schedule.row_entry ? "its kernel stays on the GPU" : "its graph waits on the GPU for each call";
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
  void add_kernels(const ir::Block& block, const codegen::Schedule& schedule, const std::string& place,
                   std::vector<KernelSummary>& kernels) const {
    const codegen::cpu::Sweep* sweep = nullptr;
    for (const ir::Step& step : block.steps) {
      if (schedule.sweeps.contains(&step)) sweep = &schedule.sweeps.at(&step);
      if (step.as<ir::Kernel>() != nullptr)
        kernels.push_back(summary({&step}, place, method_of(schedule.cpu_kernels.at(&step))));
      if (sweep != nullptr) {
        kernels.back().method += fmt::format(", depth first in bands of {}", sweep->band_rows);
        kernels.back().is_swept = true;
        if (sweep->members.back().step == &step) sweep = nullptr;
      }
      const std::vector<const ir::Block*> inner = ir::blocks_of(step);
      for (std::size_t next = 0; next < inner.size(); ++next)
        add_kernels(*inner[next], schedule, inside(place, step, next), kernels);
    }
  }

  void add_launches(const std::vector<codegen::cuda::GpuLaunch>& launches, const std::string& place,
                    std::vector<KernelSummary>& kernels) const {
    for (const codegen::cuda::GpuLaunch& launch : launches) {
      const std::vector<const ir::Step*> steps = launch.steps();
      if (!launch.is_for_host) kernels.push_back(summary(steps, place, method_of(launch)));
      if (launch.is_fork) {
        kernels.push_back(summary({}, place, "calls off one side of the branch"));
        kernels.back().nodes = steps[0]->nodes;
      }
      for (std::size_t next = 0; next < launch.inner.size(); ++next)
        add_launches(launch.inner[next], inside(place, *steps.front(), next), kernels);
    }
  }

 private:
  struct Tally {
    KernelSummary summary;
    std::set<std::string> nodes{""};
    std::set<const ir::Buffer*> buffers{};
    Expr flops = 0;
    Expr bytes = 0;
  };

  static std::string inside(const std::string& place, const ir::Step& step, std::size_t block) {
    return (place.empty() ? "" : place + "/") + (step.as<ir::Loop>() != nullptr ? "loop"
                                                 : block == 0                   ? "then"
                                                                                : "else");
  }

  static void add(const ir::Step& step, Expr times, Tally& tally) {
    const auto* loop = step.as<ir::Loop>();
    for (const ir::Block* block : ir::blocks_of(step)) {
      for (const ir::Step& inner : block->steps)
        add(inner, loop != nullptr ? times * loop->trips : times, tally);
    }
    const auto* kernel = step.as<ir::Kernel>();
    if (kernel == nullptr) return;
    KernelSummary& summary = tally.summary;
    summary.refusal = kernel->refusal;
    for (const std::string& node : step.nodes) {
      if (tally.nodes.insert(node).second) summary.nodes.push_back(node);
    }
    for (const ir::Step& stage : kernel->stages) tally.flops = tally.flops + times * flops_of(stage);
    for (const bool writes : {true, false}) {
      for (const ir::Buffer* buffer : writes ? ir::writes_of(step) : ir::reads_of(step)) {
        if (writes) summary.results.push_back(buffer);
        if (std::ranges::count(kernel->locals, buffer) != 0 || !tally.buffers.insert(buffer).second) continue;
        (writes ? summary.writes : summary.reads).push_back(buffer);
        tally.bytes = tally.bytes + codegen::byte_bound(*buffer);
      }
    }
  }

  KernelSummary summary(const std::vector<const ir::Step*>& steps, const std::string& place,
                        const std::string& method) const {
    Tally tally{{.place = place, .method = method}};
    for (const ir::Step* step : steps) add(*step, 1, tally);
    tally.summary.flops = amount(tally.flops);
    tally.summary.bytes = amount(tally.bytes);
    return tally.summary;
  }

  ir::Substitution known_;
};

}  // namespace

EntrySummary summarize(const codegen::EntryPoint& entry, codegen::Device device,
                       const std::vector<std::optional<std::int64_t>>& sizes) {
  const codegen::Schedule& schedule = entry.schedules.at(device);
  const Summarizer summarizer(schedule.program, sizes);
  EntrySummary plan{device_name(device), entry.name};
  device == codegen::Device::cpu ? summarizer.add_kernels(schedule.program.body, schedule, "", plan.kernels)
                                 : summarizer.add_launches(schedule.launches, "", plan.kernels);
  if (device == codegen::Device::cuda) plan.residence = residence_of(schedule);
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

}  // namespace onnx2cpp::cli
