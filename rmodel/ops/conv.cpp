// Each convolution is one sum of data * weight over [kernel..., channel], which a pass turns into a matrix
// product or a stencil.
#include "rmodel/ops/conv.hpp"

#include <algorithm>
#include <numeric>

#include "rmodel/ops/axes.hpp"
#include "rmodel/ops/interpolation.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/sizes.hpp"
#include "rmodel/ops/table.hpp"
#include "rmodel/ops/window.hpp"
#include "rmodel/support/fail.hpp"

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

/// A transposed convolution runs in sub-pixel form, which multiplies no inserted zeros. An output position is
/// a cell and a phase: output + pad_begin = cell * stride + phase. These are neighbouring phases of one axis
/// that read the same inputs, each with weights of its own. None is padded with zero taps, which would turn
/// an infinity outside its window into NaN.
struct Phases {
  Expr first;
  Expr count;
  Expr taps;
  Expr first_weight;  ///< Of the first phase.
  std::int64_t weight_step;
};

std::vector<Phases> phases_of(const WindowAxis& axis) {
  constexpr std::int64_t most_runs = 64;
  std::vector<Phases> runs;
  if (axis.dilation == 1) {
    const Expr longer = floor_mod(axis.kernel, axis.stride);
    const Expr taps = floor_div(axis.kernel, axis.stride);
    runs = {{0, longer, taps + 1, 0, axis.stride}, {longer, axis.stride - longer, taps, longer, axis.stride}};
  } else {
    const std::int64_t period = axis.stride / std::gcd(axis.stride, axis.dilation);
    if (std::min(period, axis.kernel->high) > most_runs)
      fail("with a dilation, the kernel or the stride must be at most {}", most_runs);
    for (std::int64_t weight = 0; weight < std::min(period, axis.kernel->high); ++weight) {
      runs.push_back({floor_mod(Expr(weight) * axis.dilation, axis.stride), 1,
                      ceil_div(max(axis.kernel - weight, 0), period), weight, period});
    }
  }
  std::erase_if(runs, [](const Phases& run) { return run.count.is(0) || run.taps.is(0); });
  return runs;
}

Expr first_cell(const WindowAxis& axis) { return floor_div(axis.pad_begin, axis.stride); }

/// One product for each choice of phases along the axes, and the output that interleaves them.
class SubPixelProducts {
 public:
  SubPixelProducts(const Node& node, const Groups& groups, const Window& window)
      : builder_(node.builder()),
        input_(node.input(0)),
        weights_(node.input(1)),
        bias_(node.optional_input(2)),
        groups_(groups),
        window_(window) {
    constexpr double most_products = 4096;
    double products = 1;
    for (const WindowAxis& axis : window.axes)
      products *= static_cast<double>(runs_.emplace_back(phases_of(axis)).size());
    if (products > most_products)
      fail("the strides give more than {} kinds of output positions", most_products);
    if (bias_.defined()) require_shape(builder_, bias_, {channels()}, "the bias");
    add_products({});
  }

  Tensor output() const {
    return builder_.map(input_.type(), join({{input_.extent(0), channels()}, window_.output()}),
                        [&](const Index& index) {
                          auto next = products_.begin();
                          return element(index, {}, {}, next);
                        });
  }

 private:
  Expr channels() const { return groups_.members * groups_.count; }

  void add_products(std::vector<Phases> chosen) {
    if (chosen.size() == runs_.size()) return products_.push_back(product_of(chosen));
    const std::vector<Phases>& runs = runs_[chosen.size()];
    chosen.emplace_back();
    for (const Phases& run : runs) {
      chosen.back() = run;
      add_products(chosen);
    }
  }

  /// [batch, channel, cells..., phases...]
  Tensor product_of(const std::vector<Phases>& chosen) const {
    const std::size_t rank = chosen.size();
    Shape grouped = join({{input_.extent(0)}, groups_.axes()});
    Shape phases;
    Shape taps;
    for (std::size_t number = 0; number < rank; ++number) {
      const WindowAxis& axis = window_.axes[number];
      grouped.push_back(ceil_div(axis.output + axis.pad_begin, axis.stride) - first_cell(axis));
      phases.push_back(chosen[number].count);
      taps.push_back(chosen[number].taps);
    }
    // Phases come before channels, so that a matrix product leaves each pixel's channels side by side.
    const Tensor by_phase = builder_.reduce(
        Combine::sum, join({phases, grouped}), join({taps, {groups_.inputs}}),
        [&](const Index& index, const Index& reduced) {
          return term(chosen, GroupedIndex(groups_, slice(index, rank)), slice(index, 0, rank), reduced);
        });
    const Tensor sums = builder_.map(by_phase.type(), join({grouped, phases}), [&](const Index& index) {
      return by_phase(join({slice(index, grouped.size()), slice(index, 0, grouped.size())}));
    });
    return with_bias(builder_, input_.type(), groups_, sums, bias_);
  }

  Expr term(const std::vector<Phases>& chosen, const GroupedIndex& at, const Index& phase,
            const Index& reduced) const {
    const Expr channel = at.first_input_channel + reduced.back();
    Index source{at.sample, channel};
    Index weight{channel, at.member};
    Expr in_input = true;
    for (std::size_t number = 0; number < chosen.size(); ++number) {
      const WindowAxis& axis = window_.axes[number];
      const Expr tap = chosen[number].first_weight + reduced[number] * chosen[number].weight_step;
      const Expr lag = axis.dilation == 1 ? reduced[number] : floor_div(tap * axis.dilation, axis.stride);
      source.push_back(at.rest[number] + first_cell(axis) - lag);
      weight.push_back(tap + phase[number]);
      in_input = in_input && in_range(source.back(), axis.input);
    }
    return masked(in_input, input_(source), constant(compute_type(input_.type()), 0)) * weights_(weight);
  }

  /// Chooses among the products from `next` on, along the axes that have no cell yet.
  Expr element(const Index& index, const Index& cell, const Index& phase,
               Tensors::const_iterator& next) const {
    if (cell.size() == runs_.size()) return (*next++)(join({slice(index, 0, 2), cell, phase}));
    const WindowAxis& axis = window_.axes[cell.size()];
    const Expr position = index[2 + cell.size()] + floor_mod(axis.pad_begin, axis.stride);
    const Expr own_phase = floor_mod(position, axis.stride);
    const std::vector<Phases>& runs = runs_[cell.size()];
    Expr covered = 0;
    for (const Phases& run : runs) covered = covered + run.count;
    // A phase without taps has the bias alone.
    Expr value = covered == Expr(axis.stride) ? Expr()
                 : bias_.defined()            ? bias_({index[1]})
                                              : constant(compute_type(input_.type()), 0);
    for (const Phases& run : runs) {
      const Expr own = element(index, join({cell, {floor_div(position, axis.stride)}}),
                               join({phase, {run.count.is(1) ? Expr(0) : own_phase - run.first}}), next);
      value = value.defined() ? choose(in_range(own_phase - run.first, run.count), own, value) : own;
    }
    return value;
  }

  Builder& builder_;
  Tensor input_;
  Tensor weights_;
  Tensor bias_;
  const Groups& groups_;
  const Window& window_;
  std::vector<std::vector<Phases>> runs_;  ///< By axis.
  Tensors products_;                       ///< In row-major order of their runs.
};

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
  return {SubPixelProducts(node, groups, window).output()};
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
  const Shape image = extents_from(node, 1);
  const Window window = sliding_window(node, image, to_expressions(node.ints(2)));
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
