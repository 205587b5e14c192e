// Which consecutive kernels become one kernel of bands. Each that joins saves a launch and a trip through the
// GPU's memory, and makes all before it compute a wider halo.

#include <algorithm>
#include <array>
#include <numeric>
#include <span>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/schedule/cuda/chains.hpp"
#include "codegen/schedule/cuda/kernel_plan.hpp"
#include "codegen/schedule/cuda/scheduler.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

using std::int64_t;
using StepRun = std::span<const ir::Step>;

// Of one multiprocessor, for one row.
double cycles_of(const ir::Step& stage, const GpuKernel& plan) {
  const double width = typical(row_width(stage));
  if (const auto* product = stage.as<ir::MatMul>()) {
    return width * typical(product->depth) /
               (is_on_tensor_cores(stage, plan) ? tuned::tensor_rate : tuned::float_rate) +
           width / tuned::float_rate;
  }
  const auto* reduce = stage.as<ir::Reduce>();
  const auto operations = std::ranges::count_if(ir::post_order(ir::expressions_of(stage)),
                                                [](ir::Expr node) { return node->reads_memory; });
  return width * static_cast<double>(operations) * (reduce != nullptr ? typical(reduce->reduced) : 1) /
         tuned::operation_rate;
}

/// The time of a plan over that of its kernels one by one.
double relative_time(const GpuKernel& plan, const ir::Kernel& kernel, std::size_t members, int64_t rows,
                     const GpuTarget& target) {
  double moved_bytes = 0;
  for (const ir::Step& stage : kernel.stages) {
    const ir::Buffer* output = output_of(stage);
    if (is_local(kernel, output) && output->type == DType::float16)
      moved_bytes += 4 * typical(row_width(stage));
    // A band's warps fetch these weights once; tiles do so each for itself.
    if (is_on_tensor_cores(stage, plan))
      moved_bytes += typical(row_width(stage) * stage.as<ir::MatMul>()->depth) * tuned::tile_weight_traffic;
  }
  const int64_t height = plan.band->shape.height(rows, target.multiprocessors, target.shared_bytes);
  const int64_t rounds = (rows - 1) / (height * target.multiprocessors) + 1;
  const int64_t share = (rows - 1) / target.multiprocessors + 1;
  double apart = static_cast<double>(members) * tuned::launch_cycles +
                 static_cast<double>(share) * moved_bytes / tuned::memory_rate;
  double joined = tuned::launch_cycles;
  for (std::size_t stage = 0; stage < plan.stages.size(); ++stage) {
    const double cycles = cycles_of(plan.stages[stage], plan);
    const Reach reach = plan.band->reaches[stage];
    apart += tuned::tile_stage_cycles + static_cast<double>(share) * cycles;
    joined += tuned::band_stage_cycles +
              static_cast<double>(rounds * std::min(rows, height + reach.before + reach.after)) * cycles;
  }
  return joined / apart;
}

int64_t rows_at(const ir::Kernel& kernel, double dimension) {
  return static_cast<int64_t>(std::clamp(typical(kernel.rows, dimension), 1.0, 0x1p31));
}

const ir::Buffer* like(const ir::Buffer* buffer, ir::Role role) {
  return ir::new_buffer(role, buffer->type, buffer->shape, buffer->name);
}

void rename_within(ir::Step& step, const Renaming& renaming) {
  if (renaming.empty()) return;
  for (ir::Block* block : ir::blocks_of(step)) {
    for (ir::Step& inner : block->steps) rename_within(inner, renaming);
  }
  auto* kernel = step.as<ir::Kernel>();
  if (kernel == nullptr) return;
  for (ir::Step& stage : kernel->stages) rename_buffers(stage, renaming);
  for (const ir::Buffer*& local : kernel->locals)
    local = renaming.contains(local) ? renaming.at(local) : local;
}

// A chain keeps no variable in shared memory, so it gets a local for each result that it reads itself.
void read_results_locally(ir::Kernel& kernel, const Renaming& results) {
  for (auto stage = kernel.stages.begin(); stage != kernel.stages.end(); ++stage) {
    const ir::Buffer* result = output_of(*stage);
    if (!results.contains(result) || std::none_of(stage + 1, kernel.stages.end(), [&](const ir::Step& later) {
          return reads(later, result);
        }))
      continue;
    const ir::Buffer* local = kernel.locals.emplace_back(like(result, ir::Role::temporary));
    for (ir::Step& other : kernel.stages) rename_buffers(other, {{result, local}});
    stage = kernel.stages.insert(stage + 1, copy_of(result, local, {kernel.rows, row_width(*stage)}));
  }
}

