// Operators that grow or crop a tensor at its borders.
#include <algorithm>
#include <cstdint>

#include "rmodel/ops/axes.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/sizes.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {
namespace {

enum class Mode : std::uint8_t { constant, reflect, edge, wrap };

/// What is added at each end of an axis. A negative amount crops.
struct Margins {
  Expr before = 0;
  Expr after = 0;
};

Shape padded_shape(Builder& builder, Shape shape, const std::vector<Margins>& borders) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    for (const Expr amount : {borders[axis].before, borders[axis].after}) {
      if (amount.is_constant() && !in_range(amount + max_dimension, 2 * max_dimension).is(1)) {
        fail("a pad of {} is too large", to_string(amount));
      }
    }
    shape[axis] = shape[axis] + borders[axis].before + borders[axis].after;
    builder.require(shape[axis] >= 0, fmt::format("axis {} is cropped by more than its extent", axis));
  }
  return shape;
}

Tensor pad_with(Builder& builder, const Tensor& data, const std::vector<Margins>& borders, Expr value) {
  const Shape source = data.shape();
  const Shape shape = padded_shape(builder, source, borders);
  return builder.map(data.type(), shape, [&](Index index) {
    Expr inside = true;
    for (std::size_t axis = 0; axis < source.size(); ++axis) {
      const auto [before, after] = borders[axis];
      if (!proves(builder, before <= 0)) inside = inside && index[axis] >= before;
      if (!proves(builder, after <= 0)) inside = inside && index[axis] < before + source[axis];
      index[axis] = index[axis] - before;
    }
    return masked(inside, data(index), value);
  });
}

/// Where a position of the padded axis reads. Borders that copy at most once need no division.
Expr copied_position(Mode mode, Expr position, Expr before, Expr extent, bool copies_once) {
  const Expr inner = position - before;
  const Expr last = extent - 1;
  const auto by_region = [&](Expr below, Expr above) {
    return select(position < before, below, select(position < before + extent, inner, above));
  };
  if (mode == Mode::edge) return by_region(0, last);
  if (mode == Mode::wrap)
    return copies_once ? by_region(inner + extent, inner - extent) : floor_mod(inner, extent);
  if (copies_once) return by_region(-inner, last * 2 - inner);
  return last - abs(floor_mod(inner, max(last * 2, 1)) - last);
}

/// Crops first, and copies the borders from what is left.
Tensor pad_by_copying(Builder& builder, const Tensor& data, const std::vector<Margins>& borders, Mode mode) {
  const Shape shape = padded_shape(builder, data.shape(), borders);
  Shape kept = data.shape();
  std::vector<bool> copies_once;
  for (std::size_t axis = 0; axis < kept.size(); ++axis) {
    const auto [before, after] = borders[axis];
    kept[axis] = kept[axis] + min(before, 0) + min(after, 0);
    const Expr widest = max(before, after);
    builder.require(widest <= 0 || kept[axis] > 0, fmt::format("axis {} has no element to pad with", axis));
    const Expr fits = mode == Mode::wrap ? widest <= kept[axis] : widest <= 0 || widest < kept[axis];
    if (mode == Mode::reflect && !fits.is_constant()) {
      builder.require(fits, fmt::format("axis {} must be longer than its reflected border", axis));
    }
    copies_once.push_back(mode == Mode::reflect ? !fits.is(0) : proves(builder, fits));
  }
  return builder.map(data.type(), shape, [&](Index index) {
    for (std::size_t axis = 0; axis < kept.size(); ++axis) {
      const auto [before, after] = borders[axis];
      if (!max(max(before, after), 0).is(0)) {
        index[axis] = copied_position(mode, index[axis], max(before, 0), kept[axis], copies_once[axis]);
      }
      index[axis] = index[axis] - min(before, 0);
    }
    return data(index);
  });
}

/// Turns amounts that read tensors into sizes. The bound is that of the padded extent.
Margins measured(const Node& node, Margins border, std::size_t axis) {
  if (border.before.is_size() && border.after.is_size()) return border;
  const Expr extent = node.input(0).shape()[axis];
  const auto tame = [](Expr amount) {
    return amount.is_size() ? amount : clamp(amount, -max_dimension, max_dimension);
  };
  const Expr padded =
      as_bounded_size(node, extent + tame(border.before) + tame(border.after), {node.input(1)}, axis);
  const Expr before = as_size(node.builder(), tame(border.before) + extent, padded + extent * 2) - extent;
  return {before, padded - extent - before};
}

std::vector<Margins> pad_borders(const Node& node, std::size_t rank) {
  const std::vector<Expr> pads =
      node.opset() >= 11 ? list_elements(node.builder(), node.input(1))
                         : to_expressions(node.attribute<Ints>(node.opset() < 2 ? "paddings" : "pads"));
  const Axes axes = node.has_input(3) ? normalize_axes(node.ints(3), rank) : axis_range(0, rank);
  if (pads.size() != 2 * axes.size())
    fail("there must be {} pads, but there are {}", 2 * axes.size(), pads.size());
  std::vector<Margins> borders(rank);
  for (std::size_t position = 0; position < axes.size(); ++position) {
    borders[axes[position]] = measured(node, {pads[position], pads[axes.size() + position]}, axes[position]);
  }
  return borders;
}

Tensors pad(const Node& node) {
  Builder& builder = node.builder();
  const Tensor data = node.input(0);
  const auto mode = choice_attribute<Mode>(
      node, "mode",
      {{"constant", Mode::constant}, {"reflect", Mode::reflect}, {"edge", Mode::edge}, {"wrap", Mode::wrap}});
  const std::vector<Margins> borders = pad_borders(node, data.rank());
  if (mode != Mode::constant) return {pad_by_copying(builder, data, borders, mode)};
  if (!node.has_input(2) || node.input(2).size().is(0)) {
    return {pad_with(builder, data, borders, constant(compute_type(data.type()), node.float_or("value", 0)))};
  }
  require_same_type({data, node.input(2)});
  return {pad_with(builder, data, borders, only_element(builder, node.input(2), "the constant value"))};
}

Tensors center_crop_pad(const Node& node) {
  const Tensor data = node.input(0);
  const Shape target = extents_from(node, 1);
  const Axes axes = node.has("axes") ? normalize_axes(node.attribute<Ints>("axes"), data.rank())
                                     : axis_range(0, data.rank());
  if (target.size() != axes.size()) fail("there must be one extent per axis");
  std::vector<Margins> borders(data.rank());
  for (std::size_t position = 0; position < axes.size(); ++position) {
    const Expr growth = target[position] - data.shape()[axes[position]];
    const Expr before = growth / 2;
    borders[axes[position]] = {before, growth - before};
  }
  return {pad_with(node.builder(), data, borders, constant(compute_type(data.type()), 0))};
}

}  // namespace

void add_padding_operators(OperatorTable& table) {
  table.add("Pad", {1, 4, "mode paddings pads value"}, pad);
  table.add("CenterCropPad", {2, 2, "axes"}, center_crop_pad);
}

}  // namespace onnx2cpp::ops
