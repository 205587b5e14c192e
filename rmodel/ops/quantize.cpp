#include "rmodel/ops/quantize.hpp"

#include "rmodel/ops/axes.hpp"
#include "rmodel/ops/broadcast.hpp"
#include "rmodel/ops/convert.hpp"
#include "rmodel/ops/movement.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/table.hpp"
#include "rmodel/ops/weights.hpp"

namespace onnx2cpp::ops {
namespace {

/// A Map over a tensor, of each element and the parameter's element that broadcasts to it, both as numbers.
Tensor with_parameter(Builder& builder, DType type, const Tensor& tensor, const Tensor& parameter,
                      const std::function<Expr(Expr, Expr)>& function) {
  if (parameter.defined()) require_broadcast(builder, parameter.shape(), tensor.shape());
  const Shape shape = tensor.shape();
  return builder.map(type, shape, [&](const Index& index) {
    const Expr value = decoded(tensor.type(), tensor(index));
    if (!parameter.defined()) return function(value, like(value, 0));
    return function(value, decoded(parameter.type(), read_broadcast(parameter, index, shape)));
  });
}

/// Repeats each element of a parameter over its block.
Tensor per_block(const Node& node, const Tensor& parameter, const Shape& shape) {
  const std::int64_t block = positive_attribute(node, "block_size", 0);
  const std::size_t axis = normalize_axis(node.int_or("axis", 1), shape.size());
  require_shape(node.builder(), parameter, replaced(shape, axis, ceil_div(shape[axis], block)),
                "a blocked scale or zero point");
  return node.builder().map(parameter.type(), shape, [&](const Index& index) {
    return parameter(replaced(index, axis, floor_div(index[axis], block)));
  });
}

/// The scale or the zero point of QuantizeLinear or DequantizeLinear, ready to broadcast.
Tensor parameter_of(const Node& node, std::size_t position) {
  const Tensor parameter = node.optional_input(position);
  const Tensor input = node.input(0);
  if (parameter.defined() && !parameter.size().is(1) && node.int_or("block_size", 0) != 0) {
    return per_block(node, parameter, input.shape());
  }
  return per_axis(node.builder(), parameter, node.int_or("axis", 1), input.rank());
}

DType type_or(const Node& node, const std::string& name, DType fallback) {
  return node.int_or(name, 0) != 0 ? type_attribute(node, name) : fallback;
}

/// The quotient in that precision, but as the precision's compute type.
Tensor divided(Builder& builder, const Tensor& real, const Tensor& scale, DType precision) {
  const auto narrowed = [&](Expr value) { return cast(compute_type(precision), cast(precision, value)); };
  return with_parameter(builder, compute_type(precision), real, scale,
                        [&](Expr value, Expr step) { return narrowed(narrowed(value) / narrowed(step)); });
}

Tensors quantize_linear(const Node& node) {
  const Tensor input = node.input(0);
  const Tensor scale = node.input(1);
  const Tensor zero_point = parameter_of(node, 2);
  require_number(input);
  const DType type = type_or(node, "output_dtype", zero_point.defined() ? zero_point.type() : DType::uint8);
  const bool is_wide_float = is_float(scale.type()) && bit_width(scale.type()) > 8;
  const DType precision = type_or(node, "precision", is_wide_float ? scale.type() : DType::float32);
  if (!is_float(precision) || bit_width(precision) <= 8)
    fail("{} can't be the precision", name_of(precision));
  const Tensor steps = divided(node.builder(), input, parameter_of(node, 1), precision);
  return {rounded_to(node.builder(), type, steps, zero_point, node.int_or("saturate", 1) != 0)};
}

Tensors dequantize_linear(const Node& node) {
  const DType type = type_or(node, "output_dtype", node.input(1).type());
  const Tensor real =
      dequantized(node.builder(), weights_input(node, 0), {parameter_of(node, 1), parameter_of(node, 2)});
  if (!is_float(type) || bit_width(type) <= 8)
    fail("the result can't be {}; set 'output_dtype'", name_of(type));
  return {converted(node.builder(), real, type)};
}

Tensors dynamic_quantize_linear(const Node& node) {
  const Quantization quantization = spanning_quantization(node.builder(), node.input(0));
  return {quantized(node.builder(), DType::uint8, node.input(0), quantization), quantization.scale,
          quantization.zero_point};
}

}  // namespace

Tensor per_tensor(Builder& builder, const Tensor& parameter) {
  if (!parameter.defined() || parameter.rank() == 0) return parameter;
  const Expr element = only_element(builder, parameter, "a scale or zero point of a whole tensor");
  return builder.map(parameter.type(), {}, [&](const Index&) { return element; });
}

Tensor per_axis(Builder& builder, const Tensor& parameter, std::int64_t axis, std::size_t rank) {
  if (!parameter.defined() || parameter.size().is(1)) return per_tensor(builder, parameter);
  require_rank(parameter, 1, "a scale or zero point along an axis");
  const Shape shape(rank - normalize_axis(axis, rank), 1);
  return viewed(builder, parameter, replaced(shape, 0, parameter.extent(0)));
}

Quantization tensor_quantization(const Node& node, std::size_t position) {
  return {per_tensor(node.builder(), node.input(position)),
          per_tensor(node.builder(), node.optional_input(position + 1))};
}

Tensor centered(Builder& builder, const Tensor& stored, const Tensor& zero_point, DType type) {
  require_same_type({stored, zero_point});
  return with_parameter(builder, type, stored, zero_point, [&](Expr value, Expr zero) {
    return zero.is(0) ? cast(type, value) : cast(type, value) - cast(type, zero);
  });
}

Tensor rounded_to(Builder& builder, DType type, const Tensor& steps, const Tensor& zero_point,
                  bool saturate) {
  if (zero_point.defined() && zero_point.type() != type) {
    fail("the zero point is {}, but the result is {}", name_of(zero_point.type()), name_of(type));
  }
  if (type == DType::boolean) fail("a quantized tensor can't be boolean");
  return with_parameter(builder, type, steps, zero_point, [&](Expr value, Expr zero) {
    if (is_integer(type)) value = round(value);
    if (!zero.is(0)) value = value + cast(value.type(), zero);
    if (is_float(type)) return encoded(type, value, {.saturate = saturate});
    if (bit_width(type) >= 8) return cast(type, value);
    const int count = 1 << bit_width(type);
    const int least = is_signed_integer(type) ? -count / 2 : 0;
    return cast(storage_type(type), clamp(value, least, least + count - 1));
  });
}

Tensor dequantized(Builder& builder, const Tensor& stored, const Quantization& quantization) {
  const Tensor steps = centered(builder, stored, quantization.zero_point, DType::float32);
  return with_parameter(builder, DType::float32, steps, quantization.scale,
                        [](Expr value, Expr step) { return value * cast(DType::float32, step); });
}

Tensor quantized(Builder& builder, DType type, const Tensor& real, const Quantization& quantization) {
  return rounded_to(builder, type, divided(builder, real, quantization.scale, DType::float32),
                    quantization.zero_point);
}

Quantization spanning_quantization(Builder& builder, const Tensor& real) {
  if (real.type() != DType::float32) fail("the input must be float32, but is {}", name_of(real.type()));
  const auto extreme = [&](Combine combine) {
    return builder.reduce(combine, {}, real.shape(),
                          [&](const Index&, const Index& index) { return real(index); })({});
  };
  const Expr least = min(extreme(Combine::min), 0);
  const Expr range = max(extreme(Combine::max), 0) - least;
  const Tensor scale = builder.map(
      DType::float32, {}, [&](const Index&) { return select(equal(range, 0), like(range, 1), range / 255); });
  return {scale, builder.map(DType::uint8, {}, [&](const Index&) { return round(-least / scale({})); })};
}

Tensor with_channels_first(const Node& node, const Tensor& tensor) {
  if (node.int_or("channels_last", 0) == 0) return tensor;
  require_least_rank(tensor, 3, "the input");
  Axes order = axis_range(0, tensor.rank() - 1);
  order.insert(order.begin() + 1, tensor.rank() - 1);
  return transposed(node.builder(), tensor, order);
}

Tensor with_node_layout(const Node& node, const Tensor& channels_first) {
  if (node.int_or("channels_last", 0) == 0) return channels_first;
  Axes order = other_axes({1}, channels_first.rank());
  order.push_back(1);
  return transposed(node.builder(), channels_first, order);
}

void add_quantize_operators(OperatorTable& table) {
  table.add("QuantizeLinear", {2, 3, "axis block_size output_dtype precision saturate"}, quantize_linear);
  table.add("DequantizeLinear", {2, 3, "axis block_size output_dtype"}, dequantize_linear);
  table.add("com.microsoft.QuantizeLinear", {2, 3, "axis"}, quantize_linear);
  table.add("com.microsoft.DequantizeLinear", {2, 3, "axis"}, dequantize_linear);
  table.add("DynamicQuantizeLinear", {1, 1}, dynamic_quantize_linear);
}

}  // namespace onnx2cpp::ops
