// ONNX Runtime's QLinear operators: each dequantizes, does what its namesake does, and quantizes.
#include "rmodel/ops/activation.hpp"
#include "rmodel/ops/broadcast.hpp"
#include "rmodel/ops/movement.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/pool.hpp"
#include "rmodel/ops/quantize.hpp"
#include "rmodel/ops/reduction.hpp"
#include "rmodel/ops/softmax.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {
namespace {

/// The input at a position, which its scale and zero point follow.
Tensor real_input(const Node& node, std::size_t position) {
  return dequantized(node.builder(), node.input(position), tensor_quantization(node, position + 1));
}

/// The result has the type of the input at `like`.
Tensors result_of(const Node& node, const Tensor& real, std::size_t scale_position, std::size_t like = 0) {
  return {
      quantized(node.builder(), node.input(like).type(), real, tensor_quantization(node, scale_position))};
}

Definition unary(Tensor (*function)(const Node&, const Tensor&)) {
  return [function](const Node& node) { return result_of(node, function(node, real_input(node, 0)), 3); };
}

Definition binary(Op op) {
  return [op](const Node& node) {
    const Tensor real =
        elementwise(node.builder(), DType::float32, {real_input(node, 0), real_input(node, 3)},
                    [op](const std::vector<Expr>& operands) { return ir::apply(op, operands); });
    return result_of(node, real, 6);
  };
}

Tensor real_sigmoid(const Node& node, const Tensor& input) {
  return map_elements(node.builder(), input, sigmoid);
}

Tensor real_leaky_relu(const Node& node, const Tensor& input) {
  return map_elements(node.builder(), input, [&](Expr value) {
    return leaky_relu(value, like(value, node.float_or("alpha", 0.01F)));
  });
}

Tensor real_average_pool(const Node& node, const Tensor& input) {
  return with_node_layout(node, average_pool(node, with_channels_first(node, input)));
}

Tensor real_global_average_pool(const Node& node, const Tensor& input) {
  return with_node_layout(node, global_average_pool(node.builder(), with_channels_first(node, input)));
}

Tensor real_mean(const Node& node, const Tensor& input) {
  const Axes axes = normalize_axes(node.attribute<Ints>("axes"), input.rank());
  const Reduction reduction(node.builder(), input.shape(), axes.empty() ? axis_range(0, input.rank()) : axes);
  const Tensor mean = reduction.mean(input);
  return node.attribute<std::int64_t>("keepdims") != 0 ? reduction.with_axes_kept(mean) : mean;
}

/// ONNX Runtime, which defines this operator, rounds the reciprocal of the result's scale down.
Tensors qlinear_softmax(const Node& node) {
  Builder& builder = node.builder();
  const Tensor input = real_input(node, 0);
  const std::size_t axis = normalize_axis(node.int_or("axis", -1), input.rank());
  const bool flattens = node.attribute<std::int64_t>("opset") < 13;
  const Tensor shares = softmax(builder, input, axis_range(axis, flattens ? input.rank() : axis + 1));
  const Quantization result = tensor_quantization(node, 3);
  const Expr levels = floor(1 / converted(builder, result.scale, DType::float32)({}));
  const Tensor steps = map_elements(builder, shares, [&](Expr share) { return share * levels; });
  return {rounded_to(builder, node.input(0).type(), steps, result.zero_point)};
}

Tensors qlinear_where(const Node& node) {
  require_boolean(node.input(0));
  const Tensor real =
      elementwise(node.builder(), DType::float32, {node.input(0), real_input(node, 1), real_input(node, 4)},
                  [](const std::vector<Expr>& operands) { return ir::apply(Op::select, operands); });
  return result_of(node, real, 7, 1);
}

Tensors qlinear_concat(const Node& node) {
  Tensors parts;
  for (std::size_t position = 2; position < node.input_count(); position += 3) {
    parts.push_back(result_of(node, real_input(node, position), 0, position).front());
  }
  return {concatenated(node.builder(), parts, node.attribute<std::int64_t>("axis"))};
}

}  // namespace

void add_qlinear_operators(OperatorTable& table) {
  table.add("com.microsoft.QLinearAdd", {7, 8}, binary(Op::add));
  table.add("com.microsoft.QLinearMul", {7, 8}, binary(Op::mul));
  table.add("com.microsoft.QLinearSigmoid", {4, 5}, unary(real_sigmoid));
  table.add("com.microsoft.QLinearLeakyRelu", {4, 5, "alpha"}, unary(real_leaky_relu));
  table.add("com.microsoft.QLinearSoftmax", {5, 5, "axis opset"}, qlinear_softmax);
  table.add("com.microsoft.QLinearAveragePool",
            {4, 5, "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"},
            unary(real_average_pool));
  table.add("com.microsoft.QLinearGlobalAveragePool", {5, 5, "channels_last"},
            unary(real_global_average_pool));
  table.add("com.microsoft.QLinearReduceMean", {4, 5, "axes keepdims"}, unary(real_mean));
  table.add("com.microsoft.QLinearWhere", {9, 9}, qlinear_where);
  table.add("com.microsoft.QLinearConcat", {5, variadic, "axis"}, qlinear_concat);
}

}  // namespace onnx2cpp::ops
