#include "rmodel/ops/node_order.hpp"

#include <cstdint>
#include <limits>
#include <string_view>
#include <unordered_set>
#include <utility>

#include "rmodel/graph/limits.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::ops {
namespace {

/// Stands for the producer of an input or initializer.
constexpr std::size_t no_operator = std::numeric_limits<std::size_t>::max();

using Positions = std::vector<std::size_t>;

std::unordered_map<std::string_view, std::size_t> find_producers(const Graph& graph) {
  std::unordered_map<std::string_view, std::size_t> producers;
  for (const auto& initializer : graph.initializers) producers.emplace(initializer.first, no_operator);
  for (const ValueInfo& input : graph.inputs) {
    if (!producers.emplace(input.name, no_operator).second)
      fail("the input '{}' is defined twice", input.name);
  }
  for (std::size_t position = 0; position < graph.operators.size(); ++position) {
    for (const std::string& output : graph.operators[position].outputs) {
      if (output.empty() || producers.emplace(output, position).second) continue;
      fail("{}: the tensor '{}' is defined twice", describe(graph.operators[position]), output);
    }
  }
  return producers;
}

/// A depth-first search, which leaves a sorted graph as it is.
Positions sort_operators(const Graph& graph, const std::vector<Positions>& needs) {
  enum class Mark : std::uint8_t { unseen, open, done };
  struct Visit {
    std::size_t position;
    std::size_t next_need;
  };
  std::vector<Mark> marks(needs.size(), Mark::unseen);
  std::vector<Visit> path;
  const auto enter = [&](std::size_t position) {
    if (marks[position] == Mark::open) {
      fail("the graph has a cycle through {}", describe(graph.operators[position]));
    }
    if (marks[position] == Mark::done) return;
    marks[position] = Mark::open;
    path.push_back({position, 0});
  };

  Positions order;
  for (std::size_t root = 0; root < needs.size(); ++root) {
    enter(root);
    while (!path.empty()) {
      Visit& visit = path.back();
      if (visit.next_need < needs[visit.position].size()) {
        enter(needs[visit.position][visit.next_need++]);
      } else {
        marks[visit.position] = Mark::done;
        order.push_back(visit.position);
        path.pop_back();
      }
    }
  }
  return order;
}

std::vector<bool> find_live(const std::vector<Positions>& needs, Positions pending) {
  std::vector<bool> live(needs.size(), false);
  while (!pending.empty()) {
    const std::size_t position = pending.back();
    pending.pop_back();
    if (live[position]) continue;
    live[position] = true;
    pending.insert(pending.end(), needs[position].begin(), needs[position].end());
  }
  return live;
}

}  // namespace

NodeOrder::NodeOrder(const Graph& graph) {
  for (const auto& [name, reader] : plan(graph, 0).captures) {
    if (reader == nullptr) fail("no node, input or initializer defines the output '{}'", name);
    fail("{}: no node, input or initializer defines the tensor '{}'", describe(*reader), name);
  }
}

const NodeOrder::Plan& NodeOrder::plan(const Graph& graph, std::size_t depth) {
  if (depth > limits::nesting) fail("subgraphs are nested more than {} deep", limits::nesting);
  if (const auto known = plans_.find(&graph); known != plans_.end()) return known->second;

  const auto producers = find_producers(graph);
  Plan result;
  std::unordered_set<std::string_view> captured;
  const auto read = [&](const std::string& name, const ROperator* reader, Positions& needed) {
    const auto producer = producers.find(name);
    if (producer == producers.end()) {
      if (captured.insert(name).second) result.captures.push_back({name, reader});
    } else if (producer->second != no_operator) {
      needed.push_back(producer->second);
    }
  };

  std::vector<Positions> needs;
  for (const ROperator& source : graph.operators) {
    Positions& needed = needs.emplace_back();
    for (const std::string& input : source.inputs) {
      if (!input.empty()) read(input, &source, needed);
    }
    for (const Graph* subgraph : subgraphs_of(source)) {
      for (const auto& [name, reader] : plan(*subgraph, depth + 1).captures) read(name, reader, needed);
    }
  }
  Positions roots;
  for (const ValueInfo& output : graph.outputs) read(output.name, nullptr, roots);

  const std::vector<bool> live = find_live(needs, std::move(roots));
  for (const std::size_t position : sort_operators(graph, needs)) {
    if (live[position]) result.order.push_back(&graph.operators[position]);
  }
  return plans_[&graph] = std::move(result);
}

std::vector<const Graph*> subgraphs_of(const ROperator& source) {
  std::vector<const Graph*> subgraphs;
  for (const auto& [name, attribute] : source.attributes) {
    const auto* subgraph = std::get_if<std::shared_ptr<const Graph>>(&attribute);
    if (subgraph == nullptr) continue;
    if (*subgraph == nullptr) fail("{}: the attribute '{}' holds no graph", describe(source), name);
    subgraphs.push_back(subgraph->get());
  }
  return subgraphs;
}

const std::string& node_name(const ROperator& source) {
  if (!source.name.empty()) return source.name;
  for (const std::string& output : source.outputs) {
    if (!output.empty()) return output;
  }
  return source.type;
}

std::string describe(const ROperator& source) {
  return fmt::format("node '{}' ({})", node_name(source), source.type);
}

}  // namespace onnx2cpp::ops
