#pragma once

#include "codegen/schedule/row_chain.hpp"

namespace onnx2cpp::codegen {

/// Puts every computing step in a Kernel, with the steps that treat the same rows.
void fuse_rows(ir::Program& program, const Scheduling& scheduling, const Loners& loners);

}  // namespace onnx2cpp::codegen
