#include <algorithm>
#include <bit>
#include <span>
#include <utility>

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

ir::Step piece_of(const ir::Kernel& kernel, std::size_t first, std::size_t end) {
  const std::span<const ir::Step> stages(kernel.stages);
  ir::Kernel piece{kernel.rows,
                   {},
                   {},
                   end == stages.size() ? kernel.refusal : "the chain doesn't suit one block of the GPU"};
  const std::span<const ir::Step> later = stages.subspan(end);
  for (const ir::Step& stage : stages.subspan(first, end - first)) {
    const ir::Buffer* output = output_of(stage);
    piece.stages.push_back(stage);
    if (end - first > 1 && std::count(kernel.locals.begin(), kernel.locals.end(), output) != 0 &&
        std::none_of(later.begin(), later.end(), [&](const ir::Step& other) { return reads(other, output); }))
      piece.locals.push_back(output);
  }
  ir::Step step{std::move(piece)};
  for (std::size_t stage = end; stage-- > first;) credit_nodes(step, stages[stage].nodes);
  return step;
}

// Each block of a chain reads all its weights, unless a team holds them. With few rows the general kernel is
// quicker, since its blocks share the columns.
bool reads_too_much(const GpuKernel& plan, const ir::Kernel& kernel, const Scheduling& scheduling) {
  const auto is_heavy = [&](const ir::Step& stage) {
    const auto* product = stage.as<ir::MatMul>();
    return product != nullptr && !is_on_tensor_cores(stage, plan) &&
           weights_of(*product) >= tuned::fewest_shared_weights;
  };
  const auto heavy = std::ranges::find_if(kernel.stages, is_heavy);
  if (heavy == kernel.stages.end() || typical(plan.rows, 1) > tuned::most_sharing_rows) return false;
  return with_teams(plan, kernel, scheduling).shared_team() == nullptr &&
         scheduling.chooser.decide(output_of(*heavy), Knob::general, true);
}

// 1 unless it should be split.
std::int64_t parts_for(const ir::Reduce& reduce, const Scheduling& scheduling) {
  const ir::Expr terms = ir::product(reduce.reduced);
  const std::int64_t elements = ir::product(reduce.shape).as_int().value_or(0);
  const bool finds_position =
      reduce.combine == ir::Combine::arg_min || reduce.combine == ir::Combine::arg_max;
  const std::int64_t blocks = scheduling.target.gpu.blocks();
  if (finds_position || reduce.value.type() != reduce.output->type || !terms.is_entry_size() ||
      terms->high < tuned::long_reduction_terms || elements == 0 || elements > blocks)
    return 1;
  const bool pays =
      likely(terms).value_or(terms->high) >= tuned::fewest_split_terms && elements <= blocks / 4;
  return scheduling.chooser.choose(reduce.output, Knob::parts,
                                   pays ? power_of_two_within(blocks / elements) : 1, {1, 4, 16, 64, 256});
}

// Leaves the joining of the parts in the Reduce, and returns the one that makes them.
ir::Reduce split_off_parts(ir::Reduce& reduce, std::int64_t parts) {
  const std::size_t rank = reduce.shape.size();
  const ir::Expr terms = ir::product(reduce.reduced);
  const ir::Expr share = ir::ceil_div(terms, parts);
  const ir::Expr term = ir::index(rank, parts) * share + ir::index(rank + 1, share);
  ir::Index index = ir::indices(reduce.shape);
  for (const ir::Expr position : ir::delinearize(term, reduce.reduced)) index.push_back(position);
  ir::Shape shape = reduce.shape;
  shape.emplace_back(parts);
  const ir::Buffer* partial =
      ir::new_buffer(ir::Role::temporary, reduce.output->type, shape, reduce.output->name);
  const ir::Expr value = ir::masked(term < terms, reindexed(reduce.value, index),
                                    ir::identity_of(reduce.combine, partial->type));
  reduce.reduced = {parts};
  reduce.value = ir::load(partial, {ir::linearize(ir::indices(shape), shape)});
  return {partial, shape, {share}, reduce.combine, value};
}

