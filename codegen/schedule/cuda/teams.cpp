// One block takes as long to read heavy weights as several launches last. A team reads them side by side,
// before the launch that makes its rows has ended.

#include <algorithm>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/schedule/cuda/chains.hpp"
#include "codegen/schedule/cuda/kernel_plan.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/index_math.hpp"
#include "runtime/cuda/system_memory.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

using std::int64_t;

layout::Slice slice_of(const ir::MatMul& product, int threads, int64_t blocks) {
  return {threads, static_cast<int>(*product.depth.as_int()), static_cast<int>(*product.columns.as_int()),
          static_cast<int>(blocks)};
}

// Each block must have a slice, and no stage may look for another's in global memory.
bool is_divided(const GpuKernel& chain, const ir::MatMul& product, int threads, int64_t blocks) {
  const bool is_local = chain.locals.contains(product.output);
  return blocks > 1 &&
         slice_of(product, threads, blocks).columns * (blocks - 1) < *product.columns.as_int() &&
         (is_local ? weights_of(product) > tuned::most_repeated_weights
                   : std::ranges::none_of(
                         chain.stages, [&](const ir::Step& stage) { return reads(stage, product.output); }));
}

bool holds_weights(const GpuKernel& chain, int threads, int64_t blocks) {
  int64_t registers = 0;
  bool is_any_divided = blocks == 1;
  for (const ir::Step& stage : chain.stages) {
    // One block could overwrite a variable that another has yet to read. A loop's state has an exchange
    // between.
    if (blocks > 1 && !chain.recurrence && output_of(stage)->role == ir::Role::variable &&
        is_used_again(stage, chain))
      return false;
    const auto* product = stage.as<ir::MatMul>();
    if (product == nullptr) continue;
    if (takes_bytes(stage) || weights_of(*product) > tuned::most_team_registers * threads * blocks)
      return false;
    const bool divides = is_divided(chain, *product, threads, blocks);
    const layout::Slice slice = slice_of(*product, threads, divides ? blocks : 1);
    registers += 4 * slice.quads() + slice.passes;
    is_any_divided = is_any_divided || divides;
  }
  return is_any_divided && registers > 0 && registers <= tuned::most_team_registers;
}

}  // namespace

// A cluster lies within one group of multiprocessors, and those are uneven.
int64_t teams_at_once(int64_t blocks, const GpuTarget& target) {
  const bool wastes = target.has_clusters && blocks > 2 && blocks <= tuned::largest_cluster;
  return std::max<int64_t>((wastes ? target.multiprocessors * 7 / 8 : target.multiprocessors) / blocks, 1);
}

std::vector<int64_t> team_sizes(const GpuKernel& chain, int threads, const GpuTarget& target) {
  std::vector<int64_t> sizes = doublings(1, target.multiprocessors);
  std::erase_if(sizes, [&](int64_t blocks) { return !holds_weights(chain, threads, blocks); });
  return sizes;
}

std::optional<GpuKernel> with_team(GpuKernel chain, int threads, int64_t blocks, int64_t most_rows,
                                   const GpuTarget& target) {
  Team team{static_cast<int>(blocks), target.has_clusters && blocks <= tuned::largest_cluster,
            teams_at_once(blocks, target)};
  for (const ir::Step& stage : chain.stages)
    team.is_divided.push_back(stage.as<ir::MatMul>() != nullptr &&
                              is_divided(chain, *stage.as<ir::MatMul>(), threads, blocks));
  chain.team = team;
  int64_t columns = 0;
  for (std::size_t stage = 0; stage < chain.stages.size(); ++stage) {
    if (chain.exchanges(stage)) columns = std::max(columns, *row_width(chain.stages[stage]).as_int());
  }
  for (std::optional<GpuKernel> plan = with_tiles(chain, most_rows); plan;
       plan = with_tiles(chain, plan->tile_rows / 2)) {
    plan->threads = threads;
    plan->team->words = plan->tile_rows * onnx2cpp_runtime::cuda::padded(columns, 4);
    plan->team->inbox_offset = plan->shared_bytes;
    if (team.is_cluster) plan->shared_bytes += layout::inbox_bytes(plan->team->words);
    if (plan->shared_bytes <= tuned::most_shared_bytes) return plan;
  }
  return std::nullopt;
}

GpuKernel with_teams(GpuKernel plan, const ir::Kernel& kernel, const Scheduling& scheduling) {
  const GpuTarget& target = scheduling.target.gpu;
  const std::optional<int64_t> rows = likely(plan.rows);
  if (plan.form != Form::tiles || (rows ? *rows > tuned::small_tile_rows * target.multiprocessors
                                        : !may_have_few_rows(plan, target.multiprocessors)))
    return plan;
  const GpuKernel chain =
      plan.rows.is(1) ? in_levels(chain_of(kernel, scheduling)) : chain_of(kernel, scheduling);
  std::vector<int64_t> sizes = team_sizes(chain, plan.threads, target);
  if (sizes.empty()) return plan;
  int64_t usual = sizes.front();
  const bool is_heavy = weights_of(chain) >= tuned::fewest_team_weights;
  for (const int64_t size : sizes) usual = is_heavy && size <= tuned::largest_cluster ? size : usual;
  const bool pays = is_heavy ? rows.value_or(1) <= tuned::small_tile_rows * teams_at_once(usual, target)
                             : usual == 1 && weights_of(chain) >= tuned::fewest_held_weights &&
                                   rows.value_or(1) <= target.multiprocessors;
  sizes.push_back(0);
  const int64_t blocks = scheduling.chooser.choose(plan.subject, Knob::team, pays ? usual : 0, sizes);
  if (blocks == 0) return plan;
  const int64_t teams = teams_at_once(blocks, target);
  const int64_t tile_rows = rows ? power_of_two_within((2 * *rows - 1) / teams) : 1;
  std::optional<GpuKernel> held =
      with_team(chain, plan.threads, blocks, std::min(tile_rows, tuned::small_tile_rows), target);
  if (held && rows) return *std::move(held);
  if (!held || !may_have_few_rows(plan, teams)) return plan;
  add_variant(plan, *std::move(held), plan.rows <= teams);
  return plan;
}

}  // namespace onnx2cpp::codegen::cuda
