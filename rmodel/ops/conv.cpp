// Each convolution is one sum of data * weight over [kernel..., channel], which a pass turns into a matrix
// product or a stencil.
#include "rmodel/ops/conv.hpp"

#include "rmodel/ops/axes.hpp"
#include "rmodel/ops/interpolation.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/table.hpp"
#include "rmodel/ops/window.hpp"

namespace onnx2cpp::ops {
namespace {

/// Output channels as the axes [group, member], which keeps the indices of both factors affine. With one
/// group, or one member in each, the other axis stands alone.
struct Groups {
  std::int64_t count;
  Expr inputs;   ///< Channels that one group reads.
  Expr members;  ///< Channels that it writes.

  Shape axes() const {
    if (count == 1) return {members};
    return members.is(1) ? Shape{count} : Shape{count, members};
  }
};

/// An index of the shape [batch, Groups::axes()..., rest...].
struct GroupedIndex {
  GroupedIndex(const Groups& groups, const Index& index)
      : sample(index[0]),
        group(groups.count == 1 ? Expr(0) : index[1]),
        member(groups.members.is(1) ? Expr(0) : index[groups.axes().size()]),
        output_channel(group * groups.members + member),
        first_input_channel(group * groups.inputs),
        rest(slice(index, 1 + groups.axes().size())) {}

