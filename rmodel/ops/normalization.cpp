#include "rmodel/ops/normalization.hpp"

#include "rmodel/ops/broadcast.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/reduction.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {
namespace {

double epsilon_of(const Node& node) { return node.float_or("epsilon", 1e-5F); }

struct Moments {
  Tensor mean;
  Tensor variance;
};

/// Two passes, since the mean of squares cancels when the mean is large.
Moments moments_of(const Reduction& reduction, const Tensor& input) {
  require_float(input);
  const Tensor mean = reduction.mean(input);
  return {mean, reduction.mean([&](const Index& index) {
            const Expr deviation = input(index) - reduction.at(mean, index);
            return deviation * deviation;
          })};
}

Tensor inverse_root(Builder& builder, const Tensor& variance, double epsilon) {
  return map_elements(builder, variance, [&](Expr value) { return like(value, 1) / sqrt(value + epsilon); });
}

/// The input with mean 0 and variance 1, in its compute type.
Tensor standardized(Builder& builder, const Reduction& reduction, const Tensor& input, const Tensor& mean,
                    const Tensor& inverse_deviation) {
  return builder.map(mean.type(), input.shape(), [&](const Index& index) {
    return (input(index) - reduction.at(mean, index)) * reduction.at(inverse_deviation, index);
  });
}

/// value * scale + bias, with both broadcast. The bias may be undefined.
Tensor affine(Builder& builder, DType type, const Tensor& input, const Tensor& scale, const Tensor& bias) {
  require_float(scale);
  require_same_type({scale, bias});
  require_broadcast(builder, scale.shape(), input.shape());
  if (bias.defined()) require_broadcast(builder, bias.shape(), input.shape());
  const Shape shape = input.shape();
  return builder.map(type, shape, [&](const Index& index) {
    const auto parameter = [&](const Tensor& tensor) {
      return cast(input.type(), read_broadcast(tensor, index, shape));
    };
    const Expr scaled = input(index) * parameter(scale);
    return bias.defined() ? scaled + parameter(bias) : scaled;
  });
}

/// An input of the given shape, in the compute type of the data.
Tensor parameter(const Node& node, std::size_t position, const Shape& shape, std::string_view role) {
  require_float(node.input(position));
  require_shape(node.builder(), node.input(position), shape, role);
  return converted(node.builder(), node.input(position), compute_type(node.input(0).type()));
}

Tensor running_average(const Node& node, std::size_t position, const Tensor& before, const Tensor& current) {
  const double momentum = node.float_or("momentum", 0.9F);
  return node.builder().map(node.input(position).type(), before.shape(), [&](const Index& index) {
    return before(index) * momentum + current(index) * (1 - momentum);
  });
}

Tensor apply_batch_statistics(const Node& node, const Axes& axes, const Moments& moments) {
  Builder& builder = node.builder();
  const Tensor input = node.input(0);
  const Shape shape = pick(input.shape(), axes);
  const Tensor scale = parameter(node, 1, shape, "the scale");
  const Tensor bias = parameter(node, 2, shape, "the bias");
  const Tensor factor = builder.map(scale.type(), shape, [&](const Index& index) {
    return scale(index) / sqrt(moments.variance(index) + epsilon_of(node));
  });
  const Tensor shift = builder.map(scale.type(), shape, [&](const Index& index) {
    return bias(index) - moments.mean(index) * factor(index);
  });
  return builder.map(input.type(), input.shape(), [&](const Index& index) {
    return input(index) * factor(pick(index, axes)) + shift(pick(index, axes));
  });
}

Tensors batch_normalization(const Node& node) {
  const Tensor input = node.input(0);
  require_float(input);
  require_least_rank(input, 2, "the input");
  // Up to opset 8, spatial = 0 gives every position statistics of its own.
  const Axes axes = axis_range(1, node.int_or("spatial", 1) != 0 ? 2 : 1 + node.input(1).rank());
  if (axes.empty() || axes.back() >= input.rank()) fail("the scale has the wrong rank");
  const Shape shape = pick(input.shape(), axes);
  const Moments given{parameter(node, 3, shape, "the mean"), parameter(node, 4, shape, "the variance")};
  if (node.int_or("training_mode", 0) == 0) {
    for (std::size_t position = 1; position < node.output_count(); ++position) {
      if (node.has_output(position))
        fail("the statistics are outputs of training; export the model for inference");
    }
    return {apply_batch_statistics(node, axes, given)};
  }
  const Moments current = moments_of({node.builder(), input.shape(), other_axes(axes, input.rank())}, input);
  return {apply_batch_statistics(node, axes, current), running_average(node, 3, given.mean, current.mean),
          running_average(node, 4, given.variance, current.variance)};
}

/// A parameter with one value per index of `channels`, shaped to broadcast over `trailing` further axes.
Tensor per_channel(const Node& node, std::size_t position, const Shape& channels, std::size_t trailing) {
  const Tensor values =
      parameter(node, position, {product(channels)}, position == 1 ? "the scale" : "the bias");
  return viewed(node.builder(), values, join({channels, Shape(trailing, 1)}));
}

/// Normalizes over the axes from 2 on. The parameters cover the `parameter_rank` axes from 1 on.
Tensor normalize_instances(const Node& node, const Tensor& input, std::size_t parameter_rank) {
  const Shape channels = slice(input.shape(), 1, 1 + parameter_rank);
  const std::size_t trailing = input.rank() - 1 - parameter_rank;
  const Tensor scale = per_channel(node, 1, channels, trailing);
  const Tensor bias = per_channel(node, 2, channels, trailing);
  return layer_norm(node.builder(), input, scale, bias, 2, epsilon_of(node)).output;
}

Tensors instance_normalization(const Node& node) {
  require_least_rank(node.input(0), 3, "the input");
  return {normalize_instances(node, node.input(0), 1)};
}

Tensors group_normalization(const Node& node) {
  Builder& builder = node.builder();
  const Tensor input = node.input(0);
  require_least_rank(input, 2, "the input");
  const std::int64_t groups = positive_attribute(node, "num_groups", 0);
  builder.require(equal(floor_mod(input.extent(1), groups), 0),
                  "the attribute 'num_groups' must divide the channels");
  const Shape grouped =
      join({{input.extent(0), groups, floor_div(input.extent(1), groups)}, slice(input.shape(), 2)});
  // Before opset 21 the parameters are per group, not per channel.
  const Tensor result = normalize_instances(node, viewed(builder, input, grouped), node.opset() < 21 ? 1 : 2);
  return {viewed(builder, result, input.shape())};
}

std::size_t first_normalized_axis(const Node& node) {
  return normalize_axis(node.int_or("axis", -1), node.input(0).rank());
}

Tensors layer_normalization(const Node& node) {
  Builder& builder = node.builder();
  const LayerNorm result = layer_norm(builder, node.input(0), node.input(1), node.optional_input(2),
                                      first_normalized_axis(node), epsilon_of(node));
  const DType stash = node.has("stash_type") ? type_attribute(node, "stash_type") : DType::float32;
  if (!is_float(stash) || storage_type(stash) != stash)
    fail("the attribute 'stash_type' must name a float of 16 bits or more");
  return {result.output, converted(builder, result.mean, stash),
          converted(builder, result.inverse_deviation, stash)};
}

Tensors rms_normalization(const Node& node) {
  return {
      rms_norm(node.builder(), node.input(0), node.input(1), first_normalized_axis(node), epsilon_of(node))};
}

Tensors mean_variance_normalization(const Node& node) {
  Builder& builder = node.builder();
  const Tensor input = node.input(0);
  const Axes listed = normalize_axes(node.ints_or("axes", {0, 2, 3}), input.rank());
  const Reduction reduction(builder, input.shape(), listed.empty() ? axis_range(0, input.rank()) : listed);
  const double epsilon = node.float_or("epsilon", 1e-9F);
  const Moments moments = moments_of(reduction, input);
  const Tensor inverse_deviation = map_elements(builder, moments.variance, [&](Expr variance) {
    return like(variance, 1) / (sqrt(variance) + epsilon);
  });
  return {converted(builder, standardized(builder, reduction, input, moments.mean, inverse_deviation),
                    input.type())};
}

Tensors lp_normalization(const Node& node) {
  const Tensor input = node.input(0);
  require_float(input);
  const std::int64_t order = node.int_or("p", 2);
  if (order != 1 && order != 2) fail("the attribute 'p' is {}, but must be 1 or 2", order);
  const Reduction reduction(node.builder(), input.shape(), {first_normalized_axis(node)});
  const Tensor sums = reduction.sum(
      [&](const Index& index) { return order == 1 ? abs(input(index)) : input(index) * input(index); });
  const Tensor norms = order == 1 ? sums : map_elements(node.builder(), sums, sqrt);
  return {node.builder().map(input.type(), input.shape(), [&](const Index& index) {
    const Expr norm = reduction.at(norms, index);
    return select(equal(norm, 0.0), norm, input(index) / norm);
  })};
}

Tensors local_response_normalization(const Node& node) {
  Builder& builder = node.builder();
  const Tensor input = node.input(0);
  require_float(input);
  require_least_rank(input, 2, "the input");
  const std::int64_t size = positive_attribute(node, "size", 0);
  const Tensor squares =
      builder.reduce(Combine::sum, input.shape(), {size}, [&](const Index& index, const Index& tap) {
        const Expr channel = index[1] + tap[0] - (size - 1) / 2;
        const Expr value = input(replaced(index, 1, channel));
        return masked(in_range(channel, input.extent(1)), value * value, like(value, 0));
      });
  const double alpha = node.float_or("alpha", 1e-4F) / static_cast<double>(size);
  return {builder.map(input.type(), input.shape(), [&](const Index& index) {
    return input(index) *
           pow(squares(index) * alpha + node.float_or("bias", 1), -node.float_or("beta", 0.75F));
  })};
}

}  // namespace

