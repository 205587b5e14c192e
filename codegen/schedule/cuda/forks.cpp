// Which branches on data the GPU decides, and what keeps a model from being resident.

#include <algorithm>

#include "codegen/passes/analysis.hpp"
#include "codegen/schedule/cuda/scheduler.hpp"
#include "codegen/target/tunables.hpp"
#include "runtime/cuda/layout.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

using Launches = std::vector<GpuLaunch>;

bool branches_on_data(const GpuLaunch& launch) {
  const auto* branch = launch.strands[0].steps[0]->as<ir::If>();
  return launch.is_for_host && branch != nullptr && !is_known_to_host(branch->condition);
}

std::size_t most_launches(const Launches& launches) {
  std::size_t count = 0;
  for (const GpuLaunch& launch : launches) {
    std::size_t own = launch.is_for_host ? 0 : 1;
    for (const Launches& side : launch.inner) own = std::max(own, most_launches(side));
    count += own;
  }
  return count;
}

// The host can't follow a branch within a side that may be called off.
bool can_fork(const GpuLaunch& launch, int depth) {
  if (branches_on_data(launch)) {
    const std::size_t first = most_launches(launch.inner[0]);
    const std::size_t second = most_launches(launch.inner[1]);
    if (++depth > layout::deepest_fork ||
        std::max(first, second) >
            tuned::idle_launches_for_one * std::min(first, second) + tuned::most_idle_launches)
      return false;
  }
  return std::ranges::all_of(launch.inner, [&](const Launches& side) {
    return std::ranges::all_of(side, [&](const GpuLaunch& inner) { return can_fork(inner, depth); });
  });
}

/// Returns whether the host is left with none to follow.
bool mark_forks(Launches& launches) {
  bool are_all = true;
  for (GpuLaunch& launch : launches) {
    launch.is_fork = branches_on_data(launch) && can_fork(launch, 0);
    are_all = are_all && launch.is_fork == branches_on_data(launch);
    for (Launches& side : launch.inner) are_all = mark_forks(side) && are_all;
  }
  return are_all;
}

}  // namespace

void plan_forks(Schedule& schedule, const Scheduling& scheduling) {
  if (std::ranges::any_of(schedule.program.body.steps,
                          [&](const ir::Step& step) { return needs_own_launch(step, scheduling); })) {
    schedule.obstacle_to_residence =
        "it launches kernels that can't be called off: cuBLAS's, or a custom operator's";
  } else if (!mark_forks(schedule.launches)) {
    schedule.obstacle_to_residence =
        "the host must read the condition of a branch that is lopsided or deeply nested";
  }
}

}  // namespace onnx2cpp::codegen::cuda
