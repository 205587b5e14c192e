#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <unordered_map>

#include "rmodel/ir/program.hpp"

namespace onnx2cpp::codegen {

/// The C++ type of one element: `float`, `int16_t`, `float16`. Floats of 8 bits and packed types are bytes.
std::string cpp_type(DType type);

/// Unique identifiers for the things of one Program. Each has a prefix, so that no keyword, macro or name of
/// ours can be met: dim_, in_, out_, count_, w_ (constants), t_ (intermediates).
class Names {
 public:
  /// The signature is named first, so that programs of one signature agree on it.
  explicit Names(const ir::Program& program);

  const std::string& of(ir::Expr dim);
  const std::string& of(const ir::Buffer* buffer);
  /// A new name for a kernel, after its nodes.
  std::string kernel(const ir::Step& step);

 private:
  std::string unique(std::string_view prefix, std::string_view text);

  std::unordered_map<std::string, int> uses_;
  std::unordered_map<ir::Expr, std::string> dims_;
  std::unordered_map<const ir::Buffer*, std::string> buffers_;
  std::size_t kernels_ = 0;
};

/// Lists a step's nodes: a line of them for a comment, and more for an error's message.
std::string nodes_comment(const ir::Step& step);
std::string nodes_in_message(const ir::Step& step);

}  // namespace onnx2cpp::codegen
