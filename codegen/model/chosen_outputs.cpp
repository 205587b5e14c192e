#include "codegen/model/chosen_outputs.hpp"

#include <algorithm>
#include <chrono>
#include <set>
#include <span>
#include <utility>

#include "codegen/custom/lowering.hpp"
#include "codegen/text/text.hpp"
#include "rmodel/ir/context.hpp"
#include "rmodel/ops/lower.hpp"
#include "rmodel/ops/support.hpp"
#include "rmodel/support/suggestion.hpp"

namespace onnx2cpp::codegen {
namespace {

using Names = std::vector<std::string>;

/// The node, and all those in its subgraphs.
void add_nested(const ROperator& node, std::vector<const ROperator*>& nodes) {
  nodes.push_back(&node);
  for (const Graph* subgraph : ops::subgraphs_of(node)) {
    for (const ROperator& inner : subgraph->operators) add_nested(inner, nodes);
  }
}

std::vector<const ROperator*> with_nested(const ROperator& node) {
  std::vector<const ROperator*> nodes;
  add_nested(node, nodes);
  return nodes;
}

[[noreturn]] void refuse_unknown(const Graph& graph, const std::string& name) {
  for (const ROperator& node : graph.operators) {
    for (const ROperator* inner : with_nested(node)) {
      if (std::ranges::find(inner->outputs, name) != inner->outputs.end())
        fail("--outputs: '{}' exists only inside {}; choose an output of that", name, ops::describe(node));
    }
  }
  fail("--outputs: the model has no tensor '{}'{}", name, suggestion(name, tensor_names(graph)));
}

std::string shell_word(const std::string& text) {
  constexpr const char* plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+,-./:=_";
  return text.find_first_not_of(plain) == std::string::npos ? text : "'" + replaced(text, "'", "'\\''") + "'";
}

class Advisor {
 public:
  Advisor(RModel model, const Options& options)
      : model_(std::move(model)),
        custom_(custom::definitions_of(custom::read_declarations(options.custom_ops), options.backend)),
        options_(options) {}

  std::string advice() const {
    Names outputs;
    for (const ValueInfo& output : model_.graph.outputs) outputs.push_back(output.name);
    const Names served = outputs.size() > 1 ? served_among(outputs) : Names();
    if (served.size() == outputs.size()) return "";
    if (!served.empty() && is_served(served))
      return fmt::format("To leave out the outputs that need this, add --outputs {}",
                         shell_word(join(served, ",")));
    const Names last = last_before_unsupported();
    if (last.empty() || last.size() > most_advised || !is_served(last)) return "";
    return fmt::format("To compute only what comes before, add --outputs {}", shell_word(join(last, ",")));
  }

 private:
  static constexpr std::size_t most_advised = 16;
  using Clock = std::chrono::steady_clock;

  /// False also once the time for advice is up, since a refusal must be quick.
  bool is_served(std::span<const std::string> names) const {
    if (Clock::now() > deadline_) return false;
    try {
      const ir::Context context;
      RModel trial = model_;
      choose_outputs(trial.graph, {names.begin(), names.end()});
      ops::lower(trial, {options_.max_sizes, &custom_, options_.nchwc_block});
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  Names served_among(std::span<const std::string> names) const {
    if (is_served(names)) return {names.begin(), names.end()};
    if (names.size() == 1) return {};
    Names served = served_among(names.first(names.size() / 2));
    for (std::string& name : served_among(names.subspan(names.size() / 2))) served.push_back(std::move(name));
    return served;
  }

  /// What is computed from the inputs without an unsupported operator, and read by a node that needs one.
  Names last_before_unsupported() const {
    const Graph& graph = model_.graph;
    std::set<std::string> given;
    for (const ValueInfo& input : graph.inputs) given.insert(input.name);
    std::set<std::string> computed;
    std::set<std::string> blocked;
    Names last;
    const ops::NodeOrder node_order(graph);
    for (const ROperator* node : node_order.order(graph)) {
      bool is_blocked = false;
      bool varies = false;
      Names read;
      for (const ROperator* part : with_nested(*node)) {
        is_blocked = is_blocked || ops::find_operator(*part, &custom_) == nullptr;
        read.insert(read.end(), part->inputs.begin(), part->inputs.end());
      }
      for (const std::string& name : read) {
        is_blocked = is_blocked || blocked.contains(name);
        varies = varies || given.contains(name) || computed.contains(name);
      }
      for (const std::string& name : node->outputs) {
        if (!name.empty() && (is_blocked || varies)) (is_blocked ? blocked : computed).insert(name);
      }
      for (const std::string& name : read) {
        const bool is_new = last.size() <= most_advised && std::ranges::find(last, name) == last.end();
        if (is_blocked && is_new && computed.contains(name)) last.push_back(name);
      }
    }
    return last;
  }

  RModel model_;
  ops::OperatorTable custom_;
  const Options& options_;
  Clock::time_point deadline_ = Clock::now() + std::chrono::seconds(3);
};

}  // namespace

Names tensor_names(const Graph& graph) {
  Names names;
  for (const ValueInfo& input : graph.inputs) names.push_back(input.name);
  for (const auto& [name, data] : graph.initializers) names.push_back(name);
  for (const ROperator& node : graph.operators)
    names.insert(names.end(), node.outputs.begin(), node.outputs.end());
  std::erase(names, "");
  return names;
}

void choose_outputs(Graph& graph, const Names& names) {
  if (names.empty()) return;
  const Names all = tensor_names(graph);
  const std::set<std::string> known(all.begin(), all.end());
  std::set<std::string> chosen;
  std::vector<ValueInfo> outputs;
  for (const std::string& name : names) {
    if (!known.contains(name)) refuse_unknown(graph, name);
    if (!chosen.insert(name).second) fail("--outputs names '{}' twice", name);
    const auto declared = std::ranges::find(graph.outputs, name, &ValueInfo::name);
    outputs.push_back(declared != graph.outputs.end() ? *declared : ValueInfo{name});
  }
  graph.outputs = std::move(outputs);
}

std::string outputs_advice(const RModel& model, const Options& options) {
  try {
    return Advisor(model, options).advice();
  } catch (const Error&) {
    return "";  // The graph or a declaration is at fault, whatever the outputs.
  }
}

}  // namespace onnx2cpp::codegen
