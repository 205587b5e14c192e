#include "rmodel/ops/reduction.hpp"

#include <algorithm>
#include <utility>

#include "rmodel/ops/broadcast.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {

Reduction::Reduction(Builder& builder, Shape shape, Axes axes)
    : builder_(builder),
      shape_(std::move(shape)),
      axes_(std::move(axes)),
      kept_(other_axes(axes_, shape_.size())) {
  std::sort(axes_.begin(), axes_.end());
}

Tensor Reduction::apply(Combine combine, const Builder::Element& element) const {
  return builder_.reduce(
      combine, pick(shape_, kept_), pick(shape_, axes_), [&](const Index& kept, const Index& reduced) {
        return element(replaced(replaced(Index(shape_.size()), kept_, kept), axes_, reduced));
      });
}

Tensor Reduction::mean(const Builder::Element& element) const {
  return map_elements(builder_, sum(element),
                      [&](Expr total) { return total / cast(total.type(), count()); });
}

Tensor Reduction::with_axes_kept(const Tensor& result) const {
  return builder_.map(result.type(), replaced(shape_, axes_, Shape(axes_.size(), 1)),
                      [&](const Index& index) { return at(result, index); });
}

namespace {

using Reducer = Tensor (*)(Builder&, const Reduction&, const Tensor&);

Expr as_float(Expr value) { return is_float(value.type()) ? value : cast(DType::float64, value); }

/// The axes are an attribute in older opsets, and an input in newer ones.
Axes reduced_axes(const Node& node) {
  const std::size_t rank = node.input(0).rank();
  const Ints axes = node.has_input(1) ? node.ints(1) : node.ints_or("axes", {});
  if (axes.empty() && node.int_or("noop_with_empty_axes", 0) == 0) return axis_range(0, rank);
  return normalize_axes(axes, rank);
}

Tensors finish(const Node& node, const Reduction& reduction, const Tensor& result) {
  return {node.int_or("keepdims", 1) != 0 ? reduction.with_axes_kept(result) : result};
}

Tensors reduce_with(const Node& node, const Tensor& input, Reducer reducer) {
  require_number(input);
  const Reduction reduction(node.builder(), input.shape(), reduced_axes(node));
  const Tensor result = reducer(node.builder(), reduction, input);
  return finish(node, reduction, converted(node.builder(), result, node.input(0).type()));
}

template <Combine combine>
Tensor plain(Builder& /*builder*/, const Reduction& reduction, const Tensor& input) {
  return reduction.apply(combine, input);
}

template <Combine combine>
Tensors extreme(const Node& node) {
  const Tensor input = node.input(0);
  const DType type = input.type() == DType::boolean ? DType::uint8 : input.type();
  return reduce_with(node, converted(node.builder(), input, type), plain<combine>);
}

Tensor mean(Builder& /*builder*/, const Reduction& reduction, const Tensor& input) {
  return reduction.mean(input);
}

Tensor sum_of_magnitudes(Builder& /*builder*/, const Reduction& reduction, const Tensor& input) {
  return reduction.sum([&](const Index& index) { return abs(input(index)); });
}

Tensor sum_of_squares(Builder& /*builder*/, const Reduction& reduction, const Tensor& input) {
  return reduction.sum([&](const Index& index) { return input(index) * input(index); });
}

Tensor euclidean_norm(Builder& builder, const Reduction& reduction, const Tensor& input) {
  const Tensor squares =
      reduction.sum([&](const Index& index) { return as_float(input(index)) * as_float(input(index)); });
  return map_elements(builder, squares, sqrt);
}

Tensor log_of_sum(Builder& builder, const Reduction& reduction, const Tensor& input) {
  return map_elements(builder, reduction.sum([&](const Index& index) { return as_float(input(index)); }),
                      log);
}

Tensor log_sum_exp(Builder& builder, const Reduction& reduction, const Tensor& input) {
  const Tensor peak =
      reduction.apply(Combine::max, [&](const Index& index) { return as_float(input(index)); });
  // An infinite peak would cancel against itself and give NaN.
  const Tensor shift = map_elements(builder, peak, [](Expr value) {
    return select(abs(value) < highest(value.type()), value, like(value, 0));
  });
  const Tensor total = reduction.sum(
      [&](const Index& index) { return exp(as_float(input(index)) - reduction.at(shift, index)); });
  return builder.map(total.type(), total.shape(),
                     [&](const Index& index) { return log(total(index)) + shift(index); });
}

template <Combine combine>
Tensors position_of_extreme(const Node& node) {
  Builder& builder = node.builder();
  const Tensor input = node.input(0);
  require_number(input);
  const std::size_t axis = normalize_axis(node.int_or("axis", 0), input.rank());
  const Shape shape = input.shape();
  builder.require(shape[axis] > 0 || equal(product(erased(shape, axis)), 0),
                  "an empty axis has no greatest or least element");
  const bool backwards = node.int_or("select_last_index", 0) != 0;
  const auto ordered = [&](Expr position) { return backwards ? shape[axis] - 1 - position : position; };
  const Reduction reduction(builder, shape, {axis});
  const Tensor found = reduction.apply(
      combine, [&](const Index& index) { return input(replaced(index, axis, ordered(index[axis]))); });
  return finish(node, reduction, map_elements(builder, found, ordered));
}

}  // namespace

void add_reduction_operators(OperatorTable& table) {
  const Signature signature{1, 2, "axes keepdims noop_with_empty_axes"};
  const auto add = [&](const char* name, Reducer reducer) {
    table.add(name, signature, [=](const Node& node) { return reduce_with(node, node.input(0), reducer); });
  };
  add("ReduceSum", plain<Combine::sum>);
  add("ReduceProd", plain<Combine::product>);
  add("ReduceMean", mean);
  add("ReduceL1", sum_of_magnitudes);
  add("ReduceL2", euclidean_norm);
  add("ReduceSumSquare", sum_of_squares);
  add("ReduceLogSum", log_of_sum);
  add("ReduceLogSumExp", log_sum_exp);
  table.add("ReduceMin", signature, extreme<Combine::min>);
  table.add("ReduceMax", signature, extreme<Combine::max>);
  table.add("ArgMin", {1, 1, "axis keepdims select_last_index"}, position_of_extreme<Combine::arg_min>);
  table.add("ArgMax", {1, 1, "axis keepdims select_last_index"}, position_of_extreme<Combine::arg_max>);
}

}  // namespace onnx2cpp::ops
