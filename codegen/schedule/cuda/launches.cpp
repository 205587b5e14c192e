#include <algorithm>
#include <unordered_set>
#include <utility>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/schedule/cuda/chains.hpp"
#include "codegen/schedule/cuda/kernel_plan.hpp"
#include "codegen/schedule/cuda/scheduler.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/custom_call.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

using Steps = std::vector<const ir::Step*>;

void for_each_within(const ir::Step& step, const std::function<void(const ir::Step&)>& visit) {
  visit(step);
  for (const ir::Block* block : ir::blocks_of(step)) ir::for_each_step(*block, visit);
}

void for_each_kernel(const ir::Step& step, const std::function<void(const ir::Kernel&)>& visit) {
  for_each_within(step, [&](const ir::Step& inner) {
    if (const auto* kernel = inner.as<ir::Kernel>()) visit(*kernel);
  });
}

// The blocks that a region can use, as an entry size.
ir::Expr region_blocks(const Steps& steps, const GpuTarget& target) {
  ir::Expr most = 1;
  for (const ir::Step* step : steps) {
    for_each_kernel(*step, [&](const ir::Kernel& kernel) {
      most = ir::max(most,
                     ir::upper_bound(blocks_in_region(kernel, target)).value_or(ir::Expr(ir::max_dimension)));
    });
  }
  return most;
}

bool takes_one_block(const ir::Step& step, const Scheduling& scheduling) {
  if (needs_own_launch(step, scheduling)) return false;
  const std::int64_t blocks = region_blocks({&step}, scheduling.target.gpu)->high;
  const ir::Buffer* subject = nullptr;
  for_each_kernel(step, [&](const ir::Kernel& kernel) { subject = subject_of(kernel); });
  // The sides of a branch that doesn't fit one block have launches of their own.
  if (step.as<ir::If>() != nullptr) return blocks <= 1;
  return blocks <= tuned::most_searched_blocks &&
         !scheduling.chooser.decide(subject, Knob::own_launch, blocks > 1);
}

bool is_for_host(const ir::Step& step, const Scheduling& scheduling) {
  if (const auto* check = step.as<ir::Check>()) return is_known_to_host(check->condition);
  if (const auto* branch = step.as<ir::If>())
    return is_known_to_host(branch->condition) || !takes_one_block(step, scheduling);
  return step.as<ir::Loop>() != nullptr && needs_own_launch(step, scheduling);
}

int region_threads(const Steps& steps, const GpuTarget& target) {
  bool has_total = false;
  bool has_chain = false;
  for (const ir::Step* step : steps) {
    for_each_kernel(*step, [&](const ir::Kernel& kernel) {
      has_total = has_total || is_total(kernel, target);
      has_chain = has_chain || kernel.stages.size() > 1 || shape_of(kernel.stages[0]) == nullptr ||
                  kernel.stages[0].as<ir::Scatter>() != nullptr;
    });
  }
  // Chains, products, scatters and routines need more registers or shared memory than so many threads leave.
  static_assert(tuned::usual_threads == layout::gemm_threads);
  return has_total && !has_chain ? most_threads : tuned::usual_threads;
}

/// A strand, and what decides which others it can share a launch with.
struct Part {
  enum class Kind {
    small,   ///< A region of one block.
    spread,  ///< One stage over the grid.
    chain,   ///< It takes too many registers to leave room for `spread` blocks.
    lone,
    host,
  };

  Part(const ir::Step& step, const Scheduling& scheduling) : steps{&step} {
    for_each_within(step, [&](const ir::Step& inner) { note(inner); });
    const auto* kernel = step.as<ir::Kernel>();
    const auto* loop = step.as<ir::Loop>();
    if (is_for_host(step, scheduling)) {
      kind = Kind::host;
      is_fence = true;
      return;
    }
    if (kernel != nullptr) plan = std::make_shared<GpuKernel>(plan_kernel(*kernel, scheduling, 0));
    if (auto cell = loop != nullptr ? plan_recurrence(*loop, scheduling) : std::nullopt)
      plan = std::make_shared<GpuKernel>(*std::move(cell));
    if (plan && (plan->shared_team() != nullptr || plan->band)) return;
    const bool is_divided = plan && plan->team && plan->team->blocks > 1;
    if ((loop == nullptr || !plan) && !is_divided && takes_one_block(step, scheduling)) {
      kind = Kind::small;
    } else if (plan && plan->form != Form::gemm && !needs_own_launch(step, scheduling)) {
      kind = plan->is_chain() ? Kind::chain : Kind::spread;
    }
  }

  void note(const ir::Step& step) {
    for (const ir::Buffer* buffer : ir::reads_of(step)) reads.insert(buffer);
    for (const ir::Buffer* buffer : ir::writes_of(step)) writes.insert(buffer);
    for (const ir::Block* block : ir::blocks_of(step)) is_fence = is_fence || !block->checks.empty();
    is_fence = is_fence || step.as<ir::Check>() != nullptr || step.as<ir::Size>() != nullptr;
    if (const auto* kernel = step.as<ir::Kernel>()) stages += kernel->stages.size();
    if (step.as<ir::Loop>() != nullptr) stages += tuned::long_region_stages;
  }

