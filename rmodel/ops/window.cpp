#include "rmodel/ops/window.hpp"

#include <limits>

#include "rmodel/ops/operands.hpp"

namespace onnx2cpp::ops {
namespace {

void pad_to_same(WindowAxis& axis, AutoPad auto_pad) {
  axis.output = ceil_div(axis.input, axis.stride);
  const Expr total = max((axis.output - 1) * axis.stride + axis.span() - axis.input, 0);
  axis.pad_begin = floor_div(auto_pad == AutoPad::same_lower ? total + 1 : total, 2);
  axis.pad_end = total - axis.pad_begin;
}

void count_windows(WindowAxis& axis, bool ceil_mode) {
  const Expr slack = axis.input + axis.pad_begin + axis.pad_end - axis.span();
  if (!ceil_mode) {
    axis.output = floor_div(slack, axis.stride) + 1;
    return;
  }
  // A window that would start beyond the input is dropped.
  axis.output = min(ceil_div(slack, axis.stride) + 1, ceil_div(axis.input + axis.pad_begin, axis.stride));
  axis.overhangs = !floor_mod(slack, axis.stride).is(0);
}

}  // namespace

Shape Window::kernel() const {
  Shape shape;
  for (const WindowAxis& axis : axes) shape.push_back(axis.kernel);
  return shape;
}

Shape Window::output() const {
  Shape shape;
  for (const WindowAxis& axis : axes) shape.push_back(axis.output);
  return shape;
}

Index Window::position(const Index& output, const Index& tap) const {
  Index result;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    result.push_back(output[axis] * axes[axis].stride + tap[axis] * axes[axis].dilation -
                     axes[axis].pad_begin);
  }
  return result;
}

Expr Window::inside(const Index& position) const {
  Expr result = true;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    if (!axes[axis].pad_begin.is(0)) result = result && position[axis] >= 0;
    if (!axes[axis].pad_end.is(0) || axes[axis].overhangs)
      result = result && position[axis] < axes[axis].input;
  }
  return result;
}

AutoPad auto_pad_of(const Node& node) {
  if (node.string_or("auto_pad", "").empty()) return AutoPad::not_set;
  return choice_attribute<AutoPad>(node, "auto_pad",
                                   {{"NOTSET", AutoPad::not_set},
                                    {"VALID", AutoPad::valid},
                                    {"SAME_UPPER", AutoPad::same_upper},
                                    {"SAME_LOWER", AutoPad::same_lower}});
}

Ints spatial_attribute(const Node& node, const std::string& name, std::size_t count, std::int64_t least) {
  Ints values = node.ints_or(name, {});
  if (values.empty()) values.assign(count, least);
  if (values.size() != count)
    fail("the attribute '{}' must have {} values, but has {}", name, count, values.size());
  for (const std::int64_t value : values) {
    if (value < least || value > std::numeric_limits<std::int32_t>::max()) {
      fail("the attribute '{}' holds {}, but its values must be at least {} and below 2^31", name, value,
           least);
    }
  }
  return values;
}

Window declared_window(const Node& node, const Shape& input, const Shape& kernel) {
  const std::size_t rank = input.size();
  if (kernel.size() != rank)
    fail("the kernel has {} spatial axes, but the input has {}", kernel.size(), rank);
  const Ints strides = spatial_attribute(node, "strides", rank, 1);
  const Ints dilations = spatial_attribute(node, "dilations", rank, 1);
  const Ints pads = auto_pad_of(node) == AutoPad::not_set ? spatial_attribute(node, "pads", 2 * rank, 0)
                                                          : Ints(2 * rank, 0);
  Window window;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    node.builder().require(kernel[axis] > 0, "the kernel must not be empty");
    window.axes.push_back({.input = input[axis],
                           .kernel = kernel[axis],
                           .stride = strides[axis],
                           .dilation = dilations[axis],
                           .pad_begin = pads[axis],
                           .pad_end = pads[rank + axis]});
  }
  return window;
}

Window sliding_window(const Node& node, const Shape& input, const Shape& kernel) {
  Window window = declared_window(node, input, kernel);
  const AutoPad auto_pad = auto_pad_of(node);
  for (WindowAxis& axis : window.axes) {
    if (auto_pad == AutoPad::same_upper || auto_pad == AutoPad::same_lower) {
      pad_to_same(axis, auto_pad);
    } else {
      count_windows(axis, node.int_or("ceil_mode", 0) != 0);
    }
    node.builder().require(axis.output >= 0, "the kernel must fit in the padded input");
  }
  return window;
}

}  // namespace onnx2cpp::ops
