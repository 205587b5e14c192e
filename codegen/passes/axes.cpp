#include "codegen/passes/axes.hpp"

#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

constexpr std::size_t most_axes = 24;

struct Split {
  std::size_t axis;
  Expr outer;
  Expr inner;
};

std::optional<Split> find_split(const Step& step) {
  const Shape& shape = *shape_of(step);
  for (const Expr node : post_order(expressions_of(step))) {
    if ((node.op() != Op::floor_div && node.op() != Op::floor_mod) || node.operand(0).op() != Op::index)
      continue;
    const std::size_t axis = node.operand(0)->payload;
    const Expr divisor = node.operand(1);
    if (axis >= shape.size() || !divisor.is_size() || divisor->low < 0) continue;
    if (const auto outer = exact_quotient(shape[axis], divisor)) return Split{axis, *outer, divisor};
  }
  return std::nullopt;
}

std::optional<Shape> leading_axes(const Shape& shape, Expr rows) {
  Shape leading;
  while (product(leading) != rows) {
    if (leading.size() == shape.size()) return std::nullopt;
    leading.push_back(shape[leading.size()]);
  }
  return leading;
}

void drop_unit_axes(Step& step) {
  Shape shape;
  Index old_index;
  for (const Expr extent : *shape_of(step)) {
    old_index.push_back(index(shape.size(), extent));
    if (!extent.is(1)) shape.push_back(extent);
  }
  if (shape.size() != old_index.size()) reshape_step(step, shape, old_index);
}

}  // namespace

Shape* shape_of(Step& step) {
  return std::visit(
      [](auto& action) -> Shape* {
        if constexpr (requires { action.shape; }) return &action.shape;
        return nullptr;
      },
      step.action);
}

const Shape* shape_of(const Step& step) { return shape_of(const_cast<Step&>(step)); }

Expr reindexed(Expr value, const Index& values) {
  value = substitute_indices(value, values);
  if (!value->reads_memory) return value;
  Substitution recombined;  // Most loads of a step share a few offsets.
  return rewrite(value, [&](Expr node) {
    if (node.op() != Op::load) return node;
    Expr& offset = recombined[node.operand(1)];
    if (!offset.defined()) offset = recombine(node.operand(1));
    return load(node->buffer, {offset}, node.operand(0));
  });
}

Expr element_of(const Map& map, Expr load) {
  const Expr offset = load->operands.size() == 2 ? load.operand(1) : Expr(0);
  return masked(load.operand(0), reindexed(map.value, delinearize(offset, map.shape)),
                Expr::from_bits(load.type(), 0));
}

void reshape_step(Step& step, const Shape& shape, Index old_index) {
  if (shape == *shape_of(step) && old_index == indices(shape)) return;
  if (const auto* reduce = step.as<Reduce>()) {
    for (const Expr position : indices(reduce->reduced, shape.size())) old_index.push_back(position);
  }
  transform_expressions(
      step, [&](Expr value) { return value->index_mask == 0 ? value : reindexed(value, old_index); });
  if (auto* scatter = step.as<Scatter>()) scatter->offset = recombine(scatter->offset);
  *shape_of(step) = shape;
}

void split_divided_axes(Step& step) {
  drop_unit_axes(step);
  for (std::size_t round = shape_of(step)->size(); round < most_axes; ++round) {
    const std::optional<Split> split = find_split(step);
    if (!split) break;
    const auto at = static_cast<std::ptrdiff_t>(split->axis);
    Shape shape = *shape_of(step);
    shape[split->axis] = split->inner;
    shape.insert(shape.begin() + at, split->outer);
    Index old_index = indices(shape);
    old_index[split->axis + 1] = old_index[split->axis] * split->inner + old_index[split->axis + 1];
    old_index.erase(old_index.begin() + at);
    reshape_step(step, shape, old_index);
    drop_unit_axes(step);
  }
}

bool has_rows(const Step& step, Expr rows) {
  return shape_of(step) != nullptr && leading_axes(*shape_of(step), rows);
}

std::optional<Step> with_rows(const Step& step, Expr rows) {
  if (const auto* multiply = step.as<MatMul>())
    return multiply->rows == rows ? std::optional(step) : std::nullopt;
  const Shape* old_shape = shape_of(step);
  if (old_shape == nullptr) return rows.is(1) ? std::optional(step) : std::nullopt;
  const std::optional<Shape> found = leading_axes(*old_shape, rows);
  if (!found) return std::nullopt;
  const Shape& leading = *found;
  Shape shape{rows};
  Index old_index = delinearize(index(0, rows), leading);
  for (std::size_t axis = leading.size(); axis < old_shape->size(); ++axis) {
    old_index.push_back(index(shape.size(), (*old_shape)[axis]));
    shape.push_back((*old_shape)[axis]);
  }
  Step result = step;
  reshape_step(result, shape, old_index);
  return result;
}

Expr row_width(const Step& stage) {
  if (const auto* multiply = stage.as<MatMul>()) return multiply->columns;
  const Shape& shape = *shape_of(stage);
  return product({shape.begin() + 1, shape.end()});
}

// An offset that is in range for the first and the last row, by the same amount, is within a row.
std::optional<Expr> offset_in_row(Expr load, Expr rows, Expr width) {
  const Expr rest = load.operand(1) - index(0, rows) * width;
  if (rest.uses_index(0)) return std::nullopt;
  if (load.operand(0).uses_index(0) && !in_range(rest, width).is(1)) return std::nullopt;
  return rest;
}

}  // namespace onnx2cpp::codegen
