#include "codegen/schedule/cpu/loop_nests.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/bounds.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

// `comparison` has one truth value below `position` on the axis, and the other from there on.
struct Seam {
  Expr comparison;
  std::size_t axis;
  Expr position;
  bool holds_below;
};

std::optional<Seam> seam_of(Expr comparison, const Shape& shape) {
  if (comparison.op() != Op::less_equal || comparison->reads_memory || !is_tame(comparison.operand(0)) ||
      !is_tame(comparison.operand(1))) {
    return std::nullopt;
  }
  const Expr slack = comparison.operand(1) - comparison.operand(0);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    // A tile's rows are cut by find_lines.
    if (slack->index_mask != std::uint64_t{1} << axis || slack->has_late_dim) continue;
    const Expr variable = index(axis, shape[axis]);
    const std::int64_t slope = stride_of(slack, variable).value_or(0).as_int().value_or(0);
    if (slope == 0) return std::nullopt;
    const Expr rest = slack - variable * slope;
    const Expr position = slope < 0 ? floor_div(rest, -slope) + 1 : ceil_div(-rest, slope);
    return Seam{comparison, axis, clamp(position, 0, shape[axis]), slope < 0};
  }
  return std::nullopt;
}

// The innermost axis comes first: there a comparison would keep the loop from using vectors.
std::optional<Seam> innermost_seam(const Nest& nest) {
  std::optional<Seam> best;
  for (const Expr node : post_order({nest.value})) {
    const std::optional<Seam> seam = seam_of(node, nest.shape);
    if (seam && !(has_words_of_planes(nest) && seam->axis + 1 == nest.shape.size()) &&
        (!best || seam->axis > best->axis))
      best = seam;
  }
  return best;
}

Nest side_of(Nest nest, const Seam& seam, bool is_below) {
  const bool holds = is_below == seam.holds_below;
  nest.value = substitute(nest.value, {{seam.comparison, holds}, {!seam.comparison, !holds}});
  nest.restrict_axis(seam.axis, is_below ? 0 : seam.position,
                     is_below ? seam.position : nest.shape[seam.axis] - seam.position);
  return nest;
}

std::size_t loads_in(const Nest& nest) { return find_all(nest.value, Op::load).size(); }

std::size_t nodes_in(const Nest& nest) { return post_order({nest.value}).size(); }

bool divides_by_axis(const Nest& nest, std::size_t axis) {
  const std::vector<Expr> nodes = post_order(nest.expressions());
  return std::any_of(nodes.begin(), nodes.end(), [&](Expr node) {
    return (node.op() == Op::floor_div || node.op() == Op::floor_mod) && node.uses_index(axis);
  });
}

}  // namespace

Nest merged_at(Nest nest, std::size_t axis) {
  Shape extents = nest.all_extents();
  const Shape pair{extents[axis], extents[axis + 1]};
  const auto at = static_cast<std::ptrdiff_t>(axis);
  extents.erase(extents.begin() + at);
  extents[axis] = product(pair);
  Index old_index = indices(extents);
  const Index parts = delinearize(old_index[axis], pair);
  old_index[axis] = parts[1];
  old_index.insert(old_index.begin() + at, parts[0]);
  nest.reindex(old_index);
  const auto kept = static_cast<std::ptrdiff_t>(nest.shape.size()) - (axis < nest.shape.size() ? 1 : 0);
  nest.shape.assign(extents.begin(), extents.begin() + kept);
  nest.reduced.assign(extents.begin() + kept, extents.end());
  return nest;
}

namespace {

std::vector<Nest> split_at_seams(const Nest& nest) {
  if (nest.is_scatter) return {nest};
  // The pieces of a Concat share the loads out, while those of a stencil each repeat most of them.
  const std::size_t most_loads = 3 * loads_in(nest) + 8;
  std::size_t total_loads = loads_in(nest);
  const std::size_t most_nodes = nodes_in(nest) + tuned::most_repeated_nodes;
  std::size_t total_nodes = nodes_in(nest);
  std::vector<Nest> pieces;
  for (std::vector<Nest> pending{nest}; !pending.empty();) {
    Nest piece = std::move(pending.back());
    pending.pop_back();
    if (const std::optional<Seam> seam =
            pieces.size() + pending.size() < tuned::most_cpu_pieces ? innermost_seam(piece) : std::nullopt) {
      Nest below = side_of(piece, *seam, true);
      Nest above = side_of(piece, *seam, false);
      const std::size_t loads = total_loads - loads_in(piece) + loads_in(below) + loads_in(above);
      const bool is_innermost = seam->axis + 1 == piece.shape.size();
      const std::size_t nodes = total_nodes - nodes_in(piece) + nodes_in(below) + nodes_in(above);
      if (loads <= (is_innermost ? 2 * most_loads : total_loads + 1) && nodes <= most_nodes) {
        total_nodes = nodes;
        total_loads = loads;
        pending.push_back(std::move(above));
        pending.push_back(std::move(below));
        continue;
      }
    }
    if (!product(piece.shape).is(0)) pieces.push_back(std::move(piece));
  }
  return pieces;
}

void merge_axes(Nest& nest) {
  for (std::size_t axis = nest.all_extents().size(); axis-- > 1;) {
    if (axis == nest.shape.size() || (axis + 1 == nest.shape.size() && has_words_of_planes(nest))) continue;
    const Shape extents = nest.all_extents();
    // Two negative extents would make a positive one.
    if (extents[axis - 1]->low < 0 && extents[axis]->low < 0) continue;
    Nest merged = merged_at(nest, axis - 1);
    if (extents[axis - 1].is(1) || extents[axis].is(1) || !divides_by_axis(merged, axis - 1))
      nest = std::move(merged);
  }
}

}  // namespace

bool has_words_of_planes(const Nest& nest) {
  const std::size_t rank = nest.shape.size();
  if (nest.is_scatter || !nest.reduced.empty() || nest.value.type() != DType::uint8 || rank < 2 ||
      !nest.shape.back().is(layout::bytes_per_word) || typical(nest.shape[rank - 2]) < layout::most_lanes)
    return false;
  const Index at = indices(nest.shape);
  return stride_of(nest.offset, at.back()) == Expr(1) &&
         stride_of(nest.offset, at[rank - 2]) == nest.shape.back() &&
         std::ranges::any_of(find_all(nest.value, Op::load),
                             [&](Expr node) { return stride_of(node.operand(1), at[rank - 2]) == Expr(1); });
}

std::vector<Nest> simple_pieces(Nest nest) {
  merge_axes(nest);
  std::vector<Nest> pieces = split_at_seams(nest);
  if (pieces.size() > 1) std::for_each(pieces.begin(), pieces.end(), merge_axes);
  return pieces;
}

}  // namespace onnx2cpp::codegen::cpu
