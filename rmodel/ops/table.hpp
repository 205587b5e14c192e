#pragma once

#include <cstddef>
#include <functional>
#include <limits>
#include <map>
#include <string>

#include "rmodel/ops/node.hpp"

namespace onnx2cpp::ops {

/// Gives a node's outputs in order. One that the node omits may be undefined, or left off the end.
using Definition = std::function<Tensors(const Node&)>;
/// The same for an operator that may give sequences or optionals.
using ValueDefinition = std::function<Values(const Node&)>;

constexpr std::size_t variadic = std::numeric_limits<std::size_t>::max();

/// What a node of an operator may hold, in any opset. Anything else is refused.
struct Signature {
  std::size_t least_inputs;
  std::size_t most_inputs;
  /// Names, with spaces between. The definition heeds each, unless it can't change a result.
  std::string attributes = "";  // NOLINT(readability-redundant-string-init): so that it may be left out
};

class OperatorTable {
 public:
  struct Entry {
    Signature signature;
    ValueDefinition definition;
  };

  /// Outside the default domain the name is qualified: "com.microsoft.FusedGemm".
  void add(const std::string& name, Signature signature, Definition definition);
  void add_general(const std::string& name, Signature signature, ValueDefinition definition);
  /// Null for an unsupported operator.
  const Entry* find(const ROperator& source) const;
  const std::map<std::string, Entry>& entries() const { return entries_; }

 private:
  std::map<std::string, Entry> entries_;
};

/// An operator's name in the table.
std::string qualified_type(const ROperator& source);

/// Every supported operator.
const OperatorTable& operator_table();

}  // namespace onnx2cpp::ops
