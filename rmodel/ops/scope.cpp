#include "rmodel/ops/scope.hpp"

#include <set>

#include "rmodel/graph/limits.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {

Scope::Scope(Lowering& lowering, const Graph& graph, Scope* outer)
    : lowering_(lowering), graph_(graph), outer_(outer) {}

Values Scope::lower(const Values& inputs) {
  if (inputs.size() != graph_.inputs.size()) {
    fail("the graph declares {} inputs, but gets {}", graph_.inputs.size(), inputs.size());
  }
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    values_[graph_.inputs[position].name] = inputs[position];
  }
  for (const ROperator* source : lowering_.schedule.order(graph_)) lower_node(*source);
  Values outputs;
  for (const ValueInfo& output : graph_.outputs) outputs.push_back(find(output.name));
  return outputs;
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
  try {
    lowering_.builder.set_node(node_name(source));
    define_outputs(source, operator_table().find(source)->definition(Node(lowering_.builder, source, *this)));
  } catch (const NodeError&) {
    throw;
  } catch (const Error& error) {
    throw NodeError(fmt::format("{}{}: {}", describe(source), describe_inputs(source), error.what()));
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

std::string Scope::describe_inputs(const ROperator& source) {
  std::string text;
  for (const std::string& input : source.inputs) {
    text += text.empty() ? " on " : ", ";
    text += input.empty() ? "nothing" : describe(find(input));
  }
  return text;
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
  return "an empty optional";
}

}  // namespace onnx2cpp::ops
