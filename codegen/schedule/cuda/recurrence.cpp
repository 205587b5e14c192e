#include <algorithm>
#include <unordered_map>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/schedule/cuda/chains.hpp"
#include "codegen/schedule/cuda/kernel_plan.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

using std::int64_t;

// Two positions of a Scatter have different targets, even in different iterations.
bool has_own_targets(const ir::Scatter& scatter, const ir::Loop& loop, const GpuTarget& target) {
  if (scatter.combine != ir::Combine::replace || !scatter.mask.is(1) || scatter.offset->reads_memory)
    return false;
  ir::Scatter all = scatter;
  all.offset = ir::substitute(all.offset, {{loop.counter, ir::index(all.shape.size(), loop.trips)}});
  all.shape.push_back(loop.trips);
  const ir::Shape walked = plan_scatter(all, target).walked;
  return ir::product({walked.begin(), walked.end() - 1}).is(1);
}

// The rows are those of the first product.
std::optional<ir::Kernel> joined_stages(const ir::Block& body) {
  ir::Kernel joined;
  for (const ir::Step& step : body.steps) {
    const auto* kernel = step.as<ir::Kernel>();
    if (kernel == nullptr) return std::nullopt;
    for (const ir::Step& stage : kernel->stages) {
      const auto* product = stage.as<ir::MatMul>();
      if (product != nullptr && !joined.rows.defined()) joined.rows = product->rows;
      joined.stages.push_back(stage);
    }
  }
  if (!joined.rows.defined() || joined.rows.is(0) || joined.stages.size() > tuned::most_recurrent_stages)
    return std::nullopt;
  for (ir::Step& stage : joined.stages) {
    std::optional<ir::Step> regrouped =
        stage.as<ir::Call>() != nullptr ? std::nullopt : with_rows(stage, joined.rows);
    if (!regrouped) return std::nullopt;
    stage = *std::move(regrouped);
  }
  return joined;
}

// A loop's body as the stages of one kernel, if no iteration of a row reads or writes what any other row
// does. Unlike the stages that fusion joins, some may be Scatters. Their updates never meet, and nothing in
// the loop reads them.
std::optional<ir::Kernel> body_by_rows(const ir::Loop& loop, const GpuTarget& target) {
  if (loop.resume != nullptr || !loop.body.checks.empty()) return std::nullopt;
  std::optional<ir::Kernel> body = joined_stages(loop.body);
  if (!body || !body->rows.is_entry_size()) return std::nullopt;

  // The width is undefined for a Scatter's target.
  std::unordered_map<const ir::Buffer*, ir::Expr> widths;
  for (const ir::Step& stage : body->stages) {
    const auto* scatter = stage.as<ir::Scatter>();
    const ir::Buffer* output = output_of(stage);
    const ir::Expr width = scatter != nullptr ? ir::Expr() : row_width(stage);
    const auto [known, is_new] = widths.emplace(output, width);
    if (scatter != nullptr ? !is_new || !has_own_targets(*scatter, loop, target) : known->second != width)
      return std::nullopt;
    if (output->role == ir::Role::temporary) body->locals.push_back(output);
  }
  for (const ir::Step& stage : body->stages) {
    const auto* product = stage.as<ir::MatMul>();
    if (product != nullptr && widths.contains(product->left) && widths.at(product->left) != product->depth)
      return std::nullopt;
    for (const ir::Expr node : ir::post_order(ir::expressions_of(stage))) {
      const auto width = node.op() == ir::Op::load ? widths.find(node->buffer) : widths.end();
      if (width == widths.end()) continue;
      if (!width->second.defined() || node->operands.size() != 2 ||
          !offset_in_row(node, body->rows, width->second))
        return std::nullopt;
    }
  }
  return body;
}

