#include "codegen/cuda/launches.hpp"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "codegen/cuda/chain_plan.hpp"
#include "codegen/passes/axes.hpp"
#include "rmodel/ir/custom_call.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

// The compiler's time grows faster than a kernel's length.
constexpr std::size_t most_launch_steps = 24;
// Of a region that takes longer than a launch.
constexpr std::size_t many_stages = 8;
// A step that moves far forward keeps its results alive for longer.
constexpr std::size_t most_passed_launches = 3;

void for_each_within(const ir::Step& step, const std::function<void(const ir::Step&)>& visit) {
  visit(step);
  for (const ir::Block* block : ir::blocks_of(step)) ir::for_each_step(*block, visit);
}

void for_each_kernel(const ir::Step& step, const std::function<void(const ir::Kernel&)>& visit) {
  for_each_within(step, [&](const ir::Step& inner) {
    if (const auto* kernel = inner.as<ir::Kernel>()) visit(*kernel);
  });
}

// cuBLAS and custom operators have kernels of their own, which no region can hold.
bool needs_own_launch(const ir::Step& step, const Options& options) {
  bool needs = false;
  for_each_kernel(step, [&](const ir::Kernel& kernel) {
    needs = needs || (options.gemm == Gemm::library && kernel.stages.front().as<ir::MatMul>() != nullptr);
    needs = needs || ir::custom_call_of(kernel.stages.front()) != nullptr;
  });
  return needs;
}

bool fits_one_block(const ir::Step& step, const Options& options) {
  return !needs_own_launch(step, options) && region_blocks({&step})->high <= 1;
}

bool is_for_host(const ir::Step& step, const Options& options) {
  if (const auto* check = step.as<ir::Check>()) return is_known_to_host(check->condition);
  if (const auto* branch = step.as<ir::If>())
    return is_known_to_host(branch->condition) || !fits_one_block(step, options);
  return step.as<ir::Loop>() != nullptr && needs_own_launch(step, options);
}

int region_threads(const Steps& steps) {
  bool has_total = false;
  bool has_chain = false;
  for (const ir::Step* step : steps) {
    for_each_kernel(*step, [&](const ir::Kernel& kernel) {
      has_total = has_total || is_total(kernel);
      has_chain = has_chain || kernel.stages.size() > 1 || shape_of(kernel.stages[0]) == nullptr;
    });
  }
  // Chains, products and routines need more registers than so many threads leave.
  return has_total && !has_chain ? most_threads : usual_threads;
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

  Part(const ir::Step& step, const Options& options) : strand{{&step}, {}} {
    for_each_within(step, [&](const ir::Step& inner) { note(inner); });
    const auto* kernel = step.as<ir::Kernel>();
    const auto* loop = step.as<ir::Loop>();
    if (is_for_host(step, options)) {
      kind = Kind::host;
      is_fence = true;
      return;
    }
    if (kernel != nullptr) strand.plan = plan_kernel(*kernel, options, 0);
    if (loop != nullptr) strand.plan = plan_recurrence(*loop, options);
    if ((loop == nullptr || !strand.plan) && fits_one_block(step, options)) {
      kind = Kind::small;
    } else if (strand.plan && strand.plan->form != Form::gemm && !needs_own_launch(step, options)) {
      kind = strand.plan->is_chain() ? Kind::chain : Kind::spread;
    }
  }

  void note(const ir::Step& step) {
    for (const ir::Buffer* buffer : ir::reads_of(step)) reads.insert(buffer);
    for (const ir::Buffer* buffer : ir::writes_of(step)) writes.insert(buffer);
    for (const ir::Block* block : ir::blocks_of(step)) is_fence = is_fence || !block->checks.empty();
    is_fence = is_fence || step.as<ir::Check>() != nullptr || step.as<ir::Size>() != nullptr;
    if (const auto* kernel = step.as<ir::Kernel>()) stages += kernel->stages.size();
    if (step.as<ir::Loop>() != nullptr) stages += many_stages;
  }

  int threads() const { return kind == Kind::small ? usual_threads : strand.plan->threads; }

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
    strand.plan.reset();
    strand.steps.insert(strand.steps.end(), later.strand.steps.begin(), later.strand.steps.end());
    reads.insert(later.reads.begin(), later.reads.end());
    writes.insert(later.writes.begin(), later.writes.end());
    stages += later.stages;
    is_fence = is_fence || later.is_fence;
  }

  Strand strand;
  Kind kind = Kind::lone;
  std::unordered_set<const ir::Buffer*> reads;
  std::unordered_set<const ir::Buffer*> writes;
  std::size_t stages = 0;
  bool is_fence = false;  ///< It may end the call or measure a size, so no step passes it or runs beside it.
};

