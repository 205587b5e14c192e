#pragma once

#include <string>
#include <vector>

#include "codegen/header/compilation.hpp"
#include "codegen/header/levels.hpp"

// The member functions of the sessions: `reserve` and the entry points.
namespace onnx2cpp::codegen {

std::string cpu_members(const Compilation& compilation, const std::vector<Level>& levels);
std::string gpu_members(const Compilation& compilation);

}  // namespace onnx2cpp::codegen
