// ONNX Runtime's operators on channels in blocks. Here their tensors are plain [batch, channel, spatial...],
// but keep the padding of the channels, since the weights have it too.
#include "rmodel/ops/movement.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/quantize.hpp"
#include "rmodel/ops/scope.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {
namespace {

std::int64_t block_size(const Node& node) { return node.scope().lowering().channel_blocks.size(); }

Values lowered_as(const Node& node, const std::string& name, const ROperator& source, Values operands) {
  return operator_table().entries().at(name).definition(
      Node(node.builder(), source, node.scope(), std::move(operands)));
}

Tensors reorder_input(const Node& node) {
  const Tensor input = with_channels_first(node, node.input(0));
  require_least_rank(input, 3, "the input");
  // Either size of block divides these channels.
  if (floor_mod(input.extent(1), 16).is(0)) return {input};
  const Expr padded = ceil_div(input.extent(1), block_size(node)) * block_size(node);
  return {node.builder().map(input.type(), replaced(input.shape(), 1, padded), [&](const Index& index) {
    return masked(index[1] < input.extent(1), input(index), 0);
  })};
}

Tensors reorder_output(const Node& node) {
  const Tensor input = node.input(0);
  require_least_rank(input, 3, "the input");
  const std::int64_t channels = positive_attribute(node, "channels", 0);
  node.builder().require(input.extent(1) >= channels, "the input has fewer channels than the attribute says");
  return {with_node_layout(node, narrowed(node.builder(), input, 1, 0, channels))};
}

/// The file has [filter block, channel block, taps..., channel, filter]. Less than a block of channels is
/// not blocked.
Tensor plain_weights(const Node& node) {
  Builder& builder = node.builder();
  const Tensor stored = node.input(1);
  require_least_rank(stored, 3, "the weights");
  const std::int64_t filters = block_size(node);
  const std::int64_t channels = (stored.extent(1) < filters).is(1) ? 1 : filters;
  builder.require(
      equal(floor_mod(stored.extent(0), filters), 0) && equal(floor_mod(stored.extent(1), channels), 0),
      "the weights must fill their blocks");
  const Shape blocked = join({{floor_div(stored.extent(0), filters), floor_div(stored.extent(1), channels)},
                              slice(stored.shape(), 2),
                              {channels, filters}});
  return builder.map(stored.type(), stored.shape(), [&](const Index& index) {
    return stored.flat(linearize(join({{floor_div(index[0], filters), floor_div(index[1], channels)},
                                       slice(index, 2),
                                       {floor_mod(index[1], channels), floor_mod(index[0], filters)}}),
                                 blocked));
  });
}

Values conv(const Node& node) {
  return lowered_as(node, "com.microsoft.FusedConv", node.source(),
                    {node.input(0), plain_weights(node), node.optional_input(2), node.optional_input(3)});
}

Values upsample(const Node& node) {
  const auto& whole = node.attribute<Ints>("scales");
  const Tensor scales = node.builder().constant(
      TensorData::of(DType::float32, {std::ssize(whole)}, std::vector<float>(whole.begin(), whole.end())));
  const ROperator resize{.type = "Resize",
                         .inputs = {node.source().inputs[0], "", "scales"},
                         .attributes = {{"mode", node.string_or("mode", "nearest")},
                                        {"nearest_mode", "floor"},
                                        {"coordinate_transformation_mode",
                                         node.string_or("coordinate_transformation_mode", "asymmetric")}}};
  return lowered_as(node, "Resize", resize, {node.input(0), Value(), scales});
}

}  // namespace

void add_nchwc_operators(OperatorTable& table) {
  const std::string domain = "com.microsoft.nchwc.";
  table.add(domain + "ReorderInput", {1, 1, "channels_last"}, reorder_input);
  table.add(domain + "ReorderOutput", {1, 1, "channels channels_last"}, reorder_output);
  table.add_general(domain + "Conv",
                    {2, 4, "activation activation_params auto_pad dilations group kernel_shape pads strides"},
                    conv);
  table.add_general(domain + "Upsample", {1, 1, "coordinate_transformation_mode mode scales"}, upsample);
  for (const char* name : {"AveragePool", "GlobalAveragePool", "GlobalMaxPool", "MaxPool"}) {
    const OperatorTable::Entry& plain = table.entries().at(name);
    table.add_general(domain + name, plain.signature, plain.definition);
  }
}

}  // namespace onnx2cpp::ops