/// A launch in the making.
class Group {
 public:
  explicit Group(Part part) : steps_(part.strand.steps) { parts_.push_back(std::move(part)); }

  const Steps& steps() const { return steps_; }

  bool is_needed_by(const Part& next) const {
    return std::any_of(parts_.begin(), parts_.end(),
                       [&](const Part& part) { return next.must_follow(part); });
  }

  /// A step runs beside the others, or else after the regions that it needs. Two long ones are left side by
  /// side.
  bool try_add(const Part& next) {
    if (steps_.size() == most_launch_steps) return false;
    std::vector<std::size_t> needed;
    int long_ones = 0;
    for (std::size_t position = 0; position < parts_.size(); ++position) {
      const Part& part = parts_[position];
      if (!next.must_follow(part)) {
        if (!next.may_run_beside(part)) return false;
        continue;
      }
      long_ones += part.stages >= many_stages ? 1 : 0;
      if (next.kind != Part::Kind::small || part.kind != Part::Kind::small || long_ones > 1) return false;
      needed.push_back(position);
    }
    parts_.push_back(next);
    needed.push_back(parts_.size() - 1);
    for (std::size_t other = 1; other < needed.size(); ++other)
      parts_[needed[0]].append(parts_[needed[other]]);
    for (std::size_t other = needed.size() - 1; other > 0; --other)
      parts_.erase(parts_.begin() + static_cast<std::ptrdiff_t>(needed[other]));
    steps_.push_back(next.strand.steps.front());
    return true;
  }

  /// Regions come first, so that their blocks start first.
  Launch finish() {
    std::stable_partition(parts_.begin(), parts_.end(),
                          [](const Part& part) { return part.kind == Part::Kind::small; });
    Launch launch{.is_for_host = parts_[0].kind == Part::Kind::host};
    for (Part& part : parts_) {
      if (parts_.size() > 1 && part.kind == Part::Kind::small) part.strand.plan.reset();
      if (part.strand.plan) launch.threads = part.strand.plan->threads;
      launch.strands.push_back(std::move(part.strand));
    }
    if (launch.threads == 0) launch.threads = region_threads(steps_);
    return launch;
  }

 private:
  Steps steps_;
  std::vector<Part> parts_;
};

/// Each step joins the earliest launch that it can, of the last one and as many as it may pass.
std::vector<Group> groups_of(const ir::Block& block, const Options& options, std::size_t most_passed) {
  std::vector<Group> groups;
  for (const ir::Step& step : block.steps) {
    Part part(step, options);
    std::size_t home = groups.empty() ? 0 : groups.size() - 1;
    while (home > 0 && groups.size() - home <= most_passed && !groups[home].is_needed_by(part)) --home;
    while (home < groups.size() && !groups[home].try_add(part)) ++home;
    if (home == groups.size()) groups.emplace_back(std::move(part));
  }
  return groups;
}

void gather(ir::Block& block, const Options& options, std::vector<Overlap>& overlaps) {
  std::vector<ir::Step> steps;
  for (const Group& group : groups_of(block, options, most_passed_launches)) {
    for (const ir::Step* step : group.steps())
      steps.push_back(std::move(block.steps[static_cast<std::size_t>(step - block.steps.data())]));
  }
  block.steps = std::move(steps);
  for (Group& group : groups_of(block, options, 0)) {
    if (group.finish().strands.size() > 1) overlaps.push_back({group.steps().front(), group.steps().back()});
  }
  for (ir::Step& step : block.steps) {
    if (!is_for_host(step, options)) continue;
    for (ir::Block* inner : ir::blocks_of(step)) gather(*inner, options, overlaps);
  }
}

}  // namespace

bool is_known_to_host(ir::Expr value) {
  const std::vector<ir::Expr> dims = ir::find_all(value, ir::Op::dim);
  return value.is_size() && std::none_of(dims.begin(), dims.end(),
                                         [](ir::Expr dim) { return dim->dim_kind == ir::DimKind::measured; });
}

ir::Expr region_blocks(const Steps& steps) {
  ir::Expr most = 1;
  for (const ir::Step* step : steps) {
    for_each_kernel(*step, [&](const ir::Kernel& kernel) {
      most = ir::max(most, ir::upper_bound(blocks_in_region(kernel)).value_or(ir::Expr(ir::max_dimension)));
    });
  }
  return most;
}

std::vector<Launch> launches_of(const ir::Block& block, const Options& options) {
  std::vector<Launch> launches;
  for (Group& group : groups_of(block, options, 0)) launches.push_back(group.finish());
  return launches;
}

std::vector<Overlap> gather_launches(ir::Program& program, const Options& options) {
  std::vector<Overlap> overlaps;
  gather(program.body, options, overlaps);
  return overlaps;
}

}  // namespace onnx2cpp::codegen::cuda
