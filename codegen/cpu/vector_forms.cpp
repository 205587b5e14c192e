#include "codegen/cpu/vector_forms.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "codegen/passes/analysis.hpp"
#include "rmodel/ir/bounds.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

// Costs are in about half cycles, for a machine of this many lanes.
constexpr double typical_lanes = 8;
constexpr double store_penalty = 1.5;  // Against a load: it fetches its cache line too, and writes it back.
constexpr double horizontal_cost = 8;
constexpr double transposition_cost = 6;  // Of one vector, with its store.
constexpr double library_call_cost = 30;

bool is_library_call(Op op) { return op == Op::pow || op == Op::rem || op > Op::sqrt; }

double scalar_cost(Expr node) {
  if (node.op() <= Op::index) return 0;
  if (node.op() == Op::div || node.op() == Op::sqrt || node.op() == Op::floor_div ||
      node.op() == Op::floor_mod)
    return 5;
  if (node.op() == Op::min || node.op() == Op::max || node.op() == Op::round || node.type() == DType::float16)
    return 4;
  if (is_library_call(node.op())) return library_call_cost;
  return node.type() == DType::int64 && !node->reads_memory ? 0.1 : 1;
}

// Of the part that a loop over these positions can't hoist.
double scalar_cost(Expr root, std::uint64_t positions) {
  double cost = 0;
  for (const Expr node : post_order({root}))
    cost += (node->index_mask & positions) != 0 ? scalar_cost(node) : 0;
  return cost;
}

double access_cost(Expr offset, Expr lane_index, double used_lanes) {
  return stride_of(offset, lane_index) == Expr(1) ? 1 : 1.25 * used_lanes;
}

double vector_cost(Expr root, Expr lane_index, double used_lanes) {
  double cost = 0;
  const std::vector<Expr> nodes = post_order({root});
  std::unordered_set<Expr> needed{root};
  for (auto next = nodes.rbegin(); next != nodes.rend(); ++next) {
    const Expr node = *next;
    if (!needed.contains(node) || (node->index_mask & lane_index->index_mask) == 0) continue;
    if (!has_vector_form(node, lane_index)) {
      cost += used_lanes * (scalar_cost(node, lane_index->index_mask) + 2);
    } else if (node.op() == Op::load) {
      cost += access_cost(node.operand(1), lane_index, used_lanes);
    } else if (is_vector_source(node, lane_index)) {
      cost += 4;
    } else {
      const bool is_per_lane = is_library_call(node.op()) && !has_vector_math(node.op());
      cost += is_per_lane                  ? typical_lanes * library_call_cost
              : has_vector_math(node.op()) ? 16
              : node.op() == Op::div       ? 6
                                           : 1;
      needed.insert(node->operands.begin(), node->operands.end());
    }
  }
  return cost;
}

bool may_use_lanes(const Nest& nest, std::size_t axis, Expr lane_index) {
  if (lane_index.is_constant()) return false;
  if (nest.is_scatter) {
    return axis + 1 == nest.shape.size() && !nest.mask.uses_index(axis) &&
           stride_of(nest.offset, lane_index) == Expr(1) &&
           (nest.combine == Combine::replace || nest.value.type() == DType::float32);
  }
  if (!nest.reduced.empty() && (nest.value.type() != DType::float32 || nest.combine > Combine::max))
    return false;
  return axis >= nest.shape.size() || stride_of(nest.offset, lane_index).has_value();
}

}  // namespace

bool is_lane_type(DType type) {
  return type == DType::float32 || (bit_width(type) <= 16 && type != DType::bfloat16);
}

bool has_vector_math(Op op) {
  return op == Op::exp || op == Op::expm1 || op == Op::log || op == Op::log1p || op == Op::sigmoid ||
         op == Op::tanh || op == Op::erf;
}

std::optional<std::int64_t> slope_of_comparison(Expr node, Expr lane_index) {
  constexpr std::int64_t steepest = 1 << 16;
  if ((node.op() != Op::less_equal && node.op() != Op::equal) || !is_tame(node.operand(0)) ||
      !is_tame(node.operand(1)))
    return std::nullopt;
  const auto slope = stride_of(node.operand(1) - node.operand(0), lane_index).value_or(0).as_int();
  return slope && *slope != 0 && std::abs(*slope) <= steepest ? slope : std::nullopt;
}