LayerNorm layer_norm(Builder& builder, const Tensor& input, const Tensor& scale, const Tensor& bias,
                     std::size_t axis, double epsilon) {
  const Reduction reduction(builder, input.shape(), axis_range(axis, input.rank()));
  const Moments moments = moments_of(reduction, input);
  const Tensor inverse_deviation = inverse_root(builder, moments.variance, epsilon);
  const Tensor standard = standardized(builder, reduction, input, moments.mean, inverse_deviation);
  return {affine(builder, input.type(), standard, scale, bias), reduction.with_axes_kept(moments.mean),
          reduction.with_axes_kept(inverse_deviation)};
}

Tensor rms_norm(Builder& builder, const Tensor& input, const Tensor& scale, std::size_t axis,
                double epsilon) {
  require_float(input);
  const Reduction reduction(builder, input.shape(), axis_range(axis, input.rank()));
  const Tensor mean_square = reduction.mean([&](const Index& index) { return input(index) * input(index); });
  const Tensor factor = inverse_root(builder, mean_square, epsilon);
  const Tensor unit = builder.map(factor.type(), input.shape(), [&](const Index& index) {
    return input(index) * reduction.at(factor, index);
  });
  return affine(builder, scale.type(), unit, scale, {});
}

void add_normalization_operators(OperatorTable& table) {
  table.add("BatchNormalization", {5, 5, "epsilon is_test momentum spatial training_mode"},
            batch_normalization);
  table.add("InstanceNormalization", {3, 3, "epsilon"}, instance_normalization);
  table.add("GroupNormalization", {3, 3, "epsilon num_groups stash_type"}, group_normalization);
  table.add("LayerNormalization", {2, 3, "axis epsilon stash_type"}, layer_normalization);
  table.add("RMSNormalization", {2, 2, "axis epsilon stash_type"}, rms_normalization);
  table.add("MeanVarianceNormalization", {1, 1, "axes epsilon"}, mean_variance_normalization);
  table.add("LpNormalization", {1, 1, "axis p"}, lp_normalization);
  table.add("LRN", {1, 1, "alpha beta bias size"}, local_response_normalization);
}

}  // namespace onnx2cpp::ops