  int threads() const { return kind == Kind::small ? tuned::usual_threads : plan->threads; }

  bool must_follow(const Part& earlier) const {
    const auto is_written = [&](const ir::Buffer* buffer) { return earlier.writes.contains(buffer); };
    const auto is_used = [&](const ir::Buffer* buffer) {
      return is_written(buffer) || earlier.reads.contains(buffer);
    };
    return is_fence || earlier.is_fence || std::any_of(reads.begin(), reads.end(), is_written) ||
           std::any_of(writes.begin(), writes.end(), is_used);
  }

  bool may_run_beside(const Part& other) const {
    if (kind >= Kind::lone || other.kind >= Kind::lone || threads() != other.threads()) return false;
    return kind == other.kind || kind == Kind::small || other.kind == Kind::small;
  }

  /// Makes a region of both.
  void append(const Part& later) {
    plan.reset();
    steps.insert(steps.end(), later.steps.begin(), later.steps.end());
    reads.insert(later.reads.begin(), later.reads.end());
    writes.insert(later.writes.begin(), later.writes.end());
    stages += later.stages;
    is_fence = is_fence || later.is_fence;
  }

  Steps steps;
  std::shared_ptr<const GpuKernel> plan;
  Kind kind = Kind::lone;
  std::unordered_set<const ir::Buffer*> reads;
  std::unordered_set<const ir::Buffer*> writes;
  std::size_t stages = 0;
  bool is_fence = false;  ///< It may end the call or measure a size, so no step passes it or runs beside it.
};

/// A launch in the making.
class Group {
 public:
  explicit Group(Part part) : steps_(part.steps) { parts_.push_back(std::move(part)); }

  const Steps& steps() const { return steps_; }

  bool is_needed_by(const Part& next) const {
    return std::any_of(parts_.begin(), parts_.end(),
                       [&](const Part& part) { return next.must_follow(part); });
  }

  /// A step runs beside the others, or else after the regions that it needs. Two long ones are left side by
  /// side.
  bool try_add(const Part& next) {
    if (steps_.size() == tuned::most_launch_steps) return false;
    std::vector<std::size_t> needed;
    int long_ones = 0;
    for (std::size_t position = 0; position < parts_.size(); ++position) {
      const Part& part = parts_[position];
      if (!next.must_follow(part)) {
        if (!next.may_run_beside(part)) return false;
        continue;
      }
      long_ones += part.stages >= tuned::long_region_stages ? 1 : 0;
      if (next.kind != Part::Kind::small || part.kind != Part::Kind::small || long_ones > 1) return false;
      needed.push_back(position);
    }
    parts_.push_back(next);
    needed.push_back(parts_.size() - 1);
    for (std::size_t other = 1; other < needed.size(); ++other)
      parts_[needed[0]].append(parts_[needed[other]]);
    for (std::size_t other = needed.size() - 1; other > 0; --other)
      parts_.erase(parts_.begin() + static_cast<std::ptrdiff_t>(needed[other]));
    steps_.push_back(next.steps.front());
    return true;
  }

  /// Regions come first, so that their blocks start first.
  GpuLaunch finish(const GpuTarget& target) {
    std::stable_partition(parts_.begin(), parts_.end(),
                          [](const Part& part) { return part.kind == Part::Kind::small; });
    GpuLaunch launch{.is_for_host = parts_[0].kind == Part::Kind::host};
    for (const Part& part : parts_) {
      const bool is_small = part.kind == Part::Kind::small;
      Strand& strand = launch.strands.emplace_back(Strand{part.steps});
      if (part.plan && !(is_small && parts_.size() > 1)) {
        strand.plan = *part.plan;
        launch.threads = part.plan->threads;
      }
      strand.blocks = strand.plan && strand.plan->form != Form::gemm ? blocks_for(*strand.plan)
                      : is_small && !strand.plan                     ? 1
                                                                     : region_blocks(part.steps, target);
    }
    if (launch.threads == 0) launch.threads = region_threads(steps_, target);
    return launch;
  }

 private:
  Steps steps_;
  std::vector<Part> parts_;
};

/// Each step joins the earliest launch that it can, of the last one and as many as it may pass.
std::vector<Group> groups_of(const std::vector<Part>& parts, std::size_t most_passed) {
  std::vector<Group> groups;
  for (const Part& part : parts) {
    std::size_t home = groups.empty() ? 0 : groups.size() - 1;
    while (home > 0 && groups.size() - home <= most_passed && !groups[home].is_needed_by(part)) --home;
    while (home < groups.size() && !groups[home].try_add(part)) ++home;
    if (home == groups.size()) groups.emplace_back(part);
  }
  return groups;
}

bool has_tiles(const GpuLaunch& launch) {
  const std::optional<GpuKernel>& plan = launch.strands.back().plan;
  return plan && plan->smallest().form == Form::tiles;
}

