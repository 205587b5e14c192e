#pragma once

#include <string>

#include "codegen/header/compilation.hpp"

namespace onnx2cpp::codegen {

/// Defines `state_layout`, the runtime's StateLayout. Empty for a model without state.
std::string state_layout(const Compilation& compilation);

}  // namespace onnx2cpp::codegen