std::vector<Expr> wide_terms(Expr node, Expr lane_index) {
  if (node.op() != Op::cast || node.type() != DType::float32 || node.operand(0).type() != DType::int32)
    return {};
  const Expr sum = node.operand(0);
  std::vector<Expr> terms = sum.op() == Op::add ? sum->operands : std::vector{sum};
  const bool are_vectors = std::all_of(terms.begin(), terms.end(), [&](Expr term) {
    return (term->index_mask & lane_index->index_mask) == 0 ||
           (term.op() == Op::load && term.operand(0).is(1) &&
            stride_of(term.operand(1), lane_index) == Expr(1));
  });
  return are_vectors ? terms : std::vector<Expr>{};
}

bool is_vector_source(Expr node, Expr lane_index) {
  return node.op() == Op::load || slope_of_comparison(node, lane_index) ||
         !wide_terms(node, lane_index).empty();
}

bool has_vector_form(Expr node, Expr lane_index) {
  if (slope_of_comparison(node, lane_index) || !wide_terms(node, lane_index).empty()) return true;
  if (!is_lane_type(node.type())) return false;
  if (node.op() == Op::load)
    return (node.operand(0)->index_mask & lane_index->index_mask) == 0 &&
           stride_of(node.operand(1), lane_index).has_value();
  if (!std::all_of(node->operands.begin(), node->operands.end(),
                   [](Expr operand) { return is_lane_type(operand.type()); }))
    return false;
  const Expr last = node->operands.back();
  switch (node.op()) {
    case Op::bitcast: return false;
    // From one integer to another a cast wraps, which floats can't do.
    case Op::cast: return !is_integer(node.type()) || is_float(last.type()) || fits(last, node.type());
    case Op::select:
    case Op::logical_and:
    case Op::logical_or:
    case Op::logical_not: return true;
    case Op::equal:
    case Op::less:
    case Op::less_equal:
    case Op::min:
    case Op::max: return last.type() != DType::boolean;
    default: return last.type() == DType::float32;
  }
}

std::optional<std::size_t> transposed_axis(const Nest& nest, std::size_t lane_axis) {
  const auto is_adjacent = [&](std::size_t axis) {
    return stride_of(nest.offset, index(axis, nest.shape[axis])) == Expr(1);
  };
  if (nest.is_scatter || !nest.reduced.empty() || typical(nest.shape[lane_axis]) < typical_lanes ||
      is_adjacent(lane_axis))
    return std::nullopt;
  for (std::size_t axis = 0; axis < nest.shape.size(); ++axis) {
    if (typical(nest.shape[axis]) >= typical_lanes && is_adjacent(axis)) return axis;
  }
  return std::nullopt;
}

std::optional<std::size_t> choose_lane_axis(const Nest& nest) {
  if (!is_lane_type(nest.value.type())) return std::nullopt;
  const Shape extents = nest.all_extents();
  const double terms = std::max(typical(nest.reduced), 1.0);
  // A scalar join waits for the one before it.
  double least = scalar_cost(nest.value, ~std::uint64_t{0}) + (nest.reduced.empty() ? 1.5 : 4);
  std::optional<std::size_t> best;
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    const Expr lane_index = index(axis, extents[axis]);
    if (!may_use_lanes(nest, axis, lane_index)) continue;
    const double extent = typical(extents[axis]);
    const double used_lanes = extent / std::ceil(extent / typical_lanes);
    const double output_cost =
        axis >= nest.shape.size() ? horizontal_cost
        : transposed_axis(nest, axis)
            ? transposition_cost / used_lanes
            : store_penalty * access_cost(nest.offset, lane_index, used_lanes) / used_lanes;
    const double cost =
        (vector_cost(nest.value, lane_index, used_lanes) + 1) / used_lanes + output_cost / terms;
    if (cost <= least) {
      least = cost;
      best = axis;
    }
  }
  return best;
}

}  // namespace onnx2cpp::codegen::cpu
