#include "codegen/schedule/nest.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "codegen/passes/axes.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

// An integer product that was summed in floats comes through int32, of which there are no vectors.
Expr without_round_trip(Expr node) {
  const Expr whole = node.operand(0);
  if (whole.op() != Op::cast || whole.type() != DType::int32 || whole.operand(0).type() != DType::float32)
    return node;
  const Expr real = whole.operand(0);
  return select(abs(real) >= 1, clamp(select(real < 0, ceil(real), floor(real)), -0x1p31, 0x1p31), 0);
}

// x * clamp(x + a) / b is a hard swish, whose division takes longer than all the rest. Other quotients may
// have to be exact.
Expr without_division(Expr node) {
  const Expr gated = node.operand(0);
  if (!node.operand(1).is_constant() ||
      !std::isnormal(static_cast<float>(1 / *node.operand(1).as_double())) || gated.op() != Op::mul)
    return node;
  for (const std::size_t side : {0, 1}) {
    const Expr gate = gated.operand(side);
    if (gate.op() != Op::min || gate.operand(0).op() != Op::max) continue;
    const Expr shifted = gate.operand(0).operand(0);
    if (shifted.op() == Op::add && shifted.operand(0) == gated.operand(1 - side) &&
        shifted.operand(1).is_constant())
      return gated * (1 / *node.operand(1).as_double());
  }
  return node;
}

Expr for_vectors(Expr value) {
  return rewrite(value, [](Expr node) {
    if (node.type() != DType::float32) return node;
    return node.op() == Op::cast  ? without_round_trip(node)
           : node.op() == Op::div ? without_division(node)
                                  : node;
  });
}

}  // namespace

Shape Nest::all_extents() const {
  Shape extents = shape;
  extents.insert(extents.end(), reduced.begin(), reduced.end());
  return extents;
}

void Nest::reindex(const Index& values) {
  value = reindexed(value, values);
  mask = reindexed(mask, values);
  offset = recombine(reindexed(offset, values));
}

void Nest::restrict_axis(std::size_t axis, Expr first, Expr count) {
  shape[axis] = count;
  Index old_index = indices(shape);
  old_index[axis] = old_index[axis] + first;
  reindex(old_index);
}

Nest nest_of(const Step& stage) {
  if (const auto* scatter = stage.as<Scatter>()) {
    return {scatter->output, scatter->shape,   {},  scatter->value, scatter->offset,
            scatter->mask,   scatter->combine, true};
  }
  const Shape& shape = *shape_of(stage);
  const Expr offset = linearize(indices(shape), shape);
  if (const auto* reduce = stage.as<Reduce>())
    return {reduce->output, shape, reduce->reduced, for_vectors(reduce->value),
            offset,         true,  reduce->combine};
  return {stage.as<Map>()->output, shape, {}, for_vectors(stage.as<Map>()->value), offset};
}

std::vector<Expr> values_of(const std::vector<Nest>& nests) {
  std::vector<Expr> values;
  values.reserve(nests.size());
  for (const Nest& nest : nests) values.push_back(nest.value);
  return values;
}

Strides::Strides(const MatMul& product) {
  if (!product.view) {
    rows = {{product.rows, product.depth}};
    depth = {{product.depth, 1}};
    return;
  }
  for (const View::Coordinate& axis : product.view->image) first = first * axis.extent + axis.start;
  const Shape extents = product.view->axes();
  for (std::size_t next = 0; next < extents.size(); ++next) {
    Expr stride = 0;
    for (const View::Coordinate& axis : product.view->image)
      stride = stride * axis.extent + axis.slopes[next];
    (next < product.view->rows.size() ? rows : depth).push_back({extents[next], stride});
  }
}

Expr offset_along(const std::vector<Strides::Axis>& axes, const Index& at) {
  Expr offset = 0;
  for (std::size_t axis = 0; axis < at.size(); ++axis) offset = offset + at[axis] * axes[axis].stride;
  return offset;
}

}  // namespace onnx2cpp::codegen::cpu
