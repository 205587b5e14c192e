#include "rmodel/ops/weights.hpp"

namespace onnx2cpp::ops {
namespace {

TensorData trained(const TensorData& data, const void* place, std::string_view name) {
  return data.descended_from(Lineage{Lineage::Source::numbers, std::hash<const void*>()(place)}.then(name));
}

}  // namespace

Tensor stored_constant(Lowering& lowering, const TensorData& data, const void* place, std::string_view name) {
  const bool is_weights = is_float(data.type()) || (is_integer(data.type()) && bit_width(data.type()) <= 16);
  return lowering.builder.constant(lowering.options.is_swappable && is_weights ? trained(data, place, name)
                                                                               : data);
}

Tensor weights_input(const Node& node, std::size_t position) {
  const Tensor given = node.optional_input(position);
  if (!node.scope().lowering().options.is_swappable || !given.defined() || !given.buffer()->data ||
      given.buffer()->is_trained() || !is_integer(given.type()))
    return given;
  const Tensor weights = node.builder().constant(
      trained(node.builder().data(given).value(), &node.source(), node.source().inputs[position]));
  node.builder().set_name(weights, given.buffer()->name);
  return weights;
}

Tensor as_structure(Builder& builder, const Tensor& tensor) {
  return tensor.buffer()->is_trained() ? builder.constant(builder.data(tensor).value().descended_from({}))
                                       : tensor;
}

}  // namespace onnx2cpp::ops
