#include "codegen/schedule/cpu/loop_nests.hpp"

#include <algorithm>

#include "codegen/passes/analysis.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

// A short sum, of which one factor is the same all along the axis.
bool shares_weights(const Nest& nest, std::size_t axis) {
  const Expr terms = product(nest.reduced);
  return nest.combine == Combine::sum && terms.is_constant() && terms->low > 1 &&
         terms->low <= layout::longest_plain_sum && nest.value.uses_index(axis) &&
         std::ranges::any_of(find_all(nest.value, Op::load), [&](Expr node) {
           return !node.uses_index(axis) && node->index_mask >> nest.shape.size() != 0;
         });
}

std::vector<Nest> members_of_group(const Nest& nest, std::size_t axis) {
  std::vector<Nest> members(tuned::group_size, nest);
  for (std::size_t place = 1; place < members.size(); ++place)
    members[place].restrict_axis(axis, place, nest.shape[axis]);
  return members;
}

void unroll_short_axes(LoopNest& loops) {
  const Nest& nest = loops.members.front();
  if (!loops.reduced.empty() ||
      (loops.lane_axis && nest.all_extents()[*loops.lane_axis]->high > layout::most_lanes / 2) ||
      post_order({nest.value}).size() >= tuned::most_unrolled_value)
    return;
  Expr loads = std::max<std::size_t>(find_all(nest.value, Op::load).size(), 1);
  for (auto axis = loops.kept.rbegin(); axis != loops.kept.rend(); ++axis) {
    loads = loads * nest.shape[*axis];
    if (loads.is_constant() && loads->high <= tuned::most_unrolled_loads)
      loops.unrolled_axes |= std::uint64_t{1} << *axis;
  }
}

// Of a window's loads only the furthest meets new data, and a group doesn't read that in an order which the
// hardware foresees.
void prefetch_leading_edge(LoopNest& loops, const CpuTarget& target) {
  const Nest& nest = loops.members.front();
  const std::size_t axis = loops.kept.back();
  Expr edge;
  for (const Expr node : find_all(nest.value, Op::load)) {
    if (node->buffer->data || !node.operand(1).uses_index(axis) || node.operand(1)->reads_memory) continue;
    if (!edge.defined() || (node.operand(1) > edge.operand(1)).is(1)) edge = node;
  }
  const auto stride =
      edge.defined() ? stride_of(edge.operand(1), index(axis, nest.shape[axis])) : std::nullopt;
  if (!stride || typical(*stride) < layout::most_lanes ||
      sizeof(float) * typical(edge->buffer->shape) < static_cast<double>(target.second_level_bytes))
    return;
  loops.prefetched = edge->buffer;
  for (std::int64_t place = 0; place < tuned::group_size; ++place)
    loops.prefetched_offsets.push_back(edge.operand(1) + *stride * (2 * tuned::group_size + place));
}

}  // namespace

bool shares_loads(const Nest& nest, std::size_t axis) {
  const auto count_loads = [](const std::vector<Expr>& values) {
    return std::ranges::count_if(post_order(values),
                                 [](Expr node) { return node.op() == Op::load && node->index_mask != 0; });
  };
  // A variable may be updated in place, which can't be done twice.
  if (nest.output->role == Role::variable) return false;
  if (!nest.reduced.empty()) return shares_weights(nest, axis);
  const std::ptrdiff_t loads = count_loads({nest.value});
  return loads >= tuned::fewest_stencil_loads && loads <= tuned::most_grouped_loads &&
         2 * count_loads(values_of(members_of_group(nest, axis))) <= tuned::group_size * loads;
}

// The knob counts axes from the innermost, which is 1.
LoopNest NestPlanner::plan(const Nest& nest) {
  if (has_words_of_planes(nest)) {
    std::vector<Nest> bytes(layout::bytes_per_word, nest);
    for (std::size_t place = 0; place < bytes.size(); ++place)
      bytes[place].restrict_axis(nest.shape.size() - 1, place, 1);
    LoopNest loops = with_lanes(bytes.front(), nest.shape.size() - 2, false);
    loops.members = std::move(bytes);
    loops.is_interleaved = true;
    return loops;
  }
  const std::size_t rank = nest.shape.size() + nest.reduced.size();
  std::vector<std::int64_t> legal{0};
  for (std::size_t axis = 0; axis < rank; ++axis) {
    if (may_use_lanes(nest, axis)) legal.push_back(static_cast<std::int64_t>(rank - axis));
  }
  const auto usual =
      static_cast<std::int64_t>(rank - cheapest_lane_axis(nest, scheduling_.target.cpu).value_or(rank));
  const auto chosen =
      static_cast<std::size_t>(scheduling_.chooser.choose(result_, Knob::lane_axis, usual, legal, piece_));
  return with_lanes(nest, chosen == 0 ? std::nullopt : std::optional(rank - chosen), false);
}

LoopNest NestPlanner::with_lanes(const Nest& nest, std::optional<std::size_t> lane_axis, bool is_padded) {
  const Shape extents = nest.all_extents();
  const int piece = piece_++;
  const bool keeps_lanes = lane_axis && *lane_axis < nest.shape.size();
  LoopNest loops{{nest}, lane_axis};
  if (keeps_lanes && !is_padded)
    loops.transposed_axis = transposed_axis(nest, *lane_axis, scheduling_.target.cpu);
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    if (!extents[axis].is(1) && axis != lane_axis && axis != loops.transposed_axis)
      (axis < nest.shape.size() ? loops.kept : loops.reduced).push_back(axis);
  }
  loops.has_whole_vectors =
      is_padded || (lane_axis && floor_mod(extents[*lane_axis], layout::most_lanes).is(0));
  for (const Expr extent : nest.shape) loops.has_work = loops.has_work && extent > 0;
  unroll_short_axes(loops);
  if (!loops.transposed_axis && (keeps_lanes || loops.has_whole_vectors) && !loops.kept.empty() &&
      extents[loops.kept.back()]->low >= tuned::group_size && shares_loads(nest, loops.kept.back()) &&
      scheduling_.chooser.decide(result_, Knob::groups, true, piece)) {
    loops.members = members_of_group(nest, loops.kept.back());
    if (nest.reduced.empty()) prefetch_leading_edge(loops, scheduling_.target.cpu);
  }
  return loops;
}

}  // namespace onnx2cpp::codegen::cpu