class HaloFuser {
 public:
  HaloFuser(ir::Program& program, const Scheduling& scheduling)
      : order_(program), steps_(program.body.steps), scheduling_(scheduling), options_(steps_.size()) {
    for (std::size_t first = 0; first < steps_.size(); ++first) list_options(first);
  }

  std::vector<ir::Step> fused() const {
    const std::vector<bool> joins = choose_joins();
    std::vector<ir::Step> steps;
    Renaming results;
    for (std::size_t first = 0; first < steps_.size();) {
      std::size_t wanted = 1;
      while (first + wanted < steps_.size() && joins[first + wanted]) ++wanted;
      const Option* longest = nullptr;
      for (const Option& option : options_[first]) longest = option.members <= wanted ? &option : longest;
      steps.push_back(longest == nullptr          ? steps_[first]
                      : longest->fewest_rows == 0 ? longest->step
                                                  : by_size(*longest, first, results));
      first += longest != nullptr ? longest->members : 1;
    }
    for (ir::Step& step : steps) rename_within(step, results);
    return steps;
  }

 private:
  struct Option {
    std::size_t members;
    ir::Step step;
    double relative_time;
    int64_t fewest_rows;  ///< A call with fewer launches the members instead.
  };

  void list_options(std::size_t first) {
    for (std::size_t members = 2; members <= tuned::most_band_kernels && first + members <= steps_.size();
         ++members) {
      std::optional<ir::Step> step = joined(steps_.subspan(first, members));
      if (!step) return;
      const ir::Kernel& kernel = *step->as<ir::Kernel>();
      if (!has_halos(kernel)) continue;
      const std::optional<GpuKernel> plan = with_bands(kernel, scheduling_);
      if (!plan) return;
      const auto time_of = [&](int64_t rows) {
        return relative_time(*plan, kernel, members, rows, scheduling_.target.gpu);
      };
      int64_t rows = rows_at(kernel, tuned::likely_gpu_extent);
      double time = time_of(rows);
      int64_t fewest_rows = 0;
      const double small_time = time_of(rows_at(kernel, 1));
      if (small_time > 1 && time * tuned::least_gain_by_size < 1 && can_branch(kernel)) {
        while (rows > 1 && time_of(rows * 3 / 4) < 1) rows = rows * 3 / 4;
        fewest_rows = rows;
      } else {
        time = std::max(time, small_time) > 1 ? std::max(time, small_time) : (time + small_time) / 2;
      }
      options_[first].push_back({members, *std::move(step), time, fewest_rows});
    }
  }

  /// Whether its results can become variables, which no port is, and no attention reads.
  bool can_branch(const ir::Kernel& kernel) const {
    const auto is_plain = [&](std::size_t reader) {
      const auto* other = order_[reader].as<ir::Kernel>();
      return other != nullptr && attention_of(*other, scheduling_) == nullptr;
    };
    return std::ranges::all_of(kernel.stages, [&](const ir::Step& stage) {
      return output_of(stage)->role == ir::Role::temporary &&
             std::ranges::all_of(order_.readers_of(output_of(stage)), is_plain);
    });
  }

  /// A branch that the host takes. `results` gets the variables that both sides write.
  ir::Step by_size(const Option& option, std::size_t first, Renaming& results) const {
    const ir::Kernel& kernel = *option.step.as<ir::Kernel>();
    Renaming locals;
    for (const ir::Step& stage : kernel.stages) {
      const ir::Buffer* output = output_of(stage);
      const bool is_result = !is_local(kernel, output);
      (is_result ? results : locals)[output] =
          like(output, is_result ? ir::Role::variable : ir::Role::temporary);
    }
    ir::If branch{ir::Expr(option.fewest_rows) <= kernel.rows};
    rename_within(branch.then_block.steps.emplace_back(option.step), locals);
    const StepRun members = steps_.subspan(first, option.members);
    branch.else_block.steps.assign(members.begin(), members.end());
    for (ir::Block* side : {&branch.then_block, &branch.else_block}) {
      for (ir::Step& step : side->steps) read_results_locally(*step.as<ir::Kernel>(), results);
    }
    return {std::move(branch)};
  }

