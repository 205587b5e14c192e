#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "rmodel/graph/rmodel.hpp"
#include "rmodel/ir/builder.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::ops {

using namespace ir;  // NOLINT(google-build-using-namespace): operators are written in the IR's vocabulary

class Scope;

using Tensors = std::vector<Tensor>;
using Ints = std::vector<std::int64_t>;

/// A sequence of tensors of one shape, stacked along a first axis, whose length may be free.
struct Stack {
  Tensor elements;
  /// If defined, the tensors differ along one axis of theirs: each has this length, and padding after it.
  Tensor lengths{};
  std::size_t ragged_axis = 0;
};
/// A sequence as a loop's body sees it: whatever it held, known only by its identity, and what was appended.
struct Growth {
  const void* origin;
  Tensors appended;
};
/// One shape, or a condition on sizes with the choices where it holds and where it doesn't.
struct ShapeChoice {
  Shape shape;
  Expr condition{};
  std::vector<ShapeChoice> sides{};

  bool operator==(const ShapeChoice&) const = default;
};
/// A tensor whose rank depends on sizes, though the order of its elements doesn't. No operator sees one: its
/// readers are lowered for each shape.
struct VaryingRank {
  Tensor elements;
  ShapeChoice shapes;
};
/// An optional that holds its tensor in some calls only. In the others the element is all zeros.
struct Maybe {
  Tensor element;
  Tensor is_present;  ///< A boolean scalar.
};
/// Strings, as their positions in a table.
struct Strings {
  Tensor positions;  ///< int64
  StringTable table;
  /// They come from an input, where -1 stands for any string that the table lacks.
  bool is_open = false;
};
/// What a name in a graph stands for: an empty optional, a tensor, a sequence in one of three forms, or one
/// of the above. An optional that is known to hold something is that thing.
using Value = std::variant<std::monostate, Tensor, Tensors, Stack, Growth, VaryingRank, Maybe, Strings>;
using Values = std::vector<Value>;

/// What an operator's definition sees of its node. To refuse the node, call `fail` with the cause alone:
/// the node's name, operator and operand shapes are added in one place.
class Node {
 public:
  /// One operand for each input that the node names, and anything for one that it omits.
  Node(Builder& builder, const ROperator& source, Scope& scope, Values operands);

  Builder& builder() const { return builder_; }
  const ROperator& source() const { return source_; }
  Scope& scope() const { return scope_; }
  int opset() const { return source_.opset; }

  std::size_t input_count() const { return source_.inputs.size(); }
  bool has_input(std::size_t position) const;
  /// Throws Error if it is omitted.
  Tensor input(std::size_t position) const;
  /// Undefined if it is omitted.
  Tensor optional_input(std::size_t position) const;
  Tensors inputs() const;
  /// An input that needn't be a tensor.
  Value value(std::size_t position) const;

  std::size_t output_count() const { return source_.outputs.size(); }
  bool has_output(std::size_t position) const;

  /// An integer input that must be known now, such as axes. If it depends on a model input's values, the
  /// Error shows the --const to add. Likewise the next.
  Ints ints(std::size_t position) const;
  TensorData data(std::size_t position) const;
  /// Refuses the node because an input isn't known now, and shows the --const to add.
  [[noreturn]] void refuse_unknown(std::size_t position) const;

  bool has(const std::string& attribute) const;
  /// T is an alternative of Attribute. Throws Error if the attribute is missing or of another type.
  template <class T>
  const T& attribute(const std::string& name) const {
    const auto found = source_.attributes.find(name);
    if (found == source_.attributes.end()) fail("the attribute '{}' is missing", name);
    const T* value = std::get_if<T>(&found->second);
    if (value == nullptr) refuse_type(name, T{});
    return *value;
  }
  std::int64_t int_or(const std::string& name, std::int64_t fallback) const;
  float float_or(const std::string& name, float fallback) const;
  std::string string_or(const std::string& name, const std::string& fallback) const;
  Ints ints_or(const std::string& name, const Ints& fallback) const;

 private:
  [[noreturn]] void refuse_type(const std::string& name, const Attribute& wanted) const;

  Builder& builder_;
  const ROperator& source_;
  Scope& scope_;
  Values operands_;
};

}  // namespace onnx2cpp::ops