  Expr sample;
  Expr group;
  Expr member;
  Expr output_channel;
  Expr first_input_channel;
  Index rest;
};

Expr per_group(Builder& builder, Expr channels, std::int64_t count) {
  builder.require(equal(floor_mod(channels, count), 0),
                  fmt::format("{} channels can't be divided into {} groups", to_string(channels), count));
  return floor_div(channels, count);
}

/// Checks the operands, and gives the kernel's shape.
Shape kernel_of(const Node& node, const Tensor& input, const Tensor& weights, const Tensor& bias) {
  require_number(input);
  require_same_type({input, weights, bias});
  require_least_rank(input, 3, "the input");
  require_rank(weights, input.rank(), "the weights");
  if (!node.ints_or("kernel_shape", {}).empty()) {
    const Shape declared = to_shape(spatial_attribute(node, "kernel_shape", input.rank() - 2, 1));
    require_shape(node.builder(), weights, join({slice(weights.shape(), 0, 2), declared}),
                  "by the attribute 'kernel_shape', the weights");
  }
  return slice(weights.shape(), 2);
}

void require_channels(Builder& builder, const Tensor& input, Expr wanted) {
  builder.require_equal(
      input.extent(1), wanted,
      fmt::format("the input has {} channels, but the weights and the attribute 'group' need {}",
                  to_string(input.extent(1)), to_string(wanted)));
}

Groups forward_groups(const Node& node, const Tensor& input, const Tensor& weights) {
  const std::int64_t count = positive_attribute(node, "group", 1);
  require_channels(node.builder(), input, weights.extent(1) * count);
  return {count, weights.extent(1), per_group(node.builder(), weights.extent(0), count)};
}

/// Adds the bias to sums with grouped channels, and merges the groups: [batch, channel, rest...].
Tensor with_bias(Builder& builder, DType type, const Groups& groups, const Tensor& sums, const Tensor& bias) {
  const Expr channels = groups.members * groups.count;
  Tensor result = sums;
  if (bias.defined()) {
    require_shape(builder, bias, {channels}, "the bias");
    result = builder.map(sums.type(), sums.shape(), [&](const Index& index) {
      return sums(index) + bias({GroupedIndex(groups, index).output_channel});
    });
  }
  const Shape merged = join({{sums.extent(0), channels}, slice(result.shape(), 1 + groups.axes().size())});
  return converted(builder, viewed(builder, result, merged), type);
}

/// The data that one tap meets at an output position.
using Patch = std::function<Expr(Expr sample, Expr channel, const Index& output, const Index& tap)>;

Tensor correlate(Builder& builder, Expr batch, const Groups& groups, const Window& window, const Patch& patch,
                 const Tensor& weights, const Tensor& bias) {
  for (const WindowAxis& axis : window.axes) {
    builder.require(axis.output > 0 || equal(axis.input, 0), "the kernel must fit in the padded input");
  }
  const auto term = [&](const Index& index, const Index& reduced) {
    const GroupedIndex at(groups, index);
    const Index tap = slice(reduced, 0, window.axes.size());
    const Expr channel = reduced.back();
    return patch(at.sample, at.first_input_channel + channel, at.rest, tap) *
           weights(join({{at.output_channel, channel}, tap}));
  };
  const Tensor sums = builder.reduce(Combine::sum, join({{batch}, groups.axes(), window.output()}),
                                     join({window.kernel(), {groups.inputs}}), term);
  return with_bias(builder, weights.type(), groups, sums, bias);
}

/// Sets the output and the leading pad of a transposed convolution. `requested` may be undefined.
void size_transposed_axis(WindowAxis& axis, std::int64_t output_padding, Expr requested, AutoPad auto_pad) {
  const Expr full = (axis.input - 1) * axis.stride + axis.span() + output_padding;
  const bool same = auto_pad == AutoPad::same_upper || auto_pad == AutoPad::same_lower;
  if (!requested.defined() && !same) {
    axis.output = full - axis.pad_begin - axis.pad_end;
    return;
  }
  axis.output = requested.defined() ? requested : axis.input * axis.stride;
  const Expr total = max(full - axis.output, 0);
  axis.pad_begin = floor_div(auto_pad == AutoPad::same_upper ? total : total + 1, 2);
}

Window transposed_window(const Node& node, const Shape& input, const Shape& kernel) {
  Window window = declared_window(node, input, kernel);
  const std::size_t rank = input.size();
  const Ints output_padding = spatial_attribute(node, "output_padding", rank, 0);
  // Some exporters put the batch and the channels first.
  const std::size_t listed = node.ints_or("output_shape", {}).size();
  const Ints requested = spatial_attribute(node, "output_shape", listed == rank + 2 ? listed : rank, 0);
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const Expr extent = listed == 0 ? Expr() : Expr(requested[listed - rank + axis]);
    size_transposed_axis(window.axes[axis], output_padding[axis], extent, auto_pad_of(node));
    node.builder().require(window.axes[axis].output >= 0, "the pads must not exceed the output");
  }
  return window;
}

/// One axis of a transposed convolution in sub-pixel form, which multiplies no inserted zeros. An output
/// position is a cell and a phase: output + pad_begin = cell * stride + phase. All phases of a cell read the
/// same inputs, each with weights of its own.
struct SubPixelAxis : WindowAxis {
  Expr first_cell() const { return floor_div(pad_begin, stride); }
  Expr cells() const { return ceil_div(output + pad_begin, stride) - first_cell(); }
  Expr taps() const { return stride == 1 ? kernel : ceil_div(span(), stride); }
  /// How many inputs behind its cell a tap reads.
  Expr lag(Expr tap) const { return stride == 1 ? tap * dilation : tap; }
};

Expr sub_pixel_term(const std::vector<SubPixelAxis>& axes, const Tensor& input, const Tensor& weights,
                    const GroupedIndex& at, const Index& reduced) {
  const Expr channel = at.first_input_channel + reduced.back();
  Index source{at.sample, channel};
  Index weight{channel, at.member};
  Expr in_input = true;
  Expr in_kernel = true;
  for (std::size_t number = 0; number < axes.size(); ++number) {
    const SubPixelAxis& axis = axes[number];
    const Expr lag = axis.lag(reduced[number]);
    const Expr offset = lag * axis.stride + at.rest[axes.size() + number];
    source.push_back(at.rest[number] + axis.first_cell() - lag);
    weight.push_back(floor_div(offset, axis.dilation));
    in_input = in_input && in_range(source.back(), axis.input);
    in_kernel = in_kernel && offset < axis.span() && equal(floor_mod(offset, axis.dilation), 0);
  }
  const Expr zero = constant(compute_type(input.type()), 0);
  return masked(in_input, input(source), zero) * masked(in_kernel, weights(weight), zero);
}

/// From [batch, channel, cells..., phases...] to [batch, channel, output...].
Tensor interleave_phases(Builder& builder, const Tensor& phased, const Window& window) {
  return builder.map(phased.type(), join({slice(phased.shape(), 0, 2), window.output()}),
                     [&](const Index& index) {
                       Index cell;
                       Index phase;
                       for (std::size_t number = 0; number < window.axes.size(); ++number) {
                         const WindowAxis& axis = window.axes[number];
                         const Expr position = index[2 + number] + floor_mod(axis.pad_begin, axis.stride);
                         cell.push_back(floor_div(position, axis.stride));
                         phase.push_back(floor_mod(position, axis.stride));
                       }
                       return phased(join({slice(index, 0, 2), cell, phase}));
                     });
}

Tensors conv_transpose(const Node& node) {
  Builder& builder = node.builder();
  const Tensor input = node.input(0);
  const Tensor weights = node.input(1);
  const Tensor bias = node.optional_input(2);
  const Shape kernel = kernel_of(node, input, weights, bias);
  require_channels(builder, input, weights.extent(0));
  const std::int64_t count = positive_attribute(node, "group", 1);
  const Groups groups{count, per_group(builder, weights.extent(0), count), weights.extent(1)};
  const Window window = transposed_window(node, slice(input.shape(), 2), kernel);

  std::vector<SubPixelAxis> axes;
  Shape cells;
  Shape phases;
  Shape taps;
  for (const WindowAxis& axis : window.axes) {
    axes.push_back({axis});
    cells.push_back(axes.back().cells());
    phases.emplace_back(axis.stride);
    taps.push_back(axes.back().taps());
  }
  // Phases come before channels, so that a matrix product leaves each pixel's channels side by side.
  const std::size_t rank = axes.size();
  const Shape grouped = join({{input.extent(0)}, groups.axes(), cells});
  const auto term = [&](const Index& index, const Index& reduced) {
    const GroupedIndex at(groups, join({slice(index, rank), slice(index, 0, rank)}));
    return sub_pixel_term(axes, input, weights, at, reduced);
  };
  const Tensor by_phase =
      builder.reduce(Combine::sum, join({phases, grouped}), join({taps, {groups.inputs}}), term);
  const Tensor sums = builder.map(by_phase.type(), join({grouped, phases}), [&](const Index& index) {
    return by_phase(join({slice(index, grouped.size()), slice(index, 0, grouped.size())}));
  });
  return {interleave_phases(builder, with_bias(builder, input.type(), groups, sums, bias), window)};
}

/// The input sampled where the offsets point, times the mask: [batch, channel, output..., kernel...].
Tensor deformed_patches(const Node& node, const Window& window) {
  Builder& builder = node.builder();
  const Tensor input = node.input(0);
  const Tensor offsets = node.input(2);
  const Tensor mask = node.optional_input(4);
  const std::size_t rank = window.axes.size();
  const std::int64_t groups = positive_attribute(node, "offset_group", 1);
  const Expr group_size = per_group(builder, input.extent(1), groups);
  const Expr taps = product(window.kernel());
  require_same_type({input, offsets, mask});
  require_shape(builder, offsets, join({{input.extent(0), taps * groups * rank}, window.output()}),
                "the offsets");
  if (mask.defined())
    require_shape(builder, mask, join({{input.extent(0), taps * groups}, window.output()}), "the mask");

  const Shape shape = join({slice(input.shape(), 0, 2), window.output(), window.kernel()});
  return builder.map(compute_type(input.type()), shape, [&](const Index& index) {
    const Index output = slice(index, 2, 2 + rank);
    const Index tap = slice(index, 2 + rank);
    const Expr slot = floor_div(index[1], group_size) * taps + linearize(tap, window.kernel());
    std::vector<Expr> point = window.position(output, tap);
    for (std::size_t axis = 0; axis < rank; ++axis) {
      const Expr offset = offsets(join({{index[0], slot * rank + axis}, output}));
      point[axis] = cast(offset.type(), point[axis]) + offset;
    }
    const Expr value = sample(input, slice(index, 0, 2), point, Filter::linear, Border::zeros);
    return mask.defined() ? value * mask(join({{index[0], slot}, output})) : value;
  });
}

Tensors deform_conv(const Node& node) {
  const Tensor input = node.input(0);
  const Tensor weights = node.input(1);
  const Tensor bias = node.optional_input(3);
  require_float(input);
  const Shape kernel = kernel_of(node, input, weights, bias);
  const Groups groups = forward_groups(node, input, weights);
  const Window window = sliding_window(node, slice(input.shape(), 2), kernel);
  const Tensor patches = deformed_patches(node, window);
  const Patch patch = [&](Expr sample, Expr channel, const Index& output, const Index& tap) {
    return patches(join({{sample, channel}, output, tap}));
  };
  return {correlate(node.builder(), input.extent(0), groups, window, patch, weights, bias)};
}

/// Each pixel gathers the one block, if any, that covers it with each tap.
Tensors columns_to_image(const Node& node) {
  Builder& builder = node.builder();
  const Tensor columns = node.input(0);
  require_number(columns);
  require_rank(columns, 3, "the input");
  require_integer(node.input(1));
  require_integer(node.input(2));
  const Shape image = node.sizes(1);
  const Window window = sliding_window(node, image, node.sizes(2));
  const Expr taps = product(window.kernel());
  const Expr channels = floor_div(columns.extent(1), taps);
  require_shape(builder, columns, {columns.extent(0), channels * taps, product(window.output())},
                "the input");

  const auto term = [&](const Index& index, const Index& tap) {
    Index block;
    Expr covers = true;
    for (std::size_t number = 0; number < image.size(); ++number) {
      const WindowAxis& axis = window.axes[number];
      const Expr start = index[2 + number] + axis.pad_begin - tap[number] * axis.dilation;
      block.push_back(floor_div(start, axis.stride));
      covers = covers && equal(floor_mod(start, axis.stride), 0) && in_range(block.back(), axis.output);
    }
    const Expr row = index[1] * taps + linearize(tap, window.kernel());
    const Expr value = columns({index[0], row, linearize(block, window.output())});
    return masked(covers, value, like(value, 0));
  };
  const Tensor sums =
      builder.reduce(Combine::sum, join({{columns.extent(0), channels}, image}), window.kernel(), term);
  return {converted(builder, sums, columns.type())};
}

}  // namespace

Tensor convolve(const Node& node, const Tensor& input, const Tensor& weights, const Tensor& bias) {
  const Shape kernel = kernel_of(node, input, weights, bias);
  const Groups groups = forward_groups(node, input, weights);
  const Window window = sliding_window(node, slice(input.shape(), 2), kernel);
  const Patch patch = [&](Expr sample, Expr channel, const Index& output, const Index& tap) {
    const Index position = window.position(output, tap);
    const Expr value = input(join({{sample, channel}, position}));
    return masked(window.inside(position), value, like(value, 0));
  };
  return correlate(node.builder(), input.extent(0), groups, window, patch, weights, bias);
}

void add_conv_operators(OperatorTable& table) {
  table.add("Conv", {2, 3, "auto_pad dilations group kernel_shape pads strides"},
            [](const Node& node) -> Tensors {
              return {convolve(node, node.input(0), node.input(1), node.optional_input(2))};
            });
  table.add("ConvTranspose",
            {2, 3, "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
            conv_transpose);
  table.add("DeformConv", {3, 5, "dilations group kernel_shape offset_group pads strides"}, deform_conv);
  table.add("Col2Im", {3, 3, "dilations pads strides"}, columns_to_image);
}

}  // namespace onnx2cpp::ops
