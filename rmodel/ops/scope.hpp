#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "rmodel/graph/limits.hpp"
#include "rmodel/ops/channel_blocks.hpp"
#include "rmodel/ops/implied_bounds.hpp"
#include "rmodel/ops/lower.hpp"
#include "rmodel/ops/node.hpp"
#include "rmodel/ops/node_order.hpp"

namespace onnx2cpp::ops {

/// An Error that an option cures, or a limit. It ends the lowering, where any other Error in a branch only
/// makes that branch fail when it is taken.
class Refusal : public Error {
 public:
  using Error::Error;
};

/// A size depends on data, and has no bound so far.
class Unbounded : public Refusal {
 public:
  using Refusal::Refusal;
};

/// What all the graphs of one model share while it is lowered.
struct Lowering {
  Builder& builder;
  const LowerOptions& options;
  const NodeOrder& node_order;
  ChannelBlocks channel_blocks;
  /// What holds in the branches around the node that is being lowered.
  std::vector<Expr> assumed;
  /// Unrolling and forking lower a node many times.
  std::size_t lowered_nodes = 0;
  ImpliedBounds implied_bounds{};
};

/// The values of one graph, each time that it is lowered.
class Scope {
 public:
  Scope(Lowering& lowering, const Graph& graph, Scope* outer, Index site = {});

  Lowering& lowering() const { return lowering_; }
  const Graph& graph() const { return graph_; }

  /// Builds the graph's operators, and gives its outputs.
  Values lower(const Values& inputs);
  /// A value of this graph or of one around it.
  const Value& find(const std::string& name);
  /// Sizes that tell each execution of a node of this graph from all others in a call: the position and the
  /// iteration of each node around it, and then its own position. They hold however a loop is lowered.
  Index site_of(const ROperator& source) const;

 private:
  Values lower_from(std::size_t first);
  Values lower_per_branch(std::size_t first, Expr condition);
  Values outputs();
  void lower_node(const ROperator& source);
  void define_outputs(const ROperator& source, const Values& results);
  std::string locate(const ROperator& source, const char* cause);

  Lowering& lowering_;
  const Graph& graph_;
  Scope* outer_;
  Index site_;
  std::unordered_map<std::string_view, Value> values_;
};

/// The graph that an attribute holds.
const Graph& subgraph(const Node& node, const std::string& attribute);
Values lower_subgraph(const Node& node, const Graph& graph, const Values& inputs,
                      const Index& iteration = {});

/// Such as "float32[n, 2]".
std::string describe(const Value& value);
/// Throws Error for any other value. `role` names it in the message.
Tensor as_tensor(const Value& value, std::string_view role);

}  // namespace onnx2cpp::ops
