// Matrix products and convolutions of 8-bit integers.
#include <algorithm>
#include <utility>

#include "rmodel/ops/axes.hpp"
#include "rmodel/ops/broadcast.hpp"
#include "rmodel/ops/conv.hpp"
#include "rmodel/ops/matmul.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/quantize.hpp"
#include "rmodel/ops/table.hpp"
#include "rmodel/ops/weights.hpp"

namespace onnx2cpp::ops {
namespace {

struct Factor {
  Tensor stored;
  Tensor zero_point;  ///< Broadcasts to it, or is undefined.
};

/// No element is further than this from its zero point.
std::int64_t reach_of(Builder& builder, const Factor& factor) {
  const DType type = factor.stored.type();
  const std::int64_t least = type == DType::int8 ? -128 : 0;
  const auto from = [&](std::int64_t zero) { return std::max(zero - least, least + 255 - zero); };
  if (!factor.zero_point.defined()) return from(0);
  const std::optional<TensorData> zeros = builder.data(factor.zero_point);
  if (!zeros || zeros->lineage().is_trained()) return 255;
  std::int64_t reach = 1;
  for (std::int64_t position = 0; position < zeros->size(); ++position) {
    reach =
        std::max(reach, from(static_cast<std::int64_t>(read_element(type, zeros->bytes().data(), position))));
  }
  return reach;
}

/// Both factors less their zero points. float32 products are much faster, so they are used wherever every
/// partial sum of `depth` terms is a whole number that float32 holds exactly.
std::pair<Tensor, Tensor> centered_factors(Builder& builder, const Factor& left, const Factor& right,
                                           Expr depth) {
  require_same_type({left.stored, left.zero_point});
  require_same_type({right.stored, right.zero_point});
  const auto is_byte = [](const Factor& factor) { return is_integer(factor.stored.type()); };
  for (const Factor& factor : {left, right}) {
    const DType type = factor.stored.type();
    if (bit_width(type) != 8 || type == DType::boolean)
      fail("a factor must have 8 bits, but is {}", name_of(type));
  }
  DType type = DType::float32;
  if (is_byte(left) && is_byte(right)) {
    const std::int64_t exact_depth = (1 << 24) / (reach_of(builder, left) * reach_of(builder, right));
    if (depth->high > exact_depth) type = DType::int32;
  }
  return {centered(builder, left.stored, left.zero_point, type),
          centered(builder, right.stored, right.zero_point, type)};
}

/// A parameter of the left factor of a matrix product: a vector has one element per row. The right factor's
/// vector, of one per column, broadcasts as it is, and so do both factors' parameters of a higher rank.
Tensor per_row(Builder& builder, const Tensor& parameter) {
  return parameter.defined() && parameter.rank() > 1 ? parameter : per_axis(builder, parameter, 0, 2);
}

Tensor per_column(Builder& builder, const Tensor& parameter) {
  return parameter.defined() && parameter.size().is(1) ? per_tensor(builder, parameter) : parameter;
}

Tensor integer_matmul(Builder& builder, const Factor& left, const Factor& right) {
  const auto [rows, columns] =
      centered_factors(builder, {left.stored, per_row(builder, left.zero_point)},
                       {right.stored, per_column(builder, right.zero_point)}, left.stored.extent(-1));
  return matmul(builder, rows, columns);
}

Tensor integer_conv(const Node& node, const Factor& input, const Factor& weights) {
  Builder& builder = node.builder();
  require_least_rank(weights.stored, 3, "the weights");
  const auto [signal, kernel] =
      centered_factors(builder, {input.stored, per_tensor(builder, input.zero_point)},
                       {weights.stored, per_axis(builder, weights.zero_point, 0, weights.stored.rank())},
                       product(slice(weights.stored.shape(), 1)));
  return convolve(node, signal, kernel, {});
}

/// Adds in `type`, which must be that of the addend. It broadcasts to the sums, or is undefined.
Tensor with_addend(Builder& builder, const Tensor& sums, const Tensor& addend, DType type) {
  if (!addend.defined()) return sums;
  if (addend.type() != type) fail("the bias must be {}, but is {}", name_of(type), name_of(addend.type()));
  require_broadcast(builder, addend.shape(), sums.shape());
  return elementwise(builder, type, {sums, addend},
                     [&](const std::vector<Expr>& terms) { return cast(type, terms[0]) + terms[1]; });
}

/// sums * (alpha * left_scale * right_scale / result_scale), in float32. The last may be undefined.
Tensor rescaled(Builder& builder, const Tensor& sums, const Tensor& left_scale, const Tensor& right_scale,
                const Tensor& result_scale = {}, double alpha = 1) {
  Tensors scales{left_scale, right_scale};
  if (result_scale.defined()) scales.push_back(result_scale);
  for (Tensor& scale : scales) {
    require_float(scale);
    require_broadcast(builder, scale.shape(), sums.shape());
    scale = converted(builder, scale, DType::float32);
  }
  const Tensor multiplier = elementwise(builder, DType::float32, scales, [&](const std::vector<Expr>& scale) {
    const Expr both = scale[0] * alpha * scale[1];
    return scale.size() > 2 ? both / scale[2] : both;
  });
  return elementwise(builder, DType::float32, {sums, multiplier}, [](const std::vector<Expr>& terms) {
    return cast(DType::float32, terms[0]) * terms[1];
  });
}

Tensors matmul_integer(const Node& node) {
  for (const std::size_t position : {0, 1}) require_integer(node.input(position));
  const Tensor sums = integer_matmul(node.builder(), {node.input(0), node.optional_input(2)},
                                     {node.input(1), node.optional_input(3)});
  return {converted(node.builder(), sums, DType::int32)};
}

Tensors conv_integer(const Node& node) {
  for (const std::size_t position : {0, 1}) require_integer(node.input(position));
  const Tensor sums =
      integer_conv(node, {node.input(0), node.optional_input(2)}, {node.input(1), node.optional_input(3)});
  return {converted(node.builder(), sums, DType::int32)};
}

Tensors qlinear_matmul(const Node& node) {
  Builder& builder = node.builder();
  const Tensor sums = integer_matmul(builder, {node.input(0), node.input(2)}, {node.input(3), node.input(5)});
  const Tensor steps = rescaled(builder, sums, per_row(builder, node.input(1)),
                                per_column(builder, node.input(4)), per_row(builder, node.input(6)));
  return {rounded_to(builder, node.input(7).type(), steps, per_row(builder, node.input(7)))};
}

Tensors qlinear_conv(const Node& node) {
  Builder& builder = node.builder();
  const Tensor sums = integer_conv(node, {with_channels_first(node, node.input(0)), node.input(2)},
                                   {node.input(3), node.input(5)});
  const auto per_channel = [&](const Tensor& parameter) {
    return per_axis(builder, parameter, 1, sums.rank());
  };
  const Quantization result = tensor_quantization(node, 6);
  const Tensor steps =
      rescaled(builder, with_addend(builder, sums, per_channel(weights_input(node, 8)), DType::int32),
               per_tensor(builder, node.input(1)), per_channel(node.input(4)), result.scale);
  return {with_node_layout(node, rounded_to(builder, node.input(7).type(), steps, result.zero_point))};
}

/// The result is float32 unless it has a scale.
Tensors quantized_gemm(const Node& node) {
  Builder& builder = node.builder();
  GemmOptions options = gemm_options(node);
  const double alpha = std::exchange(options.alpha, 1);
  const Quantization input = tensor_quantization(node, 1);
  const auto [left, right] =
      centered_factors(builder, {node.input(0), input.zero_point},
                       {node.input(3), per_axis(builder, node.input(5), options.transpose_right ? 0 : 1, 2)},
                       node.input(0).extent(options.transpose_left ? 0 : 1));
  const Tensor sums =
      with_addend(builder, gemm(builder, left, right, {}, options), weights_input(node, 6), DType::int32);
  const Quantization result = node.has_input(7) ? tensor_quantization(node, 7) : Quantization();
  const Tensor scaled =
      rescaled(builder, sums, input.scale, per_column(builder, node.input(4)), result.scale, alpha);
  return {node.has_input(7) ? rounded_to(builder, node.input(8).type(), scaled, result.zero_point) : scaled};
}

Tensor matmul_to_float(Builder& builder, const Tensor& left, const Quantization& of_left, const Tensor& right,
                       const Quantization& of_right, const Tensor& bias) {
  const DType type = of_right.scale.type();
  const Tensor sums = integer_matmul(builder, {left, of_left.zero_point}, {right, of_right.zero_point});
  // Here a vector of left scales broadcasts along the columns, as the Mul that it replaced did.
  const Tensor real =
      rescaled(builder, sums, per_column(builder, of_left.scale), per_column(builder, of_right.scale));
  return with_addend(builder, converted(builder, real, type), bias, type);
}

Tensors matmul_integer_to_float(const Node& node) {
  return {matmul_to_float(node.builder(), node.input(0), {node.input(2), node.optional_input(4)},
                          node.input(1), {node.input(3), node.optional_input(5)}, node.optional_input(6))};
}

Tensors dynamic_quantize_matmul(const Node& node) {
  Builder& builder = node.builder();
  const Quantization spanning = spanning_quantization(builder, node.input(0));
  return {matmul_to_float(builder, quantized(builder, DType::uint8, node.input(0), spanning), spanning,
                          node.input(1), {node.input(2), node.optional_input(3)}, node.optional_input(4))};
}

}  // namespace

void add_quantized_product_operators(OperatorTable& table) {
  table.add("MatMulInteger", {2, 4}, matmul_integer);
  table.add("ConvInteger", {2, 4, "auto_pad dilations group kernel_shape pads strides"}, conv_integer);
  table.add("QLinearMatMul", {8, 8}, qlinear_matmul);
  table.add("QLinearConv", {8, 9, "auto_pad dilations group kernel_shape pads strides"}, qlinear_conv);
  table.add("com.microsoft.QLinearConv",
            {8, 9, "auto_pad channels_last dilations group kernel_shape pads strides"}, qlinear_conv);
  table.add("com.microsoft.QGemm", {6, 9, "alpha transA transB"}, quantized_gemm);
  table.add("com.microsoft.MatMulIntegerToFloat", {4, 7}, matmul_integer_to_float);
  table.add("com.microsoft.DynamicQuantizeMatMul", {3, 5}, dynamic_quantize_matmul);
}

}  // namespace onnx2cpp::ops