// The state stays in the tile from before the first iteration until after the last.
GpuKernel with_local_state(ir::Kernel body, const ir::Loop& loop, const Scheduling& scheduling) {
  Renaming state;
  std::vector<ir::Step> before;
  std::vector<ir::Step> after;
  for (const ir::Step& stage : body.stages) {
    const ir::Buffer* output = output_of(stage);
    if (stage.as<ir::Scatter>() != nullptr || output->role == ir::Role::temporary || state.contains(output))
      continue;
    const ir::Shape shape{body.rows, row_width(stage)};
    const ir::Buffer* local = state[output] =
        ir::new_buffer(ir::Role::variable, output->type, shape, output->name);
    body.locals.push_back(local);
    before.push_back(copy_of(local, output, shape));
    after.push_back(copy_of(output, local, shape));
  }
  for (ir::Step& stage : body.stages) rename_buffers(stage, state);
  body.stages.insert(body.stages.begin(), before.begin(), before.end());
  body.stages.insert(body.stages.end(), after.begin(), after.end());
  GpuKernel plan = chain_of(body, scheduling);
  plan.recurrence = {loop.counter, loop.trips, before.size(), plan.stages.size() - after.size()};
  return plan;
}

// Each iteration waits for the one before, so a tile takes as few rows as it can.
int64_t tile_rows_for(const GpuKernel& chain, int64_t takers, int64_t most) {
  const std::optional<int64_t> rows = likely(chain.rows);
  return rows ? power_of_two_within(std::min((2 * *rows - 1) / takers, most)) : most / 2;
}

}  // namespace

// Weights stay in registers while the rows are few. For many, tiles share the reading of them.
std::optional<GpuKernel> plan_recurrence(const ir::Loop& loop, const Scheduling& scheduling) {
  const GpuTarget& target = scheduling.target.gpu;
  const Chooser& chooser = scheduling.chooser;
  const std::optional<ir::Kernel> body = body_by_rows(loop, target);
  if (!body || !has_tile_stages(*body) || scheduling.options.gemm == Gemm::library) return std::nullopt;
  GpuKernel chain = with_local_state(*body, loop, scheduling);
  chain.subject = subject_of(*body);
  std::optional<GpuKernel> plan = with_tiles(
      chain,
      choose_tile_rows(chain, tile_rows_for(chain, target.blocks(), tuned::product_tile_rows), chooser));
  if (!plan || !chooser.decide(chain.subject, Knob::recurrent, true)) return std::nullopt;
  plan->threads = choose_threads(
      *plan, weights_of(*plan) >= tuned::heavy_cell_weights ? tuned::wide_threads : plan->threads, chooser);
  const bool can_stream = can_chain(*body, scheduling);

  std::vector<int64_t> sizes = team_sizes(chain, plan->threads, target);
  const int64_t fewest = sizes.empty() ? 0 : sizes.front();
  const int64_t most_held_rows = tuned::most_held_rows * target.blocks();
  const bool pays = !can_stream || likely(chain.rows).value_or(1) * fewest <= most_held_rows;
  sizes.push_back(0);
  const int64_t blocks = chooser.choose(chain.subject, Knob::team, pays ? fewest : 0, sizes);
  const int64_t teams = teams_at_once(std::max<int64_t>(blocks, 1), target);
  std::optional<GpuKernel> held = blocks == 0
                                      ? std::nullopt
                                      : with_team(chain, plan->threads, blocks,
                                                  tile_rows_for(chain, teams, tuned::most_held_rows), target);
  if (!held) {
    add_small_tiles(*plan, chain, 1, tuned::small_tile_rows * target.blocks(), chooser);
    return can_stream ? plan : std::nullopt;
  }
  const bool has_taller = held->tile_rows > 1;
  if (can_stream && may_have_few_rows(*plan, most_held_rows / blocks)) {
    add_variant(*plan, *std::move(held), plan->rows <= most_held_rows / blocks);
  } else {
    plan = std::move(held);
  }
  if (has_taller && may_have_few_rows(*plan, teams))
    add_variant(*plan, with_team(chain, plan->threads, blocks, 1, target).value(), plan->rows <= teams);
  return plan;
}

}  // namespace onnx2cpp::codegen::cuda
