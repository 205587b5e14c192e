#pragma once

#include "codegen/header/compilation.hpp"

namespace onnx2cpp::codegen {

/// `options.name` is a legal identifier, and the options' shapes, dims and constants are already applied.
/// It needs a current ir::Context.
Compilation compile(const RModel& model, const Options& options);

}  // namespace onnx2cpp::codegen
