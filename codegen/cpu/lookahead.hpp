#pragma once

#include "codegen/cpu/tile.hpp"

namespace onnx2cpp::codegen::cpu {

/// Declares `lookahead`, with the rows of the next tile, if the kernel may stream large tensors past a
/// product.
bool declare_lookahead(KernelWriter& writer, const ir::Kernel& kernel, const Tile& tile);

}  // namespace onnx2cpp::codegen::cpu
