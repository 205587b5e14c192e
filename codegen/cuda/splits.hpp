#pragma once

#include "codegen/options.hpp"
#include "rmodel/ir/program.hpp"

// Passes that cut the kernels of fusion to suit the GPU. They run before memory is planned.
namespace onnx2cpp::codegen::cuda {

/// Cuts each chain that has no plan into the longest pieces that do.
void split_unfit_chains(ir::Program& program, const Options& options);

/// Lets many blocks share a long reduction to a few values: a second kernel joins their parts.
void split_long_reductions(ir::Program& program);

}  // namespace onnx2cpp::codegen::cuda