// One axis of terms takes no division, where they lie evenly.
void merge_terms(ir::Reduce& reduce) {
  if (reduce.reduced.size() < 2) return;
  const ir::Expr term = ir::index(reduce.shape.size(), ir::product(reduce.reduced));
  ir::Index index = ir::indices(reduce.shape);
  for (const ir::Expr position : ir::delinearize(term, reduce.reduced)) index.push_back(position);
  const ir::Expr value = reindexed(reduce.value, index);
  if (std::ranges::any_of(ir::post_order({value}), [&](ir::Expr node) {
        return (node.op() == ir::Op::floor_div || node.op() == ir::Op::floor_mod) && !node->reads_memory &&
               node.uses_index(reduce.shape.size());
      }))
    return;
  reduce.reduced = {ir::product(reduce.reduced)};
  reduce.value = value;
}

// The terms that differ only along a window's channels have the same masks and divisions.
void join_terms_by_fours(ir::Reduce& reduce) {
  const std::int64_t channels = reduce.reduced.size() < 2 ? 0 : reduce.reduced.back().as_int().value_or(0);
  if (reduce.combine != ir::Combine::sum || channels < tuned::fewest_joined_channels || channels % 4 != 0 ||
      ir::product(reduce.reduced)->low < tuned::long_reduction_terms / 4 ||
      ir::post_order({reduce.value}).size() > tuned::most_batched_nodes / 2)
    return;
  reduce.reduced.back() = channels / 4;
  ir::Index index = ir::indices(reduce.shape);
  for (const ir::Expr term : ir::indices(reduce.reduced, index.size())) index.push_back(term);
  ir::Expr sum = ir::substitute_indices(reduce.value, index);
  for (int part = 1; part < 4; ++part) {
    index.back() = index.back() + channels / 4;
    const ir::Expr term = ir::substitute_indices(reduce.value, index);
    sum = is_own_product(term) ? ir::apply(ir::Op::fma, {term.operand(0), term.operand(1), sum}) : sum + term;
  }
  reduce.value = sum;
}

}  // namespace

void split_unfit_chains(ir::Program& program, const Scheduling& scheduling) {
  const auto fits = [&](const ir::Step& step) {
    const ir::Kernel& kernel = *step.as<ir::Kernel>();
    const std::optional<GpuKernel> plan = plan_chain(kernel, scheduling, 0);
    return plan && !reads_too_much(*plan, kernel, scheduling);
  };
  ir::for_each_block(program.body, [&](ir::Block& block) {
    std::vector<ir::Step> steps;
    for (ir::Step& step : block.steps) {
      const auto* kernel = step.as<ir::Kernel>();
      if (kernel == nullptr || kernel->stages.size() == 1 || attention_of(*kernel, scheduling) != nullptr ||
          fits(step)) {
        steps.push_back(std::move(step));
        continue;
      }
      for (std::size_t first = 0, end = 1; first < kernel->stages.size(); first = end++) {
        while (end < kernel->stages.size() && fits(piece_of(*kernel, first, end + 1))) ++end;
        steps.push_back(piece_of(*kernel, first, end));
      }
    }
    block.steps = std::move(steps);
  });
}

// Within a loop or a branch the second kernel might cost a barrier over the grid.
void split_long_reductions(ir::Program& program, const Scheduling& scheduling) {
  std::vector<ir::Step> steps;
  for (ir::Step& step : program.body.steps) {
    auto* kernel = step.as<ir::Kernel>();
    auto* reduce =
        kernel != nullptr && kernel->stages.size() == 1 ? kernel->stages[0].as<ir::Reduce>() : nullptr;
    if (reduce != nullptr) join_terms_by_fours(*reduce);
    if (reduce != nullptr) merge_terms(*reduce);
    if (const std::int64_t parts = reduce == nullptr ? 1 : parts_for(*reduce, scheduling); parts > 1) {
      const ir::Step first{split_off_parts(*reduce, parts), step.nodes};
      steps.push_back(
          {ir::Kernel{kernel->rows, {first}, {}, "many blocks share a long reduction"}, step.nodes});
    }
    steps.push_back(std::move(step));
  }
  program.body.steps = std::move(steps);
}

}  // namespace onnx2cpp::codegen::cuda
