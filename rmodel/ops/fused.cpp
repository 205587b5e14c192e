// The operators that ONNX Runtime's optimizer makes of several others.
#include <utility>

#include "rmodel/ops/activation.hpp"
#include "rmodel/ops/axes.hpp"
#include "rmodel/ops/broadcast.hpp"
#include "rmodel/ops/conv.hpp"
#include "rmodel/ops/matmul.hpp"
#include "rmodel/ops/movement.hpp"
#include "rmodel/ops/normalization.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {
namespace {

/// Gives an activation's parameter by its position, and by its name in the operator of its own.
using Parameter = std::function<double(std::size_t position, const std::string& name)>;

Expr activate(const std::string& name, Expr value, const Parameter& parameter) {
  const auto alpha = [&] { return parameter(0, "alpha"); };
  const auto beta = [&] { return parameter(1, "beta"); };
  if (name.empty()) return value;
  if (name == "Relu") return relu(value);
  if (name == "Tanh") return tanh(value);
  if (name == "Sigmoid") return sigmoid(value);
  if (name == "Softplus") return softplus(value);
  if (name == "Softsign") return softsign(value);
  if (name == "LeakyRelu") return leaky_relu(value, like(value, alpha()));
  if (name == "ThresholdedRelu") return thresholded_relu(value, alpha());
  if (name == "Elu") return elu(value, alpha());
  if (name == "Selu") return elu(value, alpha()) * parameter(1, "gamma");
  if (name == "HardSigmoid") return hard_sigmoid(value, alpha(), beta());
  if (name == "HardSwish") return value * hard_sigmoid(value, 1.0 / 6, 0.5);
  if (name == "ScaledTanh") return tanh(value * beta()) * alpha();
  if (name == "ParametricSoftplus") return softplus(value * beta()) * alpha();
  if (name == "Clip") return clamp(value, parameter(0, "min"), parameter(1, "max"));
  fail("the activation '{}' isn't supported", name);
}

Tensor activated(const Node& node, const Tensor& input, const Parameter& parameter) {
  require_float(input);
  return map_elements(node.builder(), input, [&](Expr value) {
    return activate(node.string_or("activation", ""), value, parameter);
  });
}

/// The addend broadcasts to the tensor, or is undefined.
Tensor plus(Builder& builder, const Tensor& tensor, const Tensor& addend) {
  require_float(tensor);
  if (!addend.defined()) return tensor;
  require_same_type({tensor, addend});
  require_broadcast(builder, addend.shape(), tensor.shape());
  return elementwise(builder, tensor.type(), {tensor, addend},
                     [](const std::vector<Expr>& terms) { return terms[0] + terms[1]; });
}

Tensors fused_gemm(const Node& node) {
  const Tensor product =
      gemm(node.builder(), node.input(0), node.input(1), node.optional_input(2), gemm_options(node));
  return {activated(node, product, [&](std::size_t, const std::string& name) {
    return node.attribute<float>("activation_" + name);
  })};
}

Tensors fused_conv(const Node& node) {
  const Tensor sums = convolve(node, node.input(0), node.input(1), node.optional_input(2));
  return {activated(node, plus(node.builder(), sums, node.optional_input(3)),
                    [&](std::size_t position, const std::string& name) {
                      const auto& values = node.attribute<std::vector<float>>("activation_params");
                      if (position >= values.size())
                        fail("the attribute 'activation_params' lacks the activation's {}", name);
                      return values[position];
                    })};
}

/// transBatch moves the first axis to just before the last; trans then swaps those two.
Tensor matrices_of(const Node& node, std::size_t position, const std::string& letter) {
  const Tensor operand = node.input(position);
  const std::size_t rank = operand.rank();
  if (rank < 2) return operand;
  Axes order = axis_range(0, rank);
  if (node.int_or("transBatch" + letter, 0) != 0) {
    order.erase(order.begin());
    order.insert(order.end() - 1, 0);
  }
  if (node.int_or("trans" + letter, 0) != 0) std::swap(order[rank - 2], order[rank - 1]);
  return transposed(node.builder(), operand, order);
}

Tensors fused_matmul(const Node& node) {
  require_float(node.input(0));
  const Tensor left = matrices_of(node, 0, "A");
  const Tensor product = matmul(node.builder(), left, matrices_of(node, 1, "B"));
  return {
      map_elements(node.builder(), product, [&](Expr value) { return value * node.float_or("alpha", 1); })};
}

Definition biased(Expr (*activation)(Expr)) {
  return [activation](const Node& node) -> Tensors {
    return {map_elements(node.builder(), plus(node.builder(), node.input(0), node.optional_input(1)),
                         activation)};
  };
}

Tensors quick_gelu(const Node& node) {
  require_float(node.input(0));
  const double alpha = node.float_or("alpha", 1.702F);
  return {map_elements(node.builder(), node.input(0),
                       [&](Expr value) { return value * sigmoid(value * alpha); })};
}

Tensor skip_sum(const Node& node, std::size_t bias_position) {
  require_least_rank(node.input(0), 1, "the input");
  return plus(node.builder(), plus(node.builder(), node.input(0), node.input(1)),
              node.optional_input(bias_position));
}

Tensors skip_layer_norm(const Node& node) {
  const Tensor sum = skip_sum(node, 4);
  const LayerNorm norm = layer_norm(node.builder(), sum, node.input(2), node.optional_input(3),
                                    sum.rank() - 1, node.float_or("epsilon", 1e-12F));
  return {norm.output, norm.mean, norm.inverse_deviation, sum};
}

void refuse_statistics(const Node& node) {
  if (node.has_output(1) || node.has_output(2))
    fail("the outputs of statistics, which serve training, aren't supported");
}

Tensors skip_rms_norm(const Node& node) {
  refuse_statistics(node);
  const Tensor sum = skip_sum(node, 3);
  return {rms_norm(node.builder(), sum, node.input(2), sum.rank() - 1, node.float_or("epsilon", 1e-12F)),
          {},
          {},
          sum};
}

Tensors simplified_layer_norm(const Node& node) {
  refuse_statistics(node);
  const std::size_t axis = normalize_axis(node.int_or("axis", -1), node.input(0).rank());
  return {rms_norm(node.builder(), node.input(0), node.input(1), axis, node.float_or("epsilon", 1e-5F))};
}

}  // namespace

void add_fused_operators(OperatorTable& table) {
  table.add("com.microsoft.FusedGemm",
            {2, 3, "activation activation_alpha activation_beta activation_gamma alpha beta transA transB"},
            fused_gemm);
  table.add("com.microsoft.FusedConv",
            {2, 4, "activation activation_params auto_pad dilations group kernel_shape pads strides"},
            fused_conv);
  table.add("com.microsoft.FusedMatMul", {2, 2, "alpha transA transB transBatchA transBatchB"}, fused_matmul);
  table.add("com.microsoft.Gelu", {1, 1}, biased(gelu));
  table.add("com.microsoft.BiasGelu", {2, 2}, biased(gelu));
  table.add("com.microsoft.FastGelu", {1, 2}, biased(tanh_gelu));
  table.add("com.microsoft.QuickGelu", {1, 1, "alpha"}, quick_gelu);
  table.add("com.microsoft.SkipLayerNormalization", {3, 5, "epsilon"}, skip_layer_norm);
  table.add("com.microsoft.SkipSimplifiedLayerNormalization", {3, 4, "epsilon"}, skip_rms_norm);
  // ONNX Runtime puts this one in the default domain.
  table.add("SimplifiedLayerNormalization", {2, 2, "axis epsilon stash_type"}, simplified_layer_norm);
}

}  // namespace onnx2cpp::ops
