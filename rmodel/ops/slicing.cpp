// Operators that cut tensors apart, join them, or keep a part of one.
#include <algorithm>

#include "rmodel/ops/movement.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/sizes.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {
namespace {

/// A Slice's start or end, counted from the front but not yet clamped. An endless one stands for the end of
/// the axis, which keeps `min(2147483647, n)` out of all later sizes.
Expr from_front(Builder& builder, Expr bound, Expr extent) {
  if (is_endless(bound) && !extent.is_constant()) {
    const bool forward = bound.as_int() > 0;
    builder.require(forward ? extent <= bound : bound + extent < 0, "the sliced axis is too long");
    return forward ? extent : Expr(-1);
  }
  // Far beyond any extent, yet safe from overflow.
  constexpr std::int64_t far = std::int64_t{1} << 61;
  if (!bound.is_size() || bound.is_constant()) bound = clamp(bound, -far, far);
  return proves(builder, bound >= 0) ? bound : select(bound < 0, bound + extent, bound);
}

struct SliceRange {
  Expr start;
  Expr length;
};

/// An index that was added up in an int32, as the same sum of int64s, in which terms cancel.
Expr as_wide_sum(Expr value) {
  if (value.op() != Op::cast || (value.operand(0).op() != Op::add && value.operand(0).op() != Op::sub))
    return value;
  const Expr sum = value.operand(0);
  if (sum.type() != DType::int32) return value;
  return apply(sum.op(), {cast(DType::int64, sum.operand(0)), cast(DType::int64, sum.operand(1))});
}

/// The most elements from `start` to `end` along an axis. x[i : i + 4] has at most 4, wherever it lies.
Expr longest_window(Builder& builder, Expr extent, Expr start, Expr end, std::int64_t step) {
  const Expr span = step > 0 ? as_wide_sum(end) - as_wide_sum(start) : as_wide_sum(start) - as_wide_sum(end);
  return span.is_size() && proves(builder, span >= 0) ? min(span, extent) : extent;
}

/// A window that data moves keeps its length if it can't leave the axis.
std::optional<SliceRange> moving_window(Builder& builder, Expr extent, Expr start, Expr end) {
  const Expr length = as_wide_sum(end) - as_wide_sum(start);
  if (start.is_size() || !length.is_size() || !proves(builder, length >= 0)) return std::nullopt;
  const auto [low, high] = builder.range(as_wide_sum(start), Certainty::proved);
  if (!low.defined() || !high.defined() || !proves(builder, low >= 0 && high + length <= extent))
    return std::nullopt;
  return SliceRange{start, length};
}

/// The start needs clamping on one side only: beyond the other, the length is 0.
SliceRange slice_window(Builder& builder, Expr extent, Expr start, Expr end, std::int64_t step) {
  if (const auto window = step == 1 ? moving_window(builder, extent, start, end) : std::nullopt)
    return *window;
  start = from_front(builder, start, extent);
  end = from_front(builder, end, extent);
  if (step == 1 && start.is(0) && end == extent) return {0, extent};
  if (step > 0) {
    if (!proves(builder, start >= 0)) start = max(start, 0);
    return {start, max(ceil_div(min(end, extent) - start, step), 0)};
  }
  start = min(max(start, 0), extent - 1);
  return {start, max(ceil_div(start - max(end, -1), -step), 0)};
}

std::vector<Expr> slice_bounds(const Node& node, std::size_t position, const std::string& attribute) {
  if (node.opset() < 10) return to_expressions(node.attribute<Ints>(attribute));
  return list_elements(node.builder(), node.input(position));
}

Tensors strided_slice(const Node& node) {
  Builder& builder = node.builder();
  const Tensor data = node.input(0);
  const std::vector<Expr> starts = slice_bounds(node, 1, "starts");
  const std::vector<Expr> ends = slice_bounds(node, 2, "ends");
  const std::optional<Ints> listed = ints_from(node, 3, "axes");
  const Axes axes = listed ? normalize_axes(*listed, data.rank()) : axis_range(0, starts.size());
  Ints steps = node.has_input(4) ? node.ints(4) : Ints(axes.size(), 1);
  if (axes.size() > data.rank() || starts.size() != axes.size() || ends.size() != axes.size() ||
      steps.size() != axes.size()) {
    fail("there must be one start, end and step for each sliced axis");
  }

  Shape shape = data.shape();
  Index origin;
  bool moves = false;
  for (std::size_t position = 0; position < axes.size(); ++position) {
    if (steps[position] == 0) fail("a step must not be 0");
    steps[position] = std::clamp(steps[position], -max_dimension, max_dimension);
    Expr& extent = shape[axes[position]];
    const SliceRange window =
        slice_window(builder, extent, starts[position], ends[position], steps[position]);
    moves = moves || !window.start.is(0) || window.length != extent || steps[position] != 1;
    origin.push_back(window.start);
    const Expr longest = longest_window(builder, extent, starts[position], ends[position], steps[position]);
    extent = as_size(builder, window.length, ceil_div(longest, std::abs(steps[position])));
  }
  if (!moves) return {data};
  return {builder.map(data.type(), shape, [&](Index index) {
    for (std::size_t position = 0; position < axes.size(); ++position) {
      index[axes[position]] = origin[position] + index[axes[position]] * steps[position];
    }
    return data(index);
  })};
}

std::vector<Expr> split_lengths(const Node& node, Expr extent) {
  if (node.has_input(1) && !node.input(1).size().is(0)) return lengths_from(node, 1, extent);
  if (node.has("split")) return to_expressions(node.attribute<Ints>("split"));
  const auto count = static_cast<std::int64_t>(node.output_count());
  if (node.int_or("num_outputs", count) != count)
    fail("'num_outputs' must be the number of outputs, {}", count);
  if (!node.has("num_outputs")) return Shape(node.output_count(), floor_div(extent, count));
  std::vector<Expr> lengths(node.output_count(), ceil_div(extent, count));
  lengths.back() = extent - lengths.front() * (count - 1);
  return lengths;
}

Tensors split_axis(const Node& node) {
  const Tensor data = node.input(0);
  const std::size_t axis = normalize_axis(node.int_or("axis", 0), data.rank());
  const std::vector<Expr> lengths = split_lengths(node, data.shape()[axis]);
  if (lengths.size() != node.output_count()) fail("there must be one length per output");
  return split(node.builder(), data, axis, lengths);
}

Tensors concat(const Node& node) {
  const std::int64_t axis = node.opset() < 4 ? node.int_or("axis", 1) : node.attribute<std::int64_t>("axis");
  return {concatenated(node.builder(), node.inputs(), axis)};
}

Tensors reverse_sequence(const Node& node) {
  const Tensor data = node.input(0);
  const Tensor lengths = node.input(1);
  require_integer(lengths);
  const Axes axes = normalize_axes({node.int_or("batch_axis", 1), node.int_or("time_axis", 0)}, data.rank());
  const std::size_t batch = axes[0];
  const std::size_t time = axes[1];
  require_shape(node.builder(), lengths, {data.shape()[batch]}, "the sequence lengths");
  return {node.builder().map(data.type(), data.shape(), [&](const Index& index) {
    const Expr length = checked(cast(DType::int64, lengths({index[batch]})), data.shape()[time] + 1);
    return data(replaced(index, time, select(index[time] < length, length - 1 - index[time], index[time])));
  })};
}

Tensors triangle(const Node& node) {
  const Tensor data = node.input(0);
  require_least_rank(data, 2, "the input");
  if (node.has_input(1)) require_integer(node.input(1));
  const Expr given = node.has_input(1) ? scalar_element(node.builder(), node.input(1), "k") : Expr(0);
  const Expr diagonal = clamp(given, -max_dimension, max_dimension);
  const bool upper = node.int_or("upper", 1) != 0;
  return {node.builder().map(data.type(), data.shape(), [&](const Index& index) {
    const Expr boundary = index[index.size() - 2] + diagonal;
    return select(upper ? index.back() >= boundary : index.back() <= boundary, data(index), 0);
  })};
}

}  // namespace

void add_slicing_operators(OperatorTable& table) {
  table.add("Slice", {1, 5, "axes ends starts"}, strided_slice);
  table.add("Split", {1, 2, "axis num_outputs split"}, split_axis);
  table.add("Concat", {1, variadic, "axis"}, concat);
  table.add("ReverseSequence", {2, 2, "batch_axis time_axis"}, reverse_sequence);
  table.add("Trilu", {1, 2, "upper"}, triangle);
}

}  // namespace onnx2cpp::ops
