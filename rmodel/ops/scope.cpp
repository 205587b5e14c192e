#include "rmodel/ops/scope.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "rmodel/ops/axes.hpp"
#include "rmodel/ops/branch.hpp"
#include "rmodel/ops/support.hpp"

namespace onnx2cpp::ops {
namespace {

/// An error that names its node already.
template <class Base>
class Located : public Base {
 public:
  using Base::Base;
};

void require_declared_ranks(const Graph& graph, const Values& outputs) {
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    const ValueInfo& declared = graph.outputs[position];
    if (declared.shape && declared.shape->size() != as_tensor(outputs[position], "an output").rank()) {
      fail("the output '{}' is declared with rank {}, but would be {}", declared.name, declared.shape->size(),
           describe(outputs[position]));
    }
  }
}

}  // namespace

Scope::Scope(Lowering& lowering, const Graph& graph, Scope* outer, Index site)
    : lowering_(lowering), graph_(graph), outer_(outer), site_(std::move(site)) {}

Values Scope::lower(const Values& inputs) {
  if (inputs.size() != graph_.inputs.size()) {
    fail("the graph declares {} inputs, but gets {}", graph_.inputs.size(), inputs.size());
  }
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    values_[graph_.inputs[position].name] = inputs[position];
  }
  return lower_from(0);
}

Values Scope::lower_from(std::size_t first) {
  const std::vector<const ROperator*>& order = lowering_.schedule.order(graph_);
  for (std::size_t position = first; position < order.size(); ++position) {
    Expr condition;
    try {
      lower_node(*order[position]);
    } catch (const Fork& fork) {
      condition = fork.condition;
    }
    if (condition.defined()) return lower_per_branch(position, condition);
  }
  Values outputs;
  for (const ValueInfo& output : graph_.outputs) outputs.push_back(find(output.name));
  return outputs;
}

Values Scope::lower_per_branch(std::size_t first, Expr condition) {
  try {
    return lower_branches(lowering_, condition, [&](bool) {
      Values outputs = lower_from(first);
      if (outer_ == nullptr) require_declared_ranks(graph_, outputs);
      return outputs;
    });
  } catch (const Fork& fork) {
    // Only a condition on entry sizes can be tested outside the graph that computes it.
    if (outer_ != nullptr && fork.condition.is_entry_size()) throw;
    throw Located<Refusal>(locate(*lowering_.schedule.order(graph_)[first], fork.what()));
  }
}

Index Scope::site_of(const ROperator& source) const {
  return join({site_, {&source - graph_.operators.data()}});
}

const Value& Scope::find(const std::string& name) {
  Scope* scope = this;
  while (!scope->values_.contains(name) && !scope->graph_.initializers.contains(name)) {
    scope = scope->outer_;
    ensure(scope != nullptr, "the schedule defines each value before its use");
  }
  if (const auto found = scope->values_.find(name); found != scope->values_.end()) return found->second;

  const auto& [stored_name, data] = *scope->graph_.initializers.find(name);
  if (data.shape().size() > limits::rank) {
    fail("the initializer '{}' has rank {}, above the limit of {}", name, data.shape().size(), limits::rank);
  }
  const Tensor constant = lowering_.builder.constant(data);
  lowering_.builder.set_name(constant, name);
  return scope->values_[stored_name] = constant;
}

void Scope::lower_node(const ROperator& source) {
  if (++lowering_.lowered_nodes > limits::nodes) {
    throw Refusal(
        fmt::format("its loops and branches expand to more nodes than the limit of {}", limits::nodes));
  }
  try {
    lowering_.builder.set_node(node_name(source));
    const OperatorTable::Entry* entry = find_operator(source, lowering_.options.custom_operators);
    check_signature(source, entry->signature);
    define_outputs(source, entry->definition(Node(lowering_.builder, source, *this)));
  } catch (const Fork&) {
    throw;
  } catch (const Located<Refusal>&) {
    throw;
  } catch (const Located<Error>&) {
    throw;
  } catch (const Refusal& refusal) {
    throw Located<Refusal>(locate(source, refusal.what()));
  } catch (const Error& error) {
    throw Located<Error>(locate(source, error.what()));
  }
}

void Scope::define_outputs(const ROperator& source, const Values& results) {
  for (std::size_t position = 0; position < source.outputs.size(); ++position) {
    const std::string& name = source.outputs[position];
    if (name.empty()) continue;
    const Tensor* tensor = position < results.size() ? std::get_if<Tensor>(&results[position]) : nullptr;
    if (position >= results.size() || (tensor != nullptr && !tensor->defined())) {
      fail("the operator has no output at position {}, where the node names '{}'", position, name);
    }
    if (tensor != nullptr) {
      if (tensor->rank() > limits::rank)
        fail("the result has rank {}, above the limit of {}", tensor->rank(), limits::rank);
      lowering_.builder.set_name(*tensor, name);
    }
    values_[name] = results[position];
  }
}

std::string Scope::locate(const ROperator& source, const char* cause) {
  constexpr std::size_t most_listed = 12;
  std::string operands;
  for (std::size_t position = 0; position < std::min(source.inputs.size(), most_listed); ++position) {
    operands += position == 0 ? " on " : ", ";
    operands += source.inputs[position].empty() ? "nothing" : describe(find(source.inputs[position]));
  }
  if (source.inputs.size() > most_listed) operands += ", ...";
  return fmt::format("{}{}: {}", describe(source), operands, cause);
}

const Graph& subgraph(const Node& node, const std::string& attribute) {
  return *node.attribute<std::shared_ptr<const Graph>>(attribute);
}

Values lower_subgraph(const Node& node, const Graph& graph, const Values& inputs, const Index& iteration) {
  const Index site = join({node.scope().site_of(node.source()), iteration});
  Values outputs = Scope(node.scope().lowering(), graph, &node.scope(), site).lower(inputs);
  node.builder().set_node(node_name(node.source()));
  return outputs;
}

std::string const_options(const Builder& builder, const Tensors& tensors) {
  std::set<std::string> inputs;
  for (const Tensor& tensor : tensors) {
    if (!tensor.defined()) continue;
    for (const std::string& input : builder.inputs_behind(tensor)) inputs.insert(input);
  }
  std::string options;
  for (const std::string& input : inputs) {
    options += fmt::format("{}--const {}=VALUES", options.empty() ? "" : " ", input);
  }
  return options;
}

std::string describe(const Value& value) {
  if (const auto* tensor = std::get_if<Tensor>(&value)) {
    return fmt::format("{}{}", name_of(tensor->type()), to_string(tensor->shape()));
  }
  if (const auto* sequence = std::get_if<Tensors>(&value))
    return fmt::format("a sequence of {}", sequence->size());
  return std::holds_alternative<std::monostate>(value) ? "an empty optional" : "a sequence";
}

Tensor as_tensor(const Value& value, std::string_view role) {
  if (const auto* tensor = std::get_if<Tensor>(&value)) return *tensor;
  fail("{} must be a tensor, but is {}", role, describe(value));
}

}  // namespace onnx2cpp::ops
