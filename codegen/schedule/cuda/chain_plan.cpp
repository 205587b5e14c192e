#include <algorithm>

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

bool starts_with_stencil(const GpuKernel& plan) {
  const auto* head = plan.stages.front().as<ir::Map>();
  return head != nullptr &&
         std::ssize(ir::find_all(head->value, ir::Op::load)) >= tuned::fewest_stencil_loads;
}

// Beside the tensor cores a stencil is most of the work, and its masks most of that. A thread that takes a
// whole short line has none along it, which pays where the tiles are many.
std::optional<GpuKernel> with_lines(GpuKernel chain, int64_t blocks, const Chooser& chooser) {
  if (!chain.allows_half || weights_of(chain) == 0 || !starts_with_stencil(chain)) return std::nullopt;
  for (const ir::Expr node : ir::find_all(chain.stages.front().as<ir::Map>()->value, ir::Op::floor_div)) {
    const int64_t divisor = node.operand(1).as_int().value_or(0);
    if (node.operand(0) == ir::index(0, chain.rows) && divisor > tuned::longest_strip &&
        divisor <= 2 * tuned::longest_strip && ir::exact_quotient(chain.rows, divisor))
      chain.line_rows = divisor;
  }
  const int64_t line = chain.line_rows;
  const int64_t plain_rows = tuned::product_tile_rows / 2;
  const int64_t most_plain_rows = tuned::most_small_tiles * plain_rows * blocks;
  if (line == 0 || likely(chain.rows).value_or(INT64_MAX) <= most_plain_rows) return std::nullopt;
  std::optional<GpuKernel> plan =
      with_tiles(chain, chooser.choose(chain.subject, Knob::tile_rows, tuned::most_tile_lines * line,
                                       doublings(line, tuned::most_tile_lines * line)));
  if (!plan) return plan;
  plan->threads = choose_threads(*plan, plan->threads, chooser);
  chain.line_rows = 0;
  add_small_tiles(*plan, chain, plain_rows, most_plain_rows, chooser);
  return plan;
}

// A stencil's loads and its product overlap where two blocks share a multiprocessor. That is worth reading
// light weights twice as often.
int64_t product_tile_rows(const GpuKernel& plan) {
  return starts_with_stencil(plan) && weights_of(plan) <= tuned::most_lone_weights
             ? tuned::product_tile_rows / 2
             : tuned::product_tile_rows;
}

// A larger tile reads the weights less often, and a smaller one gives more blocks.
int64_t preferred_tile_rows(const GpuKernel& plan, bool is_in_region, int64_t blocks) {
  const int64_t weights = weights_of(plan);
  int64_t widest = 1;
  for (const ir::Step& stage : plan.stages) {
    const auto* reduce = stage.as<ir::Reduce>();
    const int64_t terms = reduce == nullptr ? 1 : estimate(ir::product(reduce->reduced));
    widest = std::max(widest, *row_width(stage).as_int() * std::min<int64_t>(terms, 1 << 20));
  }
  int64_t rows =
      weights > 0
          ? product_tile_rows(plan)
          : power_of_two_within(std::min<int64_t>(tuned::tile_elements / widest, tuned::usual_threads));
  if (const auto known = likely(plan.rows)) {
    // One block would take a second tile after the first.
    if (is_in_region && weights > 0 && *known <= 4 * tuned::product_tile_rows)
      rows = 4 * tuned::product_tile_rows;
    const int64_t share = is_in_region || *known * (widest + weights / 64) <= tuned::small_work
                              ? 2 * *known - 1
                              : (2 * *known - 1) / blocks;
    rows = std::min(rows, power_of_two_within(share));
  }
  return rows;
}

// A host's call pays for each block, and the tensor cores take twice a small tile in the same time.
int64_t small_tile_rows(const GpuKernel& chain) {
  const bool is_light = std::ranges::all_of(chain.stages, [](const ir::Step& stage) {
    const auto* product = stage.as<ir::MatMul>();
    return product == nullptr || weights_of(*product) <= tuned::most_lone_weights;
  });
  return chain.is_for_host_call && is_light ? 2 * tuned::small_tile_rows : tuned::small_tile_rows;
}

// Where a batch is free and an image is not, the batch is most often 1.
void add_variant_for_few_rows(GpuKernel& plan, const GpuKernel& chain, int64_t blocks,
                              const Chooser& chooser) {
  const auto fewest = static_cast<int64_t>(std::min(typical(plan.rows, 1), 0x1p40));
  const int64_t rows = fewest >= tuned::fewest_image_rows ? power_of_two_within((2 * fewest - 1) / blocks)
                                                          : small_tile_rows(chain);
  const int64_t tiles = std::min(plan.tile_rows / 2 / rows, tuned::most_small_tiles);
  add_small_tiles(plan, chain, rows, tiles * rows * blocks, chooser);
}

}  // namespace

// A stage takes a tile's threads about as long for one row as for all that the tile has room for.
GpuKernel with_lone_rows(GpuKernel plan, const ir::Kernel& kernel, const Scheduling& scheduling) {
  if (plan.form != Form::tiles || plan.smallest().tile_rows == 1 ||
      !may_have_few_rows(plan, tuned::small_tile_rows))
    return plan;
  add_small_tiles(plan, chain_of(kernel, scheduling), 1, scheduling.target.gpu.multiprocessors,
                  scheduling.chooser);
  return plan;
}

std::optional<GpuKernel> plan_chain(const ir::Kernel& kernel, const Scheduling& scheduling,
                                    int region_threads, bool is_for_host_call) {
  const bool is_in_region = region_threads != 0;
  if (!can_chain(kernel, scheduling) || kernel.stages.front().as<ir::Scatter>() != nullptr)
    return std::nullopt;
  GpuKernel chain = chain_of(kernel, scheduling);
  chain.is_for_host_call = is_for_host_call;
  if (auto rows = with_thread_rows(chain, scheduling, region_threads)) return rows;
  const Chooser& chooser = scheduling.chooser;
  const int64_t blocks = scheduling.target.gpu.blocks();
  if (auto lines = is_in_region ? std::nullopt : with_lines(chain, blocks, chooser)) return lines;
  std::optional<GpuKernel> plan = chain.rows.is(1) ? with_tiles(in_levels(chain), 1) : std::nullopt;
  if (!plan)
    plan =
        with_tiles(chain, choose_tile_rows(chain, preferred_tile_rows(chain, is_in_region, blocks), chooser));
  if (!plan) return std::nullopt;
  plan->threads = is_in_region ? region_threads : choose_threads(*plan, plan->threads, chooser);
  if (!is_in_region && weights_of(*plan) >= tuned::fewest_varied_weights)
    add_variant_for_few_rows(*plan, chain, blocks, chooser);
  return plan;
}

}  // namespace onnx2cpp::codegen::cuda
