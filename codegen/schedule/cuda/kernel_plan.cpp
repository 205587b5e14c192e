#include "codegen/schedule/cuda/kernel_plan.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/schedule/cuda/chains.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

using std::int64_t;

ir::Expr work_of(const ir::Step& stage) {
  if (const auto* map = stage.as<ir::Map>()) return ir::product(map->shape);
  if (const auto* reduce = stage.as<ir::Reduce>())
    return ir::product(reduce->shape) * ir::ceil_div(ir::product(reduce->reduced), 4);
  if (const auto* product = stage.as<ir::MatMul>())
    return product->rows * product->columns * ir::ceil_div(product->depth, 32);
  if (const auto* scatter = stage.as<ir::Scatter>()) return ir::product(scatter->shape);
  return stage.as<ir::Call>()->tasks * (tuned::small_work / tuned::usual_threads);
}

// A number of elements that isn't known may be large.
int lanes_over_grid(const ir::Reduce& reduce, int block_threads, const GpuTarget& target) {
  const ir::Expr elements = ir::product(reduce.shape);
  const int64_t assumed =
      likely(elements) ? estimate(elements) : std::max(estimate(elements), tuned::few_elements);
  return lanes_for(reduce, assumed, target.blocks() * tuned::usual_threads, block_threads);
}

// Or it may be small, and then each element needs more threads: the fewest, with many terms, a block each.
void add_variants_for_few(GpuKernel& plan, const ir::Reduce& reduce, const Scheduling& scheduling) {
  const ir::Expr elements = ir::product(reduce.shape);
  const ir::Expr terms = ir::product(reduce.reduced);
  if (likely(elements) || !elements.is_entry_size()) return;
  const auto add = [&](int lanes, ir::Expr is_small) {
    if (lanes < 4 * plan.smallest().lanes ||
        !scheduling.chooser.decide(plan.subject, Knob::small_variant, true))
      return;
    GpuKernel small = plan.smallest();
    small.lanes = lanes;
    add_variant(plan, std::move(small), is_small);
  };
  const int64_t blocks = scheduling.target.gpu.blocks();
  add(lanes_for(reduce, tuned::few_elements, blocks * tuned::usual_threads, plan.threads),
      elements <= 8 * tuned::few_elements);
  if (!likely(terms) && terms.is_entry_size() && typical(elements, 1) <= static_cast<double>(2 * blocks))
    add(plan.threads, elements <= 2 * blocks && plan.threads < terms);
}

// 0 unless the step picks the smallest keys of rows that are worth a block each.
int threads_for_selection(const ir::Step& step) {
  const auto* call = step.as<ir::Call>();
  if (call == nullptr || call->routine.function != "select_smallest" ||
      call->sizes[0]->high < tuned::fewest_block_keys)
    return 0;
  return static_cast<int>(
      power_of_two_within(std::clamp<int64_t>(2 * estimate(call->sizes[0]) - 1, 64, tuned::wide_threads)));
}

bool prefers_gemm(const ir::MatMul& product, const Scheduling& scheduling) {
  const bool has_many_rows = likely(product.rows).value_or(INT64_MAX) >= tuned::many_product_rows;
  const bool is_half = scheduling.options.precision == Precision::fp16 && has_many_rows;
  return estimate(product.depth * product.columns) >
         (is_half ? tuned::most_chained_weights : tuned::most_lone_weights);
}

bool takes_triples(const ir::MatMul& product, const Chooser& chooser) {
  const int64_t depth = product.depth.as_int().value_or(0);
  return has_packed_right(product) && product.rows == product.rows_per_matrix && depth % 4 == 0 &&
         depth <= tuned::deepest_tf32_gemm && has_fractions(*product.right->data) &&
         chooser.decide(product.output, Knob::tf32_triples, true);
}

ir::Expr blocks_for_variant(const GpuKernel& plan) {
  if (plan.attention) return plan.attention->tiles(plan.tile_rows);
  const ir::Expr tiles = ir::ceil_div(plan.rows, plan.tile_rows);
  if (plan.team && plan.team->blocks > 1) return ir::min(tiles, plan.team->most) * plan.team->blocks;
  if (plan.form != Form::grid) return tiles;
  const ir::Step& stage = plan.stages.front();
  if (const auto* reduce = stage.as<ir::Reduce>())
    return ir::ceil_div(ir::product(reduce->shape), plan.threads / plan.lanes);
  if (plan.scatter) return ir::ceil_div(plan.scatter->items(), plan.threads / plan.scatter->lanes);
  if (const auto* call = stage.as<ir::Call>()) return ir::ceil_div(call->tasks, plan.threads / plan.lanes);
  return ir::ceil_div(work_of(stage), plan.threads);
}

}  // namespace

int64_t estimate(ir::Expr size) {
  return static_cast<int64_t>(std::clamp(typical(size, tuned::likely_gpu_extent), 1.0, 0x1p60));
}

int64_t power_of_two_within(int64_t limit) {
  return static_cast<int64_t>(std::bit_floor(static_cast<std::uint64_t>(std::max<int64_t>(limit, 1))));
}

