#pragma once

#include "codegen/schedule/scheduling.hpp"

namespace onnx2cpp::codegen {

/// Stores each product's left side as the device's kernels take it. The CPU reads bytes, and windows in place
/// from a padded image. The GPU and the libraries take a matrix of floats, which a Map then writes out.
void store_operands(ir::Program& program, const Scheduling& scheduling);

}  // namespace onnx2cpp::codegen
