#pragma once

#include <functional>
#include <set>
#include <string>

#include "rmodel/ir/program.hpp"

// The code of custom operators. Of a declaration's text, only a function's checked name is ever printed bare.
namespace onnx2cpp::custom {

/// What one device's part of a header needs for the custom operators that it calls.
struct Support {
  std::string sources;      ///< For the global scope.
  std::string definitions;  ///< For the namespace of the code that calls them.
  std::string loads;        ///< Statements that each GPU session runs once.
  std::set<std::string> runtime_headers;
};

using Programs = std::vector<const ir::Program*>;
Support cpu_support(const Programs& programs);
Support gpu_support(const Programs& programs);

/// How the calling code spells a buffer's address and a scalar.
struct Spelling {
  std::function<std::string(const ir::Buffer*)> pointer;
  std::function<std::string(ir::Expr)> scalar;
};

/// Statements. The second needs a `launcher`.
std::string cpu_call(const ir::Call& call, const Spelling& spelling);
std::string gpu_launch(const ir::Call& call, const Spelling& spelling);

}  // namespace onnx2cpp::custom
