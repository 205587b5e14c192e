#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <unordered_map>

#include "rmodel/ops/lower.hpp"
#include "rmodel/ops/node.hpp"
#include "rmodel/ops/schedule.hpp"

namespace onnx2cpp::ops {

/// An Error that names its node already.
class NodeError : public Error {
 public:
  using Error::Error;
};

/// An Error that an option cures, or a limit. It ends the lowering, where any other Error in a branch only
/// makes that branch fail when it is taken.
class Refusal : public Error {
 public:
  using Error::Error;
};

/// The options that fix the model's inputs behind some tensors, such as "--const axes=VALUES"; or nothing.
std::string const_options(const Builder& builder, const Tensors& tensors);

/// What all the graphs of one model share while it is lowered.
struct Lowering {
  Builder& builder;
  const LowerOptions& options;
  const Schedule& schedule;
};

/// The values of one graph, each time that it is lowered.
class Scope {
 public:
  Scope(Lowering& lowering, const Graph& graph, Scope* outer);

  Lowering& lowering() const { return lowering_; }

  /// Builds the graph's operators, and gives its outputs.
  Values lower(const Values& inputs);
  /// A value of this graph or of one around it.
  const Value& find(const std::string& name);

 private:
  void lower_node(const ROperator& source);
  void define_outputs(const ROperator& source, const Values& results);
  std::string describe_inputs(const ROperator& source);

  Lowering& lowering_;
  const Graph& graph_;
  Scope* outer_;
  std::unordered_map<std::string_view, Value> values_;
};

/// Such as "float32[n, 2]".
std::string describe(const Value& value);

}  // namespace onnx2cpp::ops
