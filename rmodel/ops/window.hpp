#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "rmodel/ops/node.hpp"

// The geometry that convolutions and pools share: a kernel that slides over the spatial axes.
namespace onnx2cpp::ops {

struct WindowAxis {
  Expr input;
  Expr kernel;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  Expr pad_begin = 0;
  Expr pad_end = 0;
  Expr output;
  /// Whether the last window may reach beyond the padding.
  bool overhangs = false;

  /// The distance that the dilated kernel covers.
  Expr span() const { return (kernel - 1) * dilation + 1; }
};

struct Window {
  std::vector<WindowAxis> axes;

  Shape kernel() const;
  Shape output() const;
  /// The input position that one tap of the kernel reads for an output position.
  Index position(const Index& output, const Index& tap) const;
  /// Whether a result of `position` is in the input. Sides without padding aren't tested.
  Expr inside(const Index& position) const;
};

enum class AutoPad : std::uint8_t { not_set, valid, same_upper, same_lower };
AutoPad auto_pad_of(const Node& node);

/// A list attribute of `count` values, each at least `least`, which is the default too.
Ints spatial_attribute(const Node& node, const std::string& name, std::size_t count, std::int64_t least);

/// The attributes strides, dilations and pads as they stand. The outputs are left undefined.
Window declared_window(const Node& node, const Shape& input, const Shape& kernel);
/// The same with auto_pad and ceil_mode applied, and with the outputs.
Window sliding_window(const Node& node, const Shape& input, const Shape& kernel);

}  // namespace onnx2cpp::ops