GpuKernel plan_kernel(const ir::Kernel& kernel, const Scheduling& scheduling, int region_threads) {
  if (attention_of(kernel, scheduling) != nullptr) return plan_attention(kernel, scheduling, region_threads);
  if (has_halos(kernel)) return plan_bands(kernel, scheduling);
  const ir::Step& first = kernel.stages.front();
  const ir::Buffer* subject = output_of(first);
  const auto* product = first.as<ir::MatMul>();
  if (kernel.stages.size() > 1 || product != nullptr) {
    std::optional<GpuKernel> chain = plan_chain(kernel, scheduling, region_threads);
    ensure(chain || (kernel.stages.size() == 1 && !takes_bytes(first)), "chains that don't fit were split");
    if (chain && (kernel.stages.size() > 1 || takes_bytes(first) ||
                  !scheduling.chooser.decide(subject, Knob::general, prefers_gemm(*product, scheduling))))
      return region_threads != 0
                 ? *std::move(chain)
                 : with_lone_rows(with_teams(*std::move(chain), kernel, scheduling), kernel, scheduling);
  }
  GpuKernel plan{
      product != nullptr ? Form::gemm : Form::grid, kernel.rows, kernel.stages, {}, region_threads, subject};
  if (product != nullptr) {
    plan.allows_half = scheduling.options.precision == Precision::fp16;
    plan.takes_triples =
        region_threads == 0 && !plan.allows_half && takes_triples(*product, scheduling.chooser);
    plan.is_for_library = scheduling.suits_library(*product);
    plan.threads = layout::gemm_threads;
    return plan;
  }
  const GpuTarget& target = scheduling.target.gpu;
  if (const auto* scatter = first.as<ir::Scatter>()) plan.scatter = plan_scatter(*scatter, target);
  const auto* reduce = first.as<ir::Reduce>();
  const int selectors = threads_for_selection(first);
  if (region_threads == 0) {
    const bool has_few_long = reduce != nullptr &&
                              lanes_over_grid(*reduce, most_threads, target) == most_threads &&
                              2 * estimate(ir::product(reduce->shape)) <= target.blocks();
    // Routines are long and diverge, so they are spread over many processors.
    const int usual = selectors != 0                    ? selectors
                      : first.as<ir::Call>() != nullptr ? 32
                      : has_few_long                    ? most_threads
                                                        : tuned::usual_threads;
    plan.threads = static_cast<int>(
        scheduling.chooser.choose(subject, Knob::threads, usual, doublings(64, tuned::wide_threads)));
  }
  if (selectors != 0) plan.lanes = plan.threads;
  if (plan.scatter && plan.scatter->moves_rows) plan.scatter->lanes = plan.threads;
  if (reduce == nullptr) return plan;
  plan.lanes = choose_lanes(plan, lanes_over_grid(*reduce, plan.threads, target), scheduling.chooser, 0);
  if (region_threads == 0) add_variants_for_few(plan, *reduce, scheduling);
  return plan;
}

// More than a warp must be the whole block.
int choose_lanes(const GpuKernel& plan, int usual, const Chooser& chooser, int piece) {
  std::vector<int64_t> legal = doublings(1, 32);
  legal.push_back(plan.threads);
  return static_cast<int>(chooser.choose(plan.subject, Knob::lanes, usual, legal, piece));
}

int lanes_for(const ir::Reduce& reduce, int64_t elements, int64_t available_threads, int block_threads) {
  const int64_t terms = estimate(ir::product(reduce.reduced));
  const bool may_be_long = terms >= tuned::long_reduction_terms || !likely(ir::product(reduce.reduced));
  if (may_be_long && elements * tuned::usual_threads <= available_threads) return block_threads;
  int64_t lanes = std::min(available_threads / elements, terms / 2);
  // Where terms lie side by side in memory, neighbouring threads should read them.
  if (!reduce.reduced.empty() && terms >= 32) {
    const ir::Expr last = ir::indices(reduce.reduced, reduce.shape.size()).back();
    for (const ir::Expr load : ir::find_all(reduce.value, ir::Op::load)) {
      const bool is_dense = load->operands.size() == 2 && !last.is_constant() &&
                            ir::stride_of(load.operand(1), last) == ir::Expr(1);
      if (is_dense && load->buffer->role != ir::Role::constant) lanes = std::max(lanes, terms / 8);
    }
  }
  return static_cast<int>(power_of_two_within(std::min<int64_t>(lanes, 32)));
}

ir::Expr blocks_for(const GpuKernel& plan) {
  const ir::Expr blocks = blocks_for_variant(plan);
  return plan.small == nullptr ? blocks : ir::select(plan.is_small, blocks_for(*plan.small), blocks);
}

bool is_total(const ir::Kernel& kernel, const GpuTarget& target) {
  const auto* reduce = kernel.stages.size() == 1 ? kernel.stages[0].as<ir::Reduce>() : nullptr;
  return reduce != nullptr && ir::product(reduce->shape).is(1) &&
         lanes_over_grid(*reduce, most_threads, target) == most_threads;
}

ir::Expr blocks_in_region(const ir::Kernel& kernel, const GpuTarget& target) {
  if (is_total(kernel, target)) return 1;
  ir::Expr most = 1;
  for (const ir::Step& stage : kernel.stages) most = ir::max(most, work_of(stage));
  return ir::ceil_div(most, tuned::small_work);
}

}  // namespace onnx2cpp::codegen::cuda
