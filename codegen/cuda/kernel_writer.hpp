#pragma once

#include <string>
#include <vector>

#include "codegen/cuda/device_function.hpp"
#include "codegen/cuda/kernel_plan.hpp"

namespace onnx2cpp::codegen::cuda {

/// The rows that a block takes of a chain: a tile from `begin`, and then from each `step` on, up to `end`.
struct RowRange {
  std::string begin;
  std::string end;
  std::string step;
};

/// Writes a Kernel's work for the blocks of a `place`. Its dimensions are declared, and `threads` is the
/// plan's.
void write_kernel(DeviceFunction& function, const KernelPlan& plan);
/// Writes a chain's work for one block.
void write_chain(DeviceFunction& function, const KernelPlan& plan, const RowRange& range);

/// The buffers that a plan's code names, but for its locals.
std::vector<const ir::Buffer*> named_buffers(const KernelPlan& plan);

/// A `cuda::Gemm`, given the spelling of its sizes: matrices, rows of each, depth and columns.
std::string gemm_value(const ir::MatMul& product, const std::vector<std::string>& sizes, Names& names,
                       DeviceWeights& weights);
ir::Shape gemm_sizes(const ir::MatMul& product);

}  // namespace onnx2cpp::codegen::cuda
