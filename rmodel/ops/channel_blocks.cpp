#include "rmodel/ops/channel_blocks.hpp"

#include <algorithm>

#include "rmodel/ops/scope.hpp"

namespace onnx2cpp::ops {
namespace {

constexpr const char* nchwc_domain = "com.microsoft.nchwc";

const TensorData* constant_input(const Graph& graph, const ROperator& source, std::size_t position) {
  if (position >= source.inputs.size()) return nullptr;
  const auto found = graph.initializers.find(source.inputs[position]);
  return found == graph.initializers.end() ? nullptr : &found->second;
}

std::int64_t integer_or(const ROperator& source, const std::string& name, std::int64_t fallback) {
  const auto found = source.attributes.find(name);
  const auto* value = found == source.attributes.end() ? nullptr : std::get_if<std::int64_t>(&found->second);
  return value != nullptr ? *value : fallback;
}

}  // namespace

ChannelBlocks::ChannelBlocks(const Graph& graph, const NodeOrder& node_order, std::optional<int> chosen)
    : chosen_(chosen) {
  if (chosen && !sizes_.contains(*chosen)) fail("--nchwc-block must be 8 or 16, not {}", *chosen);
  survey(graph, node_order);
}

std::int64_t ChannelBlocks::size() const {
  if (sizes_.empty()) throw Refusal("the file's channels fit blocks of neither 8 nor 16");
  if (chosen_ && !sizes_.contains(*chosen_))
    throw Refusal(
        fmt::format("the file has blocks of {} channels; leave out --nchwc-block", *sizes_.begin()));
  if (chosen_) return *chosen_;
  if (sizes_.size() == 1) return *sizes_.begin();
  throw Refusal(
      "the order of the weights depends on the processor that saved the file, and the file doesn't tell it. "
      "If "
      "that had AVX-512 or was an Arm, add --nchwc-block 16, and otherwise --nchwc-block 8");
}

void ChannelBlocks::survey(const Graph& graph, const NodeOrder& node_order) {
  Blocked blocked;
  for (const ROperator* source : node_order.order(graph)) {
    for (const Graph* subgraph : subgraphs_of(*source)) survey(*subgraph, node_order);
    const auto is_blocked = [&](const std::string& name) { return blocked.contains(name); };
    if (source->inputs.empty() ||
        (source->domain != nchwc_domain && std::ranges::none_of(source->inputs, is_blocked)))
      continue;
    const std::int64_t channels = survey_node(graph, *source, blocked);
    if (source->type != "ReorderOutput" && !source->outputs.empty()) blocked[source->outputs[0]] = channels;
  }
}

std::int64_t ChannelBlocks::survey_node(const Graph& graph, const ROperator& source, const Blocked& blocked) {
  const auto found = blocked.find(source.inputs[0]);
  const std::int64_t channels = found == blocked.end() ? 0 : found->second;
  const TensorData* second = constant_input(graph, source, 1);
  if (source.type == "Conv" && second != nullptr && second->shape().size() > 2) {
    const std::int64_t filters = second->shape()[0];
    const std::int64_t depth = second->shape()[1];
    const std::int64_t groups = std::max<std::int64_t>(integer_or(source, "group", 1), 1);
    // Only an input of less than a block is read as it stands.
    keep_sizes([&](std::int64_t size) {
      if (found == blocked.end()) return filters % size == 0 && depth < size;
      return depth == 1 ? filters % size == 0 : filters / groups % size == 0 && depth % size == 0;
    });
    return filters;
  }
  if (source.type == "ReorderOutput" && channels != 0)
    keep_sizes([&](std::int64_t size) { return integer_or(source, "channels", 0) > channels - size; });
  if (source.type == "Reshape") {
    regroupings_.insert(&source);
    if (second != nullptr && second->type() == DType::int64 && second->size() == 5)
      keep_sizes([&](std::int64_t size) { return second->at<std::int64_t>(4) == size; });
  }
  return source.type == "Concat" ? 0 : channels;
}

}  // namespace onnx2cpp::ops
