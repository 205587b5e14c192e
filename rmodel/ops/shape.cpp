// Operators that report a shape, or give the same elements another one.
#include <algorithm>
#include <cmath>
#include <utility>

#include "rmodel/graph/limits.hpp"
#include "rmodel/ir/traverse.hpp"
#include "rmodel/ops/broadcast.hpp"
#include "rmodel/ops/movement.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/ranks.hpp"
#include "rmodel/ops/scope.hpp"
#include "rmodel/ops/sizes.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {
namespace {

Tensors shape_of(const Node& node) {
  const Shape shape = node.input(0).shape();
  const auto rank = static_cast<std::int64_t>(shape.size());
  const auto bound = [&](const std::string& name, std::int64_t fallback) {
    const std::int64_t axis = node.int_or(name, fallback);
    return static_cast<std::size_t>(std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank));
  };
  const std::size_t start = bound("start", 0);
  return {list_of(node.builder(), DType::int64, slice(shape, start, std::max(start, bound("end", rank))))};
}

/// Dividing factor by factor finds the quotients that are polynomials, even when some factor doesn't divide.
Expr inferred_extent(Expr total, const Shape& others) {
  Expr divisor = 1;
  for (const Expr extent : others) {
    if (extent.is(0)) fail("the extent -1 is ambiguous beside an extent of 0");
    if (const auto quotient = exact_quotient(total, extent)) {
      total = *quotient;
    } else {
      divisor = divisor * extent;
    }
  }
  return floor_div(total, divisor);
}

/// In [h, w] to [h / 4, 4, w / 4, 4], the totals agree only if each division is exact.
void require_exact_divisions(Builder& builder, const Shape& source, const Shape& target,
                             const std::string& message) {
  Shape rounded = source;
  for (const Expr extent : target) {
    if (extent.op() != Op::floor_div) continue;
    const auto whole = std::find(rounded.begin(), rounded.end(), extent.operand(0));
    if (whole != rounded.end()) *whole = extent * extent.operand(1);
  }
  if (product(rounded) != product(target)) return;
  for (std::size_t axis = 0; axis < source.size(); ++axis)
    builder.require_equal(source[axis], rounded[axis], message);
}

/// Asks for the equalities that the builder can learn from. Common factors are cancelled first, so extents
/// that don't fit are refused even when the tensor is empty.
void require_same_size(Builder& builder, const Shape& source, const Shape& target,
                       const std::string& message) {
  if (product(source) == product(target)) return;
  require_exact_divisions(builder, source, target, message);
  Expr left = builder.resolve(product(source));
  Expr right = builder.resolve(product(target));
  for (const Expr factor : post_order({left})) {
    if (factor.is_constant() || factor.type() != DType::int64 || left.is_constant() || right.is_constant())
      continue;
    const auto left_rest = exact_quotient(left, factor);
    const auto right_rest = exact_quotient(right, factor);
    if (!left_rest || !right_rest) continue;
    left = *left_rest;
    right = *right_rest;
  }
  builder.require_equal(left, right, message);
}

/// A shape in which data decides several extents, each of which may be 0 or -1, as sizes.
Shape measured_shape(const Node& node, Shape shape, bool copies_zeros) {
  const Shape source = node.input(0).shape();
  Expr others = 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    Expr& extent = shape[axis];
    const bool may_copy = copies_zeros && axis < source.size() && (extent.is(0) || !extent.is_size());
    if (may_copy) extent = select(equal(extent, 0), source[axis], extent);
    others = others * abs(extent);
  }
  // Any extent may take all the elements, but memory is planned for the product of the bounds.
  constexpr double most_planned = 1 << 24;
  const auto open = static_cast<double>(std::ranges::count(shape, false, &Expr::is_size));
  const bool is_small = std::pow(product(source).as_double().value_or(most_planned), open) <= most_planned;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis].is_size()) continue;
    const Expr meant = select(equal(shape[axis], -1), floor_div(product(source), others), shape[axis]);
    shape[axis] = is_small && !user_bound(node) && !product(source).is(0)
                      ? node.builder().measure(meant, product(source))
                      : as_bounded_size(node, meant, {node.input(1)}, axis);
  }
  return shape;
}

