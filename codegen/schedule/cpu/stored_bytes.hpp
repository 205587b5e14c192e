#pragma once

#include "rmodel/ir/program.hpp"

namespace onnx2cpp::codegen::cpu {

/// Stores quantized tensors as unsigned bytes, which products write by themselves and which filters and pools
/// take as integers. No result changes.
void store_bytes(ir::Program& program);

}  // namespace onnx2cpp::codegen::cpu
