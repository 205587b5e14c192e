#include "rmodel/ops/scope.hpp"

#include <algorithm>
#include <utility>

#include "rmodel/ops/axes.hpp"
#include "rmodel/ops/branch.hpp"
#include "rmodel/ops/ranks.hpp"
#include "rmodel/ops/strings.hpp"
#include "rmodel/ops/support.hpp"
#include "rmodel/ops/weights.hpp"

namespace onnx2cpp::ops {
namespace {

/// An error that names its node already.
template <class Base>
class Located : public Base {
 public:
  using Base::Base;
};

/// A model's output has one rank. Where it would lack axes of extent 1 that an earlier branch gave it, it
/// keeps them: its elements lie the same way.
void unify_ranks(Builder& builder, const Graph& graph, const std::vector<Shape>& earlier, Values& outputs) {
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    const auto* found = std::get_if<Tensor>(&outputs[position]);
    if (found == nullptr) continue;
    Tensor output = *found;
    if (position < earlier.size() && output.rank() < earlier[position].size())
      outputs[position] = output = with_unit_axes(builder, output, earlier[position]).value_or(output);
    const ValueInfo& declared = graph.outputs[position];
    if (declared.shape && declared.shape->size() != output.rank()) {
      fail("the output '{}' is declared with rank {}, but would be {}", declared.name, declared.shape->size(),
           describe(output));
    }
  }
}

/// The shapes of tensors where a condition holds.
std::vector<Shape> shapes_where(Builder& builder, Expr condition, const Values& values) {
  std::vector<Shape> shapes;
  builder.block([&] {
    if (condition.is_size()) builder.suppose(condition);
    for (const Value& value : values) {
      const auto* tensor = std::get_if<Tensor>(&value);
      shapes.push_back(tensor == nullptr ? Shape() : tensor->shape());
    }
  });
  return shapes;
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
  const std::vector<const ROperator*>& order = lowering_.node_order.order(graph_);
  for (std::size_t position = first; position < order.size(); ++position) {
    Expr condition;
    try {
      lower_node(*order[position]);
    } catch (const Fork& fork) {
      condition = fork.condition;
    } catch (const Located<Unbounded>& refusal) {
      if (outer_ != nullptr) throw;
      lowering_.implied_bounds.search(lowering_.builder, refusal.what(), [&] { lower_from(position); });
      --position;
    }
    if (condition.defined()) return lower_per_branch(position, condition);
  }
  return outputs();
}

Values Scope::outputs() {
  Values values;
  for (const ValueInfo& output : graph_.outputs) {
    const Value value = find(output.name);
    const auto* varying = std::get_if<VaryingRank>(&value);
    values.push_back(outer_ == nullptr && varying != nullptr ? varying->elements
                                                             : settled_for_exit(lowering_, value));
  }
  return values;
}

Values Scope::lower_per_branch(std::size_t first, Expr condition) {
  Values otherwise;
  try {
    return lower_branches(lowering_, condition, [&](bool holds) {
      Values results = lower_from(first);
      if (outer_ != nullptr) return results;
      unify_ranks(lowering_.builder, graph_, shapes_where(lowering_.builder, condition, otherwise), results);
      if (!holds) otherwise = results;
      return results;
    });
  } catch (const Fork& fork) {
    // Only a condition on entry sizes can be tested outside the graph that computes it.
    if (outer_ != nullptr && fork.condition.is_entry_size()) throw;
    throw Located<Refusal>(locate(*lowering_.node_order.order(graph_)[first], fork.what()));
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
  const Tensor constant = stored_constant(lowering_, data, &data);
  lowering_.builder.set_name(constant, name);
  return scope->values_[stored_name] = constant;
}

void Scope::lower_node(const ROperator& source) {
  const auto count_node = [&] {
    if (++lowering_.lowered_nodes <= limits::nodes) return;
    throw Located<Refusal>(
        fmt::format("its loops and branches expand to more nodes than the limit of {}", limits::nodes));
  };
  try {
    lowering_.builder.set_node(node_name(source));
    const OperatorTable::Entry* entry = find_operator(source, lowering_.options.custom_operators);
    check_signature(source, entry->signature);
    Values operands;
    for (const std::string& name : source.inputs) operands.push_back(name.empty() ? Value() : find(name));
    define_outputs(
        source, lower_for_each_rank(lowering_, source, std::move(operands), [&](Values plain) {
          count_node();
          return lower_with_strings(lowering_.builder, source, std::move(plain), [&](Values numbers) {
            return entry->definition(Node(lowering_.builder, source, *this, std::move(numbers)));
          });
        }));
  } catch (const Fork&) {
    throw;
  } catch (const Located<Unbounded>&) {
    throw;
  } catch (const Unbounded& refusal) {
    throw Located<Unbounded>(locate(source, refusal.what()));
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

std::string describe(const Value& value) {
  if (const auto* tensor = std::get_if<Tensor>(&value)) {
    return fmt::format("{}{}", name_of(tensor->type()), to_string(tensor->shape()));
  }
  if (const auto* varying = std::get_if<VaryingRank>(&value)) return describe(varying->elements);
  if (const auto* maybe = std::get_if<Maybe>(&value)) return "an optional " + describe(maybe->element);
  if (const auto* strings = std::get_if<Strings>(&value))
    return "string" + to_string(strings->positions.shape());
  if (const auto* sequence = std::get_if<Tensors>(&value))
    return fmt::format("a sequence of {}", sequence->size());
  return std::holds_alternative<std::monostate>(value) ? "an empty optional" : "a sequence";
}

Tensor as_tensor(const Value& value, std::string_view role) {
  if (const auto* tensor = std::get_if<Tensor>(&value)) return *tensor;
  if (const auto* varying = std::get_if<VaryingRank>(&value))
    throw Fork(varying->shapes.condition,
               fmt::format("the rank of {} depends on sizes; fix them with --shape", role));
  if (std::holds_alternative<Strings>(value))
    fail("{} must hold numbers; strings can only be moved, compared and looked up", role);
  fail("{} must be a tensor, but is {}", role, describe(value));
}

}  // namespace onnx2cpp::ops
