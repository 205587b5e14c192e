#include "codegen/cuda/kernel_plan.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "codegen/cuda/chain_plan.hpp"
#include "codegen/cuda/scatter_plan.hpp"
#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/passes/limits.hpp"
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
  return stage.as<ir::Call>()->tasks * (small_work / usual_threads);
}

// A number of elements that isn't known may be large.
int lanes_over_grid(const ir::Reduce& reduce, int block_threads) {
  const ir::Expr elements = ir::product(reduce.shape);
  const int64_t assumed =
      elements.is_constant() ? estimate(elements) : std::max<int64_t>(estimate(elements), 1024);
  return lanes_for(reduce, assumed, typical_blocks * usual_threads, block_threads);
}

// Or it may be small, and then each element needs more threads.
void share_reduction(KernelPlan& plan, const ir::Reduce& reduce) {
  constexpr int64_t few_elements = 1024;
  const ir::Expr elements = ir::product(reduce.shape);
  plan.lanes = lanes_over_grid(reduce, plan.threads);
  const int lanes = lanes_for(reduce, few_elements, typical_blocks * usual_threads, plan.threads);
  if (elements.is_constant() || !elements.is_entry_size() || lanes < 4 * plan.lanes) return;
  KernelPlan small = plan;
  small.lanes = lanes;
  plan.small = std::make_shared<KernelPlan>(std::move(small));
  plan.is_small = elements <= 8 * few_elements;
}

ir::Expr blocks_for_variant(const KernelPlan& plan) {
  if (plan.form != Form::grid) return ir::ceil_div(plan.rows, plan.tile_rows);
  const ir::Step& stage = plan.stages.front();
  if (const auto* reduce = stage.as<ir::Reduce>())
    return ir::ceil_div(ir::product(reduce->shape), plan.threads / plan.lanes);
  if (const auto* scatter = stage.as<ir::Scatter>()) {
    const ScatterPlan shares = plan_scatter(*scatter);
    return ir::ceil_div(shares.items(), plan.threads / shares.lanes);
  }
  if (const auto* call = stage.as<ir::Call>()) return ir::ceil_div(call->tasks, plan.threads);
  return ir::ceil_div(work_of(stage), plan.threads);
}

}  // namespace

std::size_t KernelPlan::end_of_run(std::size_t stage) const {
  for (; allows_half && stage + 1 < stages.size(); ++stage) {
    const ir::Buffer* between = output_of(stages[stage]);
    const auto* next = stages[stage + 1].as<ir::MatMul>();
    const auto readers =
        std::ranges::count_if(stages, [&](const ir::Step& step) { return reads(step, between); });
    if (next == nullptr || next->left != between || !locals.contains(between) || readers != 1) break;
  }
  return stage;
}

bool KernelPlan::uses_half(const ir::MatMul& product) const {
  return allows_half && (form == Form::rows || (tile_rows >= 16 && *product.depth.as_int() >= 16));
}

int64_t estimate(ir::Expr size) { return static_cast<int64_t>(std::clamp(typical(size, 256), 1.0, 0x1p60)); }

int64_t power_of_two_within(int64_t limit) {
  return static_cast<int64_t>(std::bit_floor(static_cast<std::uint64_t>(std::max<int64_t>(limit, 1))));
}

const ir::Buffer* output_of(const ir::Step& stage) { return ir::writes_of(stage).front(); }

bool reads(const ir::Step& stage, const ir::Buffer* buffer) {
  const std::vector<const ir::Buffer*> buffers = ir::reads_of(stage);
  return std::find(buffers.begin(), buffers.end(), buffer) != buffers.end();
}

bool has_packed_right(const ir::MatMul& product) {
  return product.right->data && product.depth.as_int().value_or(0) > 0 &&
         product.columns.as_int().value_or(0) > 0;
}

bool is_for_library(const ir::MatMul& product, const Options& options) {
  return suits_library(product, {Device::cuda, options.gemm, options.precision});
}

KernelPlan plan_kernel(const ir::Kernel& kernel, const Options& options, int region_threads) {
  const ir::Step& first = kernel.stages.front();
  const auto* product = first.as<ir::MatMul>();
  if (kernel.stages.size() > 1 || (product != nullptr && !prefers_gemm(*product, options))) {
    if (std::optional<KernelPlan> chain = plan_chain(kernel, options, region_threads))
      return *std::move(chain);
    ensure(kernel.stages.size() == 1, "chains that don't fit were split");
  }
  KernelPlan plan{
      product != nullptr ? Form::gemm : Form::grid, kernel.rows, kernel.stages, {}, region_threads};
  const auto* reduce = first.as<ir::Reduce>();
  if (region_threads != 0) {
    if (reduce != nullptr) plan.lanes = lanes_over_grid(*reduce, plan.threads);
    return plan;
  }
  // Routines are long and diverge, so they are spread over many processors.
  plan.threads = first.as<ir::Call>() != nullptr ? 32 : usual_threads;
  if (reduce == nullptr) return plan;
  if (lanes_over_grid(*reduce, most_threads) == most_threads && estimate(ir::product(reduce->shape)) <= 64)
    plan.threads = most_threads;
  share_reduction(plan, *reduce);
  return plan;
}

int lanes_for(const ir::Reduce& reduce, int64_t elements, int64_t available_threads, int block_threads) {
  const int64_t terms = estimate(ir::product(reduce.reduced));
  const bool may_be_long = terms >= 1024 || !ir::product(reduce.reduced).is_constant();
  if (may_be_long && elements * 256 <= available_threads) return block_threads;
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

ir::Expr blocks_for(const KernelPlan& plan) {
  const ir::Expr blocks = blocks_for_variant(plan);
  return plan.small == nullptr ? blocks : ir::select(plan.is_small, blocks_for_variant(*plan.small), blocks);
}

bool is_total(const ir::Kernel& kernel) {
  const auto* reduce = kernel.stages.size() == 1 ? kernel.stages[0].as<ir::Reduce>() : nullptr;
  return reduce != nullptr && ir::product(reduce->shape).is(1) &&
         lanes_over_grid(*reduce, most_threads) == most_threads;
}

ir::Expr blocks_in_region(const ir::Kernel& kernel) {
  if (is_total(kernel)) return 1;
  ir::Expr most = 1;
  for (const ir::Step& stage : kernel.stages) most = ir::max(most, work_of(stage));
  return ir::ceil_div(most, small_work);
}

}  // namespace onnx2cpp::codegen::cuda
