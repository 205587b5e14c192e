#pragma once

#include <string>
#include <vector>

namespace onnx2cpp::codegen {

/// A rule that Make, Ninja and CMake read. Throws Error for a path that a rule can't hold.
std::string depfile_text(const std::string& target, const std::vector<std::string>& inputs);

}  // namespace onnx2cpp::codegen