ir::Expr is_heavy(const GpuKernel& plan) {
  std::int64_t float_weights = 0;
  for (const ir::Step& stage : plan.stages) {
    const auto* product = stage.as<ir::MatMul>();
    if (product != nullptr && !is_on_tensor_cores(stage, plan)) float_weights += weights_of(*product);
  }
  const ir::Expr own = plan.form == Form::tiles && !plan.band && !plan.team &&
                       plan.tile_rows * float_weights >= tuned::heavy_tile_work;
  return plan.small != nullptr ? ir::select(plan.is_small, is_heavy(*plan.small), own) : own;
}

// A kernel that starts early finds its addresses and loads its weights meanwhile. But its blocks crowd onto
// the multiprocessors that are idle at the time, which heavy ones can't afford.
ir::Expr may_start_early(const GpuLaunch& launch, const GpuLaunch& before, const GpuTarget& target) {
  if (launch.is_for_host) return true;
  const auto all_blocks = [](const GpuLaunch& of) {
    ir::Expr blocks = 0;
    for (const Strand& strand : of.strands) blocks = blocks + strand.blocks;
    return blocks;
  };
  ir::Expr may = true;
  const ir::Expr earlier = all_blocks(before);
  const ir::Expr own = all_blocks(launch);
  for (const Strand& strand : launch.strands) {
    if (!strand.plan) continue;
    if (strand.plan->scatter && strand.plan->scatter->owners > 1) return false;
    may = may && (!is_heavy(*strand.plan) || earlier + own <= target.multiprocessors ||
                  target.blocks() <= earlier || target.multiprocessors < own);
  }
  return may.is_entry_size() ? may : ir::Expr(true);
}

// Left to itself, the compiler saves registers: it gives up a tile's loads in flight, and remakes what a
// warp's layers could keep.
int least_blocks(const GpuLaunch& launch) {
  const std::optional<GpuKernel>& plan = launch.strands.back().plan;
  return has_tiles(launch) || (plan && plan->exchange_bytes != 0 && plan->holds_weights)
             ? tuned::wide_threads / launch.threads
             : 0;
}

bool starts_with_bands(const std::vector<GpuLaunch>& launches) {
  const std::optional<GpuKernel>* plan = launches.empty() ? nullptr : &launches[0].strands[0].plan;
  return plan != nullptr && plan->has_value() && (*plan)->band;
}

void complete(Strand& strand, int threads, const Scheduling& scheduling) {
  if (strand.plan) return plan_stages(*strand.plan, scheduling);
  for (const ir::Step* step : strand.steps) {
    for_each_within(*step, [&](const ir::Step& inner) {
      if (const auto* kernel = inner.as<ir::Kernel>())
        plan_stages(strand.region_plans[&inner] = plan_kernel(*kernel, scheduling, threads), scheduling);
    });
  }
}

}  // namespace

bool needs_own_launch(const ir::Step& step, const Scheduling& scheduling) {
  bool needs = false;
  for_each_kernel(step, [&](const ir::Kernel& kernel) {
    needs = needs ||
            (scheduling.options.gemm == Gemm::library && kernel.stages.front().as<ir::MatMul>() != nullptr);
    needs = needs || ir::custom_call_of(kernel.stages.front()) != nullptr;
  });
  return needs;
}

std::vector<GpuLaunch> plan_launches(ir::Block& block, const Scheduling& scheduling,
                                     std::vector<Overlap>& overlaps) {
  std::vector<Part> parts;
  for (const ir::Step& step : block.steps) parts.emplace_back(step, scheduling);
  std::vector<ir::Step> steps;
  std::vector<Part> ordered;
  steps.reserve(block.steps.size());
  for (const Group& group : groups_of(parts, tuned::most_passed_launches)) {
    for (const ir::Step* step : group.steps()) {
      const auto position = static_cast<std::size_t>(step - block.steps.data());
      ordered.push_back(std::move(parts[position]));
      ordered.back().steps = {&steps.emplace_back(std::move(block.steps[position]))};
    }
  }
  block.steps = std::move(steps);

  std::vector<GpuLaunch> launches;
  for (Group& group : groups_of(ordered, 0)) {
    GpuLaunch launch = group.finish(scheduling.target.gpu);
    if (launch.strands.size() > 1) overlaps.push_back({group.steps().front(), group.steps().back()});
    if (launch.is_for_host) {
      for (ir::Block* inner :
           ir::blocks_of(block.steps[static_cast<std::size_t>(group.steps().front() - block.steps.data())]))
        launch.inner.push_back(plan_launches(*inner, scheduling, overlaps));
      // Bands are in no branch of the model's own.
      launch.is_by_size = !launch.inner.empty() && starts_with_bands(launch.inner[0]);
    } else {
      for (Strand& strand : launch.strands) complete(strand, launch.threads, scheduling);
      launch.least_blocks = least_blocks(launch);
    }
    if (!launches.empty() && !launches.back().is_for_host)
      launches.back().admits_next = may_start_early(launch, launches.back(), scheduling.target.gpu);
    launches.push_back(std::move(launch));
  }
  return launches;
}

}  // namespace onnx2cpp::codegen::cuda
