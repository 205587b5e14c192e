// Which axis of a nest goes in the lanes.

#include <cmath>
#include <unordered_set>

#include "codegen/passes/analysis.hpp"
#include "codegen/schedule/cpu/loop_nests.hpp"
#include "codegen/schedule/vector_forms.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

bool is_library_call(Op op) { return op == Op::pow || op == Op::rem || op > Op::sqrt; }

double scalar_cost(Expr node) {
  const Op op = node.op();
  if (op <= Op::index) return 0;
  if (op == Op::div || op == Op::sqrt || op == Op::floor_div || op == Op::floor_mod)
    return tuned::division_cost;
  if (op == Op::min || op == Op::max || op == Op::round || node.type() == DType::float16)
    return tuned::extreme_cost;
  if (is_library_call(op)) return tuned::library_call_cost;
  return node.type() == DType::int64 && !node->reads_memory ? tuned::index_cost : 1;
}

// Of the part that a loop over these positions can't hoist.
double scalar_cost(Expr root, std::uint64_t positions) {
  double cost = 0;
  for (const Expr node : post_order({root}))
    cost += (node->index_mask & positions) != 0 ? scalar_cost(node) : 0;
  return cost;
}

double access_cost(Expr offset, Expr lane_index, double used_lanes) {
  return stride_of(offset, lane_index) == Expr(1) ? 1 : tuned::strided_lane_cost * used_lanes;
}

double vector_cost(Expr root, Expr lane_index, double used_lanes, double lanes) {
  double cost = 0;
  const std::vector<Expr> nodes = post_order({root});
  std::unordered_set<Expr> needed{root};
  for (auto next = nodes.rbegin(); next != nodes.rend(); ++next) {
    const Expr node = *next;
    if (!needed.contains(node) || (node->index_mask & lane_index->index_mask) == 0) continue;
    if (!has_vector_form(node, lane_index)) {
      cost += used_lanes * (scalar_cost(node, lane_index->index_mask) + tuned::insertion_cost);
    } else if (node.op() == Op::load) {
      cost += access_cost(node.operand(1), lane_index, used_lanes);
    } else if (is_vector_source(node, lane_index)) {
      cost += tuned::vector_source_cost;
    } else {
      cost += has_vector_math(node.op())   ? tuned::vector_math_cost
              : is_library_call(node.op()) ? lanes * tuned::library_call_cost
              : node.op() == Op::div       ? tuned::division_cost + 1
                                           : 1;
      needed.insert(node->operands.begin(), node->operands.end());
    }
  }
  return cost;
}

}  // namespace

bool may_use_lanes(const Nest& nest, std::size_t axis) {
  const Expr lane_index = index(axis, nest.all_extents()[axis]);
  if (lane_index.is_constant()) return false;
  if (nest.value.type() == DType::int32) {
    return !nest.is_scatter && nest.reduced.empty() && stride_of(nest.offset, lane_index) == Expr(1) &&
           nest.value.uses_index(axis) && has_vector_form(nest.value, lane_index);
  }
  if (!is_lane_type(nest.value.type())) return false;
  if (nest.is_scatter) {
    return axis + 1 == nest.shape.size() && !nest.mask.uses_index(axis) &&
           stride_of(nest.offset, lane_index) == Expr(1) &&
           (nest.combine == Combine::replace || nest.value.type() == DType::float32);
  }
  if (!nest.reduced.empty() && (nest.value.type() != DType::float32 || nest.combine > Combine::max))
    return false;
  return axis >= nest.shape.size() || stride_of(nest.offset, lane_index).has_value();
}

std::optional<std::size_t> transposed_axis(const Nest& nest, std::size_t lane_axis, const CpuTarget& target) {
  const auto is_adjacent = [&](std::size_t axis) {
    return stride_of(nest.offset, index(axis, nest.shape[axis])) == Expr(1);
  };
  const auto is_long = [&](std::size_t axis) {
    return typical(nest.shape[axis]) >= static_cast<double>(target.lanes);
  };
  if (nest.is_scatter || !nest.reduced.empty() || !is_long(lane_axis) || is_adjacent(lane_axis))
    return std::nullopt;
  for (std::size_t axis = 0; axis < nest.shape.size(); ++axis) {
    if (is_long(axis) && is_adjacent(axis)) return axis;
  }
  return std::nullopt;
}

std::optional<std::size_t> cheapest_lane_axis(const Nest& nest, const CpuTarget& target) {
  const Shape extents = nest.all_extents();
  const auto lanes = static_cast<double>(target.lanes);
  const double terms = std::max(typical(nest.reduced), 1.0);
  double least = scalar_cost(nest.value, ~std::uint64_t{0}) +
                 (nest.reduced.empty() ? tuned::store_cost : tuned::scalar_join_cost);
  std::optional<std::size_t> best;
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    if (!may_use_lanes(nest, axis)) continue;
    const Expr lane_index = index(axis, extents[axis]);
    const double extent = typical(extents[axis]);
    const double used_lanes = extent / std::ceil(extent / lanes);
    const double output_cost =
        axis >= nest.shape.size() ? tuned::horizontal_cost
        : transposed_axis(nest, axis, target)
            ? tuned::transposition_cost / used_lanes
            : tuned::store_cost * access_cost(nest.offset, lane_index, used_lanes) / used_lanes;
    const double cost =
        (vector_cost(nest.value, lane_index, used_lanes, lanes) + 1) / used_lanes + output_cost / terms;
    if (cost <= least) {
      least = cost;
      best = axis;
    }
  }
  return best;
}

}  // namespace onnx2cpp::codegen::cpu
