#include <algorithm>
#include <bit>
#include <optional>

#include "codegen/passes/analysis.hpp"
#include "codegen/schedule/cuda/kernel_plan.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

// What is left of an offset without an axis, if the offset tells that axis's index: as its lowest digit, or
// as its highest.
std::optional<ir::Expr> without_axis(ir::Expr offset, ir::Expr index, ir::Expr extent) {
  const std::optional<ir::Expr> stride = ir::stride_of(offset, index);
  if (!stride || !stride->is_size() || stride->is(0)) return std::nullopt;
  const ir::Expr rest = offset - *stride * index;
  if (stride->is(1)) {
    if (const auto higher = ir::exact_quotient(rest, extent)) return higher;
  }
  const std::optional<ir::Expr> highest = ir::upper_bound(rest);
  if (rest->low >= 0 && highest && (*highest < *stride).is(1)) return rest;
  return std::nullopt;
}

// A start that all updates share moves them alike.
ir::Expr without_start(ir::Expr offset, std::size_t rank) {
  const ir::Expr start = ir::substitute_indices(offset, ir::Index(rank, 0));
  const ir::Expr rest = offset - start;
  return !rest->reads_memory && rest->low >= 0 ? rest : offset;
}

}  // namespace

ScatterPlan plan_scatter(const ir::Scatter& scatter, const GpuTarget& target) {
  const std::size_t rank = scatter.shape.size();
  const ir::Index index = ir::indices(scatter.shape);
  ScatterPlan plan{ir::Shape(rank, 1), scatter.shape, without_start(scatter.offset, rank)};
  for (bool has_changed = true; has_changed;) {
    has_changed = false;
    for (std::size_t axis = 0; axis < rank; ++axis) {
      if (plan.walked[axis].is(1)) continue;
      const std::optional<ir::Expr> rest = without_axis(plan.key, index[axis], scatter.shape[axis]);
      if (!rest) continue;
      plan.key = *rest;
      std::swap(plan.parallel[axis], plan.walked[axis]);
      has_changed = true;
    }
  }
  // A walk of unknown length may be long, and the positions beside it few.
  const double walked = typical(ir::product(plan.walked));
  const double positions = typical(ir::product(plan.parallel), tuned::likely_scatter_extent);
  if (walked < tuned::fewest_warp_updates || positions >= tuned::many_scatter_positions) return plan;
  plan.moves_rows = positions >= tuned::fewest_row_columns &&
                    std::ranges::none_of(ir::indices(plan.parallel), [&](ir::Expr position) {
                      return ((plan.key->index_mask | scatter.mask->index_mask) & position->index_mask) != 0;
                    });
  if (plan.moves_rows) {
    plan.owners = power_of_two_within(
        static_cast<std::int64_t>(std::min(walked / 8, static_cast<double>(target.blocks()))));
    return plan;
  }
  plan.lanes = 32;
  plan.owners = static_cast<std::int64_t>(std::bit_floor(
      static_cast<std::uint64_t>(std::max(std::min(walked / 32, tuned::scatter_warps / positions), 1.0))));
  return plan;
}

}  // namespace onnx2cpp::codegen::cuda
