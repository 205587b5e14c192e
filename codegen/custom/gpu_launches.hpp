#pragma once

#include "rmodel/ir/program.hpp"

namespace onnx2cpp::custom {

/// Makes true what the GPU's custom kernels assume: it adds checks of their grids and integers, and copies
/// the caller's tensors where their alignment might not do. It runs just before fusion.
void secure_gpu_launches(ir::Program& program);

}  // namespace onnx2cpp::custom
