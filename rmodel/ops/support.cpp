#include "rmodel/ops/support.hpp"

#include <algorithm>
#include <initializer_list>
#include <iterator>
#include <map>
#include <sstream>
#include <string>
#include <string_view>
#include <unordered_set>

#include "rmodel/graph/limits.hpp"
#include "rmodel/ops/scope.hpp"
#include "rmodel/support/suggestion.hpp"

namespace onnx2cpp::ops {
namespace {

/// Why an operator is left out on purpose; empty for any other.
std::string_view exclusion(const ROperator& source) {
  const auto is_any = [&](std::initializer_list<std::string_view> types) {
    for (const std::string_view type : types) {
      if (source.type == type) return true;
    }
    return false;
  };
  if (is_any({"StringConcat", "StringNormalizer", "StringSplit", "RegexFullMatch"})) {
    return "operations on text";
  }
  if (is_any({"CastMap", "DictVectorizer"})) return "maps";
  if (source.type == "ImageDecoder") return "encoded images";
  if (source.domain.ends_with(".training")) return "training steps";
  return {};
}

void check_opset(const ROperator& source) {
  if (!source.domain.empty() && source.domain != "ai.onnx.ml") return;
  const int newest = source.domain.empty() ? limits::opset : limits::ml_opset;
  if (source.opset < 1) fail("{}: the opset {} is invalid", describe(source), source.opset);
  if (source.opset > newest) {
    fail("{}: the opset {} is newer than the newest supported, {}; export the model with an older one",
         describe(source), source.opset, newest);
  }
}

void check_arity(const ROperator& source, const Signature& signature) {
  std::size_t count = source.inputs.size();
  while (count > signature.most_inputs && source.inputs[count - 1].empty()) --count;
  if (count >= signature.least_inputs && count <= signature.most_inputs) return;
  std::string expected = std::to_string(signature.least_inputs);
  if (signature.most_inputs == variadic) {
    expected += " or more";
  } else if (signature.most_inputs != signature.least_inputs) {
    expected += fmt::format(" to {}", signature.most_inputs);
  }
  throw Refusal(fmt::format("the number of inputs is {}, but must be {}", count, expected));
}

void check_attributes(const ROperator& source, const Signature& signature) {
  if (source.attributes.empty()) return;
  std::istringstream words(signature.attributes);
  const std::vector<std::string> known(std::istream_iterator<std::string>(words), {});
  for (const auto& [name, value] : source.attributes) {
    // The first is a hint of opset 1 that never changed a result. ONNX leaves the others to tools.
    if (name == "consumed_inputs" || name.starts_with("__")) continue;
    if (std::find(known.begin(), known.end(), name) != known.end()) continue;
    // Other domains add attributes without a new opset, so an unknown one may well be real.
    const bool is_onnx = source.domain.empty() || source.domain.starts_with("ai.onnx");
    const std::string cause = is_onnx ? fmt::format("the operator has no attribute '{}'", name)
                                      : fmt::format("the attribute '{}' isn't supported", name);
    throw Refusal(cause + suggestion(name, known));
  }
}

struct Uses {
  const ROperator* first = nullptr;
  std::size_t count = 0;
};

[[noreturn]] void refuse(const std::map<std::string, Uses>& unsupported) {
  constexpr std::size_t most_suggestions = 100;
  std::vector<std::string> supported;
  for (const auto& [name, entry] : operator_table().entries()) supported.push_back(name);
  std::string list;
  for (const auto& [type, uses] : unsupported) {
    list += fmt::format("\n  {}, at node '{}'", type, node_name(*uses.first));
    if (uses.count > 1) list += fmt::format(" and {} more", uses.count - 1);
    const std::string_view reason = exclusion(*uses.first);
    if (!reason.empty()) list += fmt::format(": {} are out of scope", reason);
    if (reason.empty() && unsupported.size() <= most_suggestions) list += suggestion_if_near(type, supported);
  }
  fail("the model uses unsupported operators:{}\nTo supply your own code for them, use --custom-ops.", list);
}

}  // namespace

const OperatorTable::Entry* find_operator(const ROperator& source, const OperatorTable* custom) {
  const OperatorTable::Entry* entry = operator_table().find(source);
  return entry != nullptr || custom == nullptr ? entry : custom->find(source);
}

void check_signature(const ROperator& source, const Signature& signature) {
  check_arity(source, signature);
  // A custom operator checks its attributes against its declaration.
  if (operator_table().find(source) != nullptr) check_attributes(source, signature);
}

void check_support(const Graph& graph, const NodeOrder& node_order, const OperatorTable* custom) {
  std::map<std::string, Uses> unsupported;
  std::vector<const Graph*> graphs{&graph};
  std::unordered_set<const Graph*> seen;
  for (std::size_t next = 0; next < graphs.size(); ++next) {
    for (const ROperator* source : node_order.order(*graphs[next])) {
      check_opset(*source);
      if (find_operator(*source, custom) == nullptr) {
        if (Uses& uses = unsupported[qualified_type(*source)]; uses.count++ == 0) uses.first = source;
      }
      for (const Graph* subgraph : subgraphs_of(*source)) {
        if (seen.insert(subgraph).second) graphs.push_back(subgraph);
      }
    }
  }
  if (!unsupported.empty()) refuse(unsupported);
}

}  // namespace onnx2cpp::ops
