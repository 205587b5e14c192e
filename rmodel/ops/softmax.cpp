#include "rmodel/ops/softmax.hpp"

#include "rmodel/ops/broadcast.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/reduction.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {
namespace {

/// Each element less the greatest, so that exp can't overflow.
Tensor below_peak(Builder& builder, const Reduction& reduction, const Tensor& input) {
  require_float(input);
  const Tensor peak = reduction.apply(Combine::max, input);
  return builder.map(peak.type(), input.shape(),
                     [&](const Index& index) { return input(index) - reduction.at(peak, index); });
}

Tensor hardmax(Builder& builder, const Tensor& input, const Axes& axes) {
  require_float(input);
  const Reduction reduction(builder, input.shape(), axes);
  const Tensor winner = reduction.apply(Combine::arg_max, input);
  return builder.map(input.type(), input.shape(), [&](const Index& index) {
    return equal(reduction.position(index), reduction.at(winner, index));
  });
}

/// The axes that the attribute `axis` means: itself, or before opset 13 all from it on.
Axes softmax_axes(const Node& node, std::size_t rank) {
  if (node.opset() >= 13) return {normalize_axis(node.int_or("axis", -1), rank)};
  return axis_range(normalize_axis(node.int_or("axis", 1), rank), rank);
}

}  // namespace

Tensor softmax(Builder& builder, const Tensor& input, const Axes& axes) {
  const Reduction reduction(builder, input.shape(), axes);
  const Tensor powers = map_elements(builder, below_peak(builder, reduction, input), exp);
  const Tensor reciprocal =
      map_elements(builder, reduction.sum(powers), [](Expr total) { return like(total, 1) / total; });
  return builder.map(input.type(), input.shape(),
                     [&](const Index& index) { return powers(index) * reduction.at(reciprocal, index); });
}

Tensor softmax_of_visible(Builder& builder, const Tensor& input, const Axes& axes) {
  require_float(input);
  const Reduction reduction(builder, input.shape(), axes);
  const Tensor peak = map_elements(builder, reduction.apply(Combine::max, input),
                                   [](Expr value) { return max(value, -greatest_finite(value.type())); });
  const Tensor powers = builder.map(peak.type(), input.shape(), [&](const Index& index) {
    return exp(input(index) - reduction.at(peak, index));
  });
  // The peak alone adds 1 to a total.
  const Tensor reciprocal = map_elements(builder, reduction.sum(powers), [](Expr total) {
    return select(total < 0.5, like(total, 0), like(total, 1) / total);
  });
  return builder.map(input.type(), input.shape(),
                     [&](const Index& index) { return powers(index) * reduction.at(reciprocal, index); });
}

Tensor log_softmax(Builder& builder, const Tensor& input, const Axes& axes) {
  const Reduction reduction(builder, input.shape(), axes);
  const Tensor shifted = below_peak(builder, reduction, input);
  // The peaks are counted apart, since beside their 1 a small remainder would be rounded away.
  const auto is_peak = [&](const Index& index) { return shifted(index) >= 0.0; };
  const Tensor peaks =
      reduction.sum([&](const Index& index) { return cast(shifted.type(), is_peak(index)); });
  const Tensor rest = reduction.sum([&](const Index& index) {
    return select(is_peak(index), constant(shifted.type(), 0), exp(shifted(index)));
  });
  const Tensor log_total = builder.map(rest.type(), rest.shape(), [&](const Index& index) {
    return log1p((peaks(index) - 1.0) + rest(index));
  });
  return builder.map(input.type(), input.shape(),
                     [&](const Index& index) { return shifted(index) - reduction.at(log_total, index); });
}

void add_softmax_operators(OperatorTable& table) {
  const auto add = [&](const char* name, Tensor (*function)(Builder&, const Tensor&, const Axes&)) {
    table.add(name, {1, 1, "axis"}, [=](const Node& node) -> Tensors {
      const Tensor input = node.input(0);
      return {function(node.builder(), input, softmax_axes(node, input.rank()))};
    });
  };
  add("Softmax", softmax);
  add("LogSoftmax", log_softmax);
  add("Hardmax", hardmax);
}

}  // namespace onnx2cpp::ops
