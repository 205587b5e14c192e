#include "codegen/passes/analysis.hpp"
#include "codegen/schedule/cpu/loop_nests.hpp"
#include "rmodel/ir/bounds.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/simplify.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

Expr narrowest_divisor(const Nest& nest) {
  const Expr row = index(0, nest.shape[0]);
  Expr width = nest.shape[0];
  for (const Expr node : post_order({nest.value})) {
    if ((node.op() != Op::floor_div && node.op() != Op::floor_mod) || node.operand(0) != row ||
        !node.operand(1).is_size())
      continue;
    // A line must not be empty while there are rows.
    const Expr divisor = node.operand(1);
    if (exact_quotient(width, divisor) || (width == nest.shape[0] && divisor->low > 0)) width = divisor;
  }
  return width;
}

// By how much a comparison holds at the worst place in a window; undefined if that can't be told.
Expr least_slack(Expr comparison, const Shape& extents) {
  if (comparison.op() != Op::less_equal || comparison->reads_memory || !is_tame(comparison.operand(0)) ||
      !is_tame(comparison.operand(1)))
    return {};
  Expr slack = comparison.operand(1) - comparison.operand(0);
  for (std::size_t axis = 1; axis < extents.size(); ++axis) {
    const Expr variable = index(axis, extents[axis]);
    const std::optional<Expr> slope = stride_of(slack, variable);
    if (!slope || !slope->is_constant()) return {};
    slack = slack - *slope * variable + min(*slope, 0) * (extents[axis] - 1);
  }
  return slack;
}

// Narrows the inner range to where the comparison always holds, unless nothing would be left.
bool narrow_to(Lines& lines, Expr comparison) {
  const Expr slack =
      comparison->index_mask != 0 ? least_slack(comparison, lines.border.all_extents()) : Expr();
  if (!slack.defined() || (slack >= 0).is(0)) return false;
  const Expr position = index(0, lines.walk.width);
  const std::optional<Expr> stride = stride_of(slack, position);
  if (!stride || !stride->is_constant()) return false;
  const std::int64_t slope = *stride->as_int();
  const Expr rest = slack - position * slope;
  const Expr begin = slope > 0 ? max(lines.walk.inner_begin, ceil_div(-rest, slope)) : lines.walk.inner_begin;
  const Expr limit = slope > 0   ? lines.walk.width
                     : slope < 0 ? floor_div(rest, -slope) + 1
                                 : select(rest >= 0, lines.walk.width, 0);
  const Expr end = min(lines.walk.inner_end, limit);
  if ((begin < end).is(0)) return false;
  lines.walk.inner_begin = begin;
  lines.walk.inner_end = end;
  return true;
}

}  // namespace

std::optional<Lines> find_lines(const Nest& nest) {
  if (nest.shape[0].is(1)) return std::nullopt;
  const Expr width = narrowest_divisor(nest);
  const bool is_one_line = width == nest.shape[0];
  Lines lines{
      {is_one_line ? Expr(0) : new_dim(DimKind::counter, nest.shape[0] - 1), width, 0, width, {}}, nest, {}};
  lines.border.restrict_axis(0, lines.walk.line * width, width);

  Substitution assumed;
  bool masks_rows = false;
  for (const Expr node : find_all(lines.border.value, Op::load)) {
    for (const Expr comparison : conjuncts_of(node.operand(0))) {
      if (assumed.contains(comparison) || !narrow_to(lines, comparison)) continue;
      assumed.emplace(comparison, true);
      masks_rows |= comparison.uses_index(0);
    }
  }
  if (is_one_line && !masks_rows) return std::nullopt;
  lines.inner = lines.border;
  lines.inner.value = substitute(lines.inner.value, assumed);
  return lines;
}

}  // namespace onnx2cpp::codegen::cpu