/// Only a constant 0 or -1 is special. An extent that the model computes from free dimensions means itself.
/// A lone extent that comes from data can only be what the others leave, and the call checks that.
Tensors reshape(const Node& node) {
  Builder& builder = node.builder();
  const Tensor data = node.input(0);
  if (node.scope().lowering().channel_blocks.regroups(node.source())) return {data};
  Shape shape = node.has_input(1) ? list_elements(builder, node.input(1))
                                  : to_expressions(node.attribute<Ints>("shape"));
  if (shape.size() > limits::rank) fail("a rank of {} is above the limit of {}", shape.size(), limits::rank);
  const std::string message =
      fmt::format("the shape {} must hold as many elements as {}", to_string(shape), to_string(data.shape()));

  const bool copies_zeros = node.int_or("allowzero", 0) == 0;
  const auto is_open = [](Expr extent) { return !extent.is_size() || extent.is(-1); };
  if (std::ranges::count_if(shape, is_open) > 1) {
    for (Expr& extent : shape) extent = builder.with_measured(extent);
  }
  if (std::ranges::count_if(shape, is_open) > 1) shape = measured_shape(node, shape, copies_zeros);

  std::optional<std::size_t> inferred;
  double static_size = 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis].is(0) && copies_zeros) {
      if (axis >= data.rank()) fail("the extent 0 at axis {} has no extent of the input to copy", axis);
      shape[axis] = data.shape()[axis];
    } else if (is_open(shape[axis]) && !inferred) {
      inferred = axis;
    } else {
      builder.require(shape[axis] >= 0, "one extent may be -1, and no other may be negative");
      static_size *= std::max(1.0, shape[axis].as_double().value_or(1));
    }
  }
  if (static_size > static_cast<double>(limits::elements))
    fail("the shape has more elements than the limit of {}", limits::elements);
  if (inferred) {
    const Expr given =
        std::exchange(shape[*inferred], inferred_extent(data.size(), erased(shape, *inferred)));
    const Expr for_zero = copies_zeros && *inferred < data.rank() ? data.shape()[*inferred] : 0;
    const Expr meant = select(equal(given, -1), shape[*inferred], select(equal(given, 0), for_zero, given));
    builder.require(equal(as_size(builder, meant, shape[*inferred]), shape[*inferred]), message);
  }
  require_same_size(builder, data.shape(), shape, message);
  for (Expr& extent : shape) extent = builder.resolve(extent);
  return {viewed(builder, data, shape)};
}

Tensors flatten(const Node& node) {
  const Tensor data = node.input(0);
  const Shape shape = data.shape();
  const std::int64_t given = node.int_or("axis", 1);
  const bool at_end = given == static_cast<std::int64_t>(shape.size());
  const std::size_t axis = at_end ? shape.size() : normalize_axis(given, shape.size());
  return {viewed(node.builder(), data, {product(slice(shape, 0, axis)), product(slice(shape, axis))})};
}

/// The shapes that a Squeeze without axes can give, where `kept` is what it leaves of the axes before `rest`.
ShapeChoice squeezed_shapes(const Shape& kept, const Shape& rest) {
  if (rest.empty()) return {kept};
  const ShapeChoice with_axis = squeezed_shapes(join({kept, {rest.front()}}), slice(rest, 1));
  const Expr is_unit = equal(rest.front(), 1);
  if (is_unit.is(0)) return with_axis;
  return {{}, is_unit, {squeezed_shapes(kept, slice(rest, 1)), with_axis}};
}

Value squeeze_unit_axes(const Node& node) {
  constexpr std::ptrdiff_t most_open_axes = 5;
  Shape shape = node.input(0).shape();
  std::erase(shape, Expr(1));
  if (std::ranges::count_if(shape, [](Expr extent) { return !equal(extent, 1).is(0); }) > most_open_axes)
    throw Refusal(fmt::format("more than {} axes may be 1; fix some with --shape or --dim", most_open_axes));
  return with_shapes(node.builder(), viewed(node.builder(), node.input(0), shape),
                     squeezed_shapes({}, shape));
}

Values squeeze(const Node& node) {
  Builder& builder = node.builder();
  const Tensor data = node.input(0);
  const Ints listed = ints_from(node, 1, "axes").value_or(Ints{});
  if (listed.empty()) return {squeeze_unit_axes(node)};
  const Axes axes = normalize_axes(listed, data.rank());
  for (const std::size_t axis : axes) {
    builder.require_equal(data.shape()[axis], 1,
                          fmt::format("the squeezed axis {} must have the extent 1", axis));
  }
  const Axes kept = other_axes(axes, data.rank());
  return {builder.map(data.type(), pick(data.shape(), kept), [&](const Index& index) {
    return data(replaced(Index(data.rank(), 0), kept, index));
  })};
}

Tensors unsqueeze(const Node& node) {
  const Tensor data = node.input(0);
  const std::optional<Ints> axes = ints_from(node, 1, "axes");
  if (!axes) fail("the axes are missing");
  const std::size_t rank = data.rank() + axes->size();
  if (rank > limits::rank) fail("a rank of {} is above the limit of {}", rank, limits::rank);
  const Axes kept = other_axes(normalize_axes(*axes, rank), rank);
  return {node.builder().map(data.type(), replaced(Shape(rank, 1), kept, data.shape()),
                             [&](const Index& index) { return data(pick(index, kept)); })};
}

