#pragma once

#include <cstddef>
#include <string>
#include <unordered_map>
#include <vector>

#include "rmodel/graph/rmodel.hpp"

namespace onnx2cpp::ops {

/// The order in which a graph and its subgraphs are lowered.
class NodeOrder {
 public:
  /// Throws Error for a cycle, or a tensor that is undefined or defined twice.
  explicit NodeOrder(const Graph& graph);

  /// The operators that the outputs need, each after those it reads, and otherwise in the model's order.
  const std::vector<const ROperator*>& order(const Graph& graph) const { return plans_.at(&graph).order; }

 private:
  /// A read of a value that an enclosing graph must define.
  struct Capture {
    std::string name;
    const ROperator* reader;  ///< Null for a graph's output.
  };
  struct Plan {
    std::vector<const ROperator*> order;
    std::vector<Capture> captures;
  };

  const Plan& plan(const Graph& graph, std::size_t depth);

  std::unordered_map<const Graph*, Plan> plans_;
};

std::vector<const Graph*> subgraphs_of(const ROperator& source);

/// The node's name, or else that of its first output.
const std::string& node_name(const ROperator& source);
/// Such as "node 'conv_1' (Conv)".
std::string describe(const ROperator& source);

}  // namespace onnx2cpp::ops
