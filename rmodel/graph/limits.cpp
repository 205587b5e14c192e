#include "rmodel/graph/limits.hpp"

#include <utility>
#include <vector>

#include "rmodel/support/fail.hpp"

namespace onnx2cpp {
namespace {

void check_rank(const std::string& name, std::size_t rank) {
  if (rank > limits::rank) fail("the tensor '{}' has {} axes, and the limit is {}", name, rank, limits::rank);
}

void check_input(const ValueInfo& input) {
  if (!input.shape) return;
  check_rank(input.name, input.shape->size());
  std::int64_t elements = 1;
  for (const Dimension& dimension : *input.shape) {
    const auto* extent = std::get_if<std::int64_t>(&dimension);
    if (extent == nullptr || *extent == 0) continue;
    if (*extent < 0) fail("the input '{}' has the negative extent {}", input.name, *extent);
    if (*extent > limits::elements / elements) {
      fail("the input '{}' has more elements than the limit of {}", input.name, limits::elements);
    }
    elements *= *extent;
  }
}

}  // namespace

void check_limits(const Graph& graph) {
  for (const ValueInfo& input : graph.inputs) check_input(input);
  std::size_t nodes = 0;
  std::vector<std::pair<const Graph*, std::size_t>> pending{{&graph, 0}};
  while (!pending.empty()) {
    const auto [current, depth] = pending.back();
    pending.pop_back();
    if (depth > limits::nesting) fail("subgraphs are nested deeper than the limit of {}", limits::nesting);
    nodes += current->operators.size();
    if (nodes > limits::nodes) fail("the model has more nodes than the limit of {}", limits::nodes);
    for (const auto& [name, data] : current->initializers) check_rank(name, data.shape().size());
    for (const ROperator& node : current->operators) {
      for (const auto& [name, attribute] : node.attributes) {
        if (const auto* data = std::get_if<TensorData>(&attribute)) check_rank(name, data->shape().size());
        const auto* subgraph = std::get_if<std::shared_ptr<const Graph>>(&attribute);
        if (subgraph == nullptr) continue;
        if (*subgraph == nullptr) fail("the attribute '{}' of node '{}' is a null graph", name, node.name);
        pending.emplace_back(subgraph->get(), depth + 1);
      }
    }
  }
}

}  // namespace onnx2cpp