Tensors transpose(const Node& node) {
  const Tensor data = node.input(0);
  Axes order = normalize_axes(node.ints_or("perm", {}), data.rank());
  if (order.empty()) {
    order = axis_range(0, data.rank());
    std::reverse(order.begin(), order.end());
  }
  if (order.size() != data.rank()) fail("'perm' must list all {} axes", data.rank());
  return {transposed(node.builder(), data, order)};
}

Tensors expand(const Node& node) {
  const Tensor data = node.input(0);
  const Shape shape = broadcast_shapes(node.builder(), {data.shape(), extents_from(node, 1)});
  if (shape == data.shape()) return {data};
  return {node.builder().map(data.type(), shape,
                             [&](const Index& index) { return read_broadcast(data, index, shape); })};
}

Tensors tile(const Node& node) {
  const Tensor data = node.input(0);
  const Shape repeats = extents_from(node, 1);
  if (repeats.size() != data.rank()) fail("there must be one repeat count per axis");
  const Shape source = data.shape();
  Shape shape;
  for (std::size_t axis = 0; axis < source.size(); ++axis) shape.push_back(source[axis] * repeats[axis]);
  if (shape == source) return {data};
  return {node.builder().map(data.type(), shape, [&](Index index) {
    for (std::size_t axis = 0; axis < source.size(); ++axis) {
      if (!repeats[axis].is(1)) index[axis] = floor_mod(index[axis], source[axis]);
    }
    return data(index);
  })};
}

Expr divided(Builder& builder, Expr extent, Expr divisor, std::string_view role) {
  const Expr quotient = floor_div(extent, divisor);
  builder.require_equal(quotient * divisor, extent,
                        fmt::format("{} must be a multiple of {}", role, to_string(divisor)));
  return builder.resolve(quotient);
}

Tensors depth_to_space(const Node& node) {
  const Tensor data = node.input(0);
  require_rank(data, 4, "the input");
  const Expr block = positive_attribute(node, "blocksize", 0);
  const bool channel_major = choice_attribute<bool>(node, "mode", {{"DCR", false}, {"CRD", true}});
  const Expr channels = divided(node.builder(), data.extent(1), block * block, "the number of channels");
  const Shape shape{data.extent(0), channels, data.extent(2) * block, data.extent(3) * block};
  return {node.builder().map(data.type(), shape, [&](const Index& index) {
    const Expr cell = floor_mod(index[2], block) * block + floor_mod(index[3], block);
    const Expr channel = channel_major ? index[1] * block * block + cell : cell * channels + index[1];
    return data({index[0], channel, floor_div(index[2], block), floor_div(index[3], block)});
  })};
}

Tensors space_to_depth(const Node& node) {
  const Tensor data = node.input(0);
  require_rank(data, 4, "the input");
  const Expr block = positive_attribute(node, "blocksize", 0);
  const Expr height = divided(node.builder(), data.extent(2), block, "the height");
  const Expr width = divided(node.builder(), data.extent(3), block, "the width");
  const bool channel_major = choice_attribute<bool>(node, "mode", {{"DCR", false}, {"CRD", true}});
  const std::size_t channel = channel_major ? 0 : 2;
  const Shape depth = inserted({block, block}, channel, data.extent(1));
  return {node.builder().map(
      data.type(), {data.extent(0), product(depth), height, width}, [&](const Index& index) {
        const Index parts = delinearize(index[1], depth);
        const Index cell = erased(parts, channel);
        return data({index[0], parts[channel], index[2] * block + cell[0], index[3] * block + cell[1]});
      })};
}

}  // namespace

void add_shape_operators(OperatorTable& table) {
  table.add_general("Identity", {1, 1}, [](const Node& node) -> Values { return {node.value(0)}; });
  table.add("Shape", {1, 1, "end start"}, shape_of);
  table.add("Size", {1, 1}, [](const Node& node) -> Tensors {
    return {filled(node.builder(), DType::int64, {}, node.input(0).size())};
  });
  table.add("Reshape", {1, 2, "allowzero shape"}, reshape);
  table.add("Flatten", {1, 1, "axis"}, flatten);
  table.add_general("Squeeze", {1, 2, "axes"}, squeeze);
  table.add("Unsqueeze", {1, 2, "axes"}, unsqueeze);
  table.add("Transpose", {1, 1, "perm"}, transpose);
  table.add("Expand", {2, 2}, expand);
  table.add("Tile", {2, 2}, tile);
  table.add("DepthToSpace", {1, 1, "blocksize mode"}, depth_to_space);
  table.add("SpaceToDepth", {1, 1, "blocksize mode"}, space_to_depth);
}

}  // namespace onnx2cpp::ops
