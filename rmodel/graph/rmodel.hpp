#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "rmodel/graph/dtype.hpp"
#include "rmodel/graph/error.hpp"
#include "rmodel/graph/tensor_data.hpp"

namespace onnx2cpp {

struct Graph;

/// A declared axis: a size, or the name of a free dimension. An empty name is free and tied to no other.
using Dimension = std::variant<std::int64_t, std::string>;

/// A graph's input or output as declared. A model's inputs need both type and shape; the others may lack
/// them.
struct ValueInfo {
  std::string name;
  std::optional<DType> type;
  std::optional<std::vector<Dimension>> shape;
  bool holds_strings = false;  ///< A call passes their positions in a table, so the type is int64.
  bool is_optional = false;
  /// By axis of an input: how many times its free dimension the extent is. From --shape, and not saved.
  std::map<std::size_t, std::int64_t> factors{};

  std::int64_t factor_of(std::size_t axis) const {
    const auto found = factors.find(axis);
    return found == factors.end() ? 1 : found->second;
  }
};

/// A Constant's attribute that gives its `value_strings` a shape. That is how a graph holds tensors of
/// strings.
constexpr const char* string_shape_attribute = "strings_shape";

using Attribute = std::variant<std::int64_t, float, std::string, TensorData, std::shared_ptr<const Graph>,
                               std::vector<std::int64_t>, std::vector<float>, std::vector<std::string>>;

/// One node. It carries its own opset, because the bodies of local functions import theirs.
struct ROperator {
  std::string type;
  std::vector<std::string> inputs;   ///< An empty name is an omitted optional input.
  std::vector<std::string> outputs;  ///< An empty name is an omitted optional output.
  std::map<std::string, Attribute> attributes;
  std::string name;
  std::string domain;  ///< Empty for ONNX's default domain.
  int opset = 21;
};

/// Operators may stand in any order. A subgraph may read the values of the graphs around it.
struct Graph {
  std::vector<ValueInfo> inputs;  ///< Never holds an initializer.
  std::vector<ValueInfo> outputs;
  std::map<std::string, TensorData> initializers;
  std::vector<ROperator> operators;
};

/// What a model means, apart from any file format. Local functions are already expanded.
struct RModel {
  Graph graph;
  /// The files that it was read from, the model first and then its external weights. Not saved.
  std::vector<std::string> source_files;
};

}  // namespace onnx2cpp
