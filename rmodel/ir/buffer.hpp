#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "rmodel/graph/tensor_data.hpp"
#include "rmodel/ir/expr.hpp"

namespace onnx2cpp::ir {

enum class Role : std::uint8_t {
  input,
  argument,  ///< A scalar input passed by value, such as demap's scale.
  output,    ///< Written by one step and read by none.
  constant,
  temporary,  ///< Written by one step.
  variable,   ///< Written by several steps: loop state, a branch's result, a Scatter's target.
};

/// A dense row-major array. The Context owns it, and Programs share it.
struct Buffer {
  std::uint32_t id = 0;
  Role role = Role::temporary;
  DType type = DType::float32;  ///< Always a storage type.
  Shape shape;
  std::string name;                ///< The user's text: clean it before printing it.
  std::optional<TensorData> data;  ///< Of a constant.
  /// Every element of a small tensor that is made of sizes, such as a shape. Loads of them simplify away.
  std::vector<Expr> elements;
  /// A variable that is an output port too, and holds what the last call left in it.
  bool is_state = false;

  bool is_trained() const { return data && data->lineage().is_trained(); }
};

/// Adds a buffer to the current Context.
Buffer* new_buffer(Role role, DType type, Shape shape, std::string name);
Buffer* new_constant(const TensorData& data, std::string name);

}  // namespace onnx2cpp::ir
