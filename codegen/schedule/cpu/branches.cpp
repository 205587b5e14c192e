// What gives threads work: how much a step has, and which steps can run side by side.

#include <algorithm>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/schedule/cpu/across_kernels.hpp"
#include "codegen/schedule/cpu/order.hpp"
#include "codegen/schedule/vector_forms.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/custom_call.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

struct Effort {
  Expr turns;
  Expr work;

  double total() const { return typical(turns) * typical(work); }
};

// Undefined for the user's code, which runs on the calling thread.
Expr work_of(const Step& step) {
  const Kernel& kernel = *step.as<Kernel>();
  Expr work = 0;
  for (const Step& stage : kernel.stages) {
    if (custom_call_of(stage) != nullptr) return {};
    if (const auto* call = stage.as<Call>()) {
      for (const Buffer* buffer : call->inputs) work = work + product(buffer->shape) * tuned::routine_work;
    } else if (const auto* scatter = stage.as<Scatter>()) {
      work = work + product(scatter->shape) * element_work(scatter->value);
    } else {
      work = work + kernel.rows * work_per_row(stage);
    }
  }
  return work.is_entry_size() ? work : Expr();
}

// Of a loop, a scatter, or a routine of one task.
std::optional<Effort> serial_effort(const Step& step) {
  Effort effort{0, 0};
  if (is_plain_loop(step)) {
    effort.turns = step.as<Loop>()->trips;
    for (const Step& inner : step.as<Loop>()->body.steps) {
      const Expr work = work_of(inner);
      if (!work.defined()) return std::nullopt;
      effort.work = effort.work + work;
    }
  } else if (const auto* kernel = step.as<Kernel>(); kernel != nullptr && has_fixed_shapes(step)) {
    const auto* call = kernel->stages[0].as<Call>();
    if (kernel->stages[0].as<Scatter>() != nullptr || (call != nullptr && call->tasks.is(1)))
      effort = {work_of(step), 1};
  }
  return effort.turns.defined() && effort.total() >= layout::least_shared_work ? std::optional(effort)
                                                                               : std::nullopt;
}

}  // namespace

std::int64_t element_work(Expr value) {
  double work = tuned::element_work;
  for (const Expr node : post_order({value}))
    work += !node->reads_memory || node.op() == Op::load ? 0
            : node.op() > Op::sqrt                       ? tuned::vector_math_cost
                                                         : 1;
  return static_cast<std::int64_t>(work);
}

Expr work_per_row(const Step& stage) {
  if (const auto* multiply = stage.as<MatMul>()) return multiply->depth * multiply->columns;
  const Nest nest = nest_of(stage);
  return row_width(stage) * product(nest.reduced) * element_work(nest.value);
}

void plan_branches(Schedule& schedule, MemoryDemands& demands) {
  std::vector<Step>& steps = schedule.program.body.steps;
  for (std::size_t first = 0; first < steps.size(); ++first) {
    const std::optional<Effort> effort = serial_effort(steps[first]);
    if (!effort) continue;
    const auto is_alike = [&](const Step& step) {
      const double ratio = serial_effort(step).value_or(Effort{0, 0}).total() / effort->total();
      return ratio <= tuned::most_branch_imbalance && ratio * tuned::most_branch_imbalance >= 1;
    };
    std::size_t count = 1;
    while (const std::optional<std::size_t> moved = bring_together(steps, first, count, is_alike)) {
      first = *moved;
      ++count;
    }
    if (count == 1) continue;
    Branches branches{{}, effort->turns, effort->work};
    for (std::size_t next = 0; next < count; ++next) branches.steps.push_back(&steps[first + next]);
    demands.overlaps.push_back({branches.steps.front(), branches.steps.back()});
    schedule.branches.emplace(&steps[first], std::move(branches));
    first += count - 1;
  }
}

}  // namespace onnx2cpp::codegen::cpu
