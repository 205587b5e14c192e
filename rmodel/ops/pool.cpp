#include "rmodel/ops/pool.hpp"

#include <algorithm>

#include "rmodel/ops/broadcast.hpp"
#include "rmodel/ops/movement.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/reduction.hpp"
#include "rmodel/ops/sizes.hpp"
#include "rmodel/ops/table.hpp"
#include "rmodel/ops/window.hpp"

namespace onnx2cpp::ops {
namespace {

Shape kernel_of(const Node& node, const Tensor& input) {
  require_number(input);
  require_least_rank(input, 3, "the input");
  if (node.attribute<Ints>("kernel_shape").empty()) fail("the attribute 'kernel_shape' is empty");
  return to_shape(spatial_attribute(node, "kernel_shape", input.rank() - 2, 1));
}

/// Exporters' shape inference and ONNX Runtime round the count of windows towards zero. So an input that is
/// shorter than the kernel, but by less than a stride, has one window. Models rely on it for small images.
void admit_short_input(WindowAxis& axis) {
  const Expr shortest_fit = axis.span() - axis.pad_begin - axis.pad_end;
  const Expr is_short =
      axis.input > 0 && axis.input < shortest_fit && axis.input > shortest_fit - axis.stride;
  if (axis.stride == 1 || !shortest_fit.is_constant() || (shortest_fit <= 1).is(1) || is_short.is(0)) return;
  axis.output = max(axis.output, cast(DType::int64, is_short));
  axis.overhangs = true;
}

Window window_of(const Node& node, const Tensor& input) {
  const Shape kernel = kernel_of(node, input);
  Window window = sliding_window(node, slice(input.shape(), 2), kernel);
  for (WindowAxis& axis : window.axes) admit_short_input(axis);
  return window;
}

/// Joins, over each window, a function of the output's index and the input's. Padding takes no part.
Tensor pool(Builder& builder, const Tensor& input, const Window& window, Combine combine,
            const std::function<Expr(const Index& output, const Index& source)>& element) {
  const Shape shape = join({slice(input.shape(), 0, 2), window.output()});
  return builder.reduce(combine, shape, window.kernel(), [&](const Index& index, const Index& tap) {
    const Index position = window.position(slice(index, 2), tap);
    const Expr value = element(index, join({slice(index, 0, 2), position}));
    return masked(window.inside(position), value, identity_of(combine, value.type()));
  });
}

/// How many taps of each window along one axis count towards its average.
Tensor tap_counts(Builder& builder, DType type, const WindowAxis& axis, bool count_padding) {
  const bool whole = !axis.overhangs && (count_padding || (axis.pad_begin.is(0) && axis.pad_end.is(0)));
  return builder.map(type, {axis.output}, [&](const Index& index) {
    if (whole) return axis.kernel;
    const Expr start = index[0] * axis.stride - axis.pad_begin;
    const Expr end = count_padding ? axis.input + axis.pad_end : axis.input;
    const Expr skipped = count_padding ? Expr(0) : max(ceil_div(-start, axis.dilation), 0);
    return max(min(ceil_div(end - start, axis.dilation), axis.kernel) - skipped, 1);
  });
}

/// The flat input position of each maximum, the first of equals.
Tensor positions_of_maxima(const Node& node, const Window& window, const Tensor& maxima) {
  Builder& builder = node.builder();
  const Tensor input = node.input(0);
  const Shape shape = input.shape();
  const Tensor found =
      pool(builder, input, window, Combine::min, [&](const Index& output, const Index& source) {
        const Expr value = input(source);
        const Expr wins =
            equal(value, maxima(output)) || (is_float(value.type()) ? is_nan(value) : Expr(false));
        return select(wins, linearize(source, shape), highest(DType::int64));
      });
  if (node.int_or("storage_order", 0) == 0) return found;
  Axes column_major = axis_range(0, shape.size());
  std::reverse(column_major.begin() + 2, column_major.end());
  return map_elements(builder, found, [&](Expr position) {
    return linearize(pick(delinearize(position, shape), column_major), pick(shape, column_major));
  });
}

Tensors max_pool(const Node& node) {
  const Tensor input = node.input(0);
  const Window window = window_of(node, input);
  const Tensor maxima = pool(node.builder(), input, window, Combine::max,
                             [&](const Index&, const Index& source) { return input(source); });
  return {converted(node.builder(), maxima, input.type()),
          node.has_output(1) ? positions_of_maxima(node, window, maxima) : Tensor()};
}

Tensors max_unpool(const Node& node) {
  Builder& builder = node.builder();
  const Tensor input = node.input(0);
  const Tensor positions = node.input(1);
  const Shape kernel = kernel_of(node, input);
  require_integer(positions);
  require_shape(builder, positions, input.shape(), "the indices");
  Shape implied = slice(input.shape(), 0, 2);
  for (const WindowAxis& axis : declared_window(node, slice(input.shape(), 2), kernel).axes) {
    implied.push_back((axis.input - 1) * axis.stride + axis.span() - axis.pad_begin - axis.pad_end);
  }
  const Shape shape = node.has_input(2) ? extents_from(node, 2) : implied;
  if (shape.size() != implied.size()) fail("output_shape must have {} values", implied.size());
  return {builder.scatter(
      filled(builder, input.type(), shape, 0), Combine::replace, input.shape(), [&](const Index& index) {
        return Builder::Update{delinearize(checked(positions(index), product(shape)), shape), input(index)};
      })};
}

double norm_order(const Node& node) { return static_cast<double>(positive_attribute(node, "p", 2)); }

Tensor roots(const Node& node, const Tensor& sums) {
  const double order = norm_order(node);
  return map_elements(node.builder(), node.input(0).type(), sums,
                      [&](Expr sum) { return order == 2 ? sqrt(sum) : pow(sum, 1 / order); });
}

Tensors lp_pool(const Node& node) {
  const Tensor input = node.input(0);
  require_float(input);
  const auto power = [&](const Index&, const Index& source) {
    return pow(abs(input(source)), norm_order(node));
  };
  return {roots(node, pool(node.builder(), input, window_of(node, input), Combine::sum, power))};
}

Reduction over_space(Builder& builder, const Tensor& input) {
  require_float(input);
  require_least_rank(input, 2, "the input");
  return {builder, input.shape(), axis_range(2, input.rank())};
}

Tensors global_max_pool(const Node& node) {
  const Tensor input = node.input(0);
  const Reduction space = over_space(node.builder(), input);
  return {space.with_axes_kept(converted(node.builder(), space.apply(Combine::max, input), input.type()))};
}

Tensors global_lp_pool(const Node& node) {
  const Tensor input = node.input(0);
  const Reduction space = over_space(node.builder(), input);
  const Tensor sums = space.sum([&](const Index& index) { return pow(abs(input(index)), norm_order(node)); });
  return {space.with_axes_kept(roots(node, sums))};
}

}  // namespace

Tensor average_pool(const Node& node, const Tensor& input) {
  Builder& builder = node.builder();
  require_float(input);
  const Window window = window_of(node, input);
  const Tensor sums = pool(builder, input, window, Combine::sum,
                           [&](const Index&, const Index& source) { return input(source); });
  Tensors counts;
  for (const WindowAxis& axis : window.axes) {
    counts.push_back(tap_counts(builder, sums.type(), axis, node.int_or("count_include_pad", 0) != 0));
  }
  return builder.map(input.type(), sums.shape(), [&](const Index& index) {
    Expr count = counts[0]({index[2]});
    for (std::size_t axis = 1; axis < counts.size(); ++axis) count = count * counts[axis]({index[2 + axis]});
    return sums(index) / count;
  });
}

Tensor global_average_pool(Builder& builder, const Tensor& input) {
  const Reduction space = over_space(builder, input);
  return space.with_axes_kept(converted(builder, space.mean(input), input.type()));
}

void add_pool_operators(OperatorTable& table) {
  table.add("AveragePool", {1, 1, "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
            [](const Node& node) -> Tensors { return {average_pool(node, node.input(0))}; });
  table.add("MaxPool", {1, 1, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"},
            max_pool);
  table.add("LpPool", {1, 1, "auto_pad ceil_mode dilations kernel_shape p pads strides"}, lp_pool);
  table.add("MaxUnpool", {2, 3, "kernel_shape pads strides"}, max_unpool);
  table.add("GlobalAveragePool", {1, 1},
            [](const Node& node) -> Tensors { return {global_average_pool(node.builder(), node.input(0))}; });
  table.add("GlobalMaxPool", {1, 1}, global_max_pool);
  table.add("GlobalLpPool", {1, 1, "p"}, global_lp_pool);
}

}  // namespace onnx2cpp::ops