  /// Nothing unless all have the same rows, and each reads one before it.
  std::optional<ir::Step> joined(StepRun members) const {
    ir::Kernel whole{.rows = 1};
    for (const ir::Step& member : members) {
      const auto* kernel = member.as<ir::Kernel>();
      if (kernel == nullptr || attention_of(*kernel, scheduling_) != nullptr) return std::nullopt;
      if (whole.rows.is(1)) whole.rows = kernel->rows;
      whole.refusal = kernel->refusal;
    }
    std::size_t operations = 0;
    std::vector<std::string> nodes;
    for (const ir::Step& member : members) {
      const ir::Kernel& kernel = *member.as<ir::Kernel>();
      const auto is_read = [&](const ir::Step& stage) { return reads(member, output_of(stage)); };
      if (!whole.stages.empty() && std::ranges::none_of(whole.stages, is_read)) return std::nullopt;
      for (const ir::Step& stage : kernel.stages) {
        const bool can_join = stage.as<ir::Scatter>() == nullptr && stage.as<ir::Call>() == nullptr &&
                              (kernel.rows == whole.rows || kernel.stages.size() == 1);
        std::optional<ir::Step> regrouped = can_join ? with_rows(stage, whole.rows) : std::nullopt;
        if (!regrouped || !row_width(*regrouped).is_constant()) return std::nullopt;
        for (const ir::Expr node : ir::post_order(ir::expressions_of(*regrouped)))
          operations += node->reads_memory ? 1 : 0;
        whole.stages.push_back(*std::move(regrouped));
      }
      nodes.insert(nodes.end(), member.nodes.begin(), member.nodes.end());
    }
    if (whole.stages.size() > tuned::gpu_fusion.most_stages || operations > tuned::most_kernel_operations)
      return std::nullopt;
    const auto is_inside = [&](std::size_t reader) {
      return std::ranges::any_of(members, [&](const ir::Step& member) { return &member == &order_[reader]; });
    };
    for (const ir::Step& stage : whole.stages) {
      const ir::Buffer* output = output_of(stage);
      if (output->role == ir::Role::temporary && std::ranges::all_of(order_.readers_of(output), is_inside))
        whole.locals.push_back(output);
    }
    ir::Step step{std::move(whole)};
    credit_nodes(step, nodes);
    return step;
  }

  /// By step, whether it joins the one before. The usual cuts save the most, where kernels count alike.
  std::vector<bool> choose_joins() const {
    std::vector<double> savings(steps_.size() + 1);
    std::vector<std::size_t> lengths(steps_.size(), 1);
    std::vector<bool> can_join(steps_.size());
    for (std::size_t first = steps_.size(); first-- > 0;) {
      savings[first] = savings[first + 1];
      for (const auto& [members, step, time, fewest_rows] : options_[first]) {
        std::fill_n(can_join.begin() + static_cast<std::ptrdiff_t>(first) + 1, members - 1, true);
        const double saving = savings[first + members] + static_cast<double>(members) * (1 - time);
        if (time * tuned::least_band_gain > 1 || saving <= savings[first]) continue;
        savings[first] = saving;
        lengths[first] = members;
      }
    }
    std::vector<bool> joins(steps_.size());
    for (std::size_t step = 0, end = 0; step < steps_.size(); ++step) {
      const bool is_usual = step < end;
      if (!is_usual) end = step + lengths[step];
      joins[step] = can_join[step] && scheduling_.chooser.decide(subject_of(*steps_[step].as<ir::Kernel>()),
                                                                 Knob::recomputes, is_usual);
    }
    return joins;
  }

  const StepOrder order_;
  const StepRun steps_;
  const Scheduling& scheduling_;
  std::vector<std::vector<Option>> options_;  ///< By their first steps; the longer ones last.
};

}  // namespace

void fuse_halos(ir::Program& program, Scheduling& scheduling) {
  std::vector<ir::Step> steps = HaloFuser(program, scheduling).fused();
  program.body.steps = std::move(steps);
  scheduling.chooser.number_steps(program);
}

}  // namespace onnx2cpp::codegen::cuda
