#pragma once

#include <functional>
#include <string>
#include <vector>

#include "codegen/cuda/chain_writer.hpp"

namespace onnx2cpp::codegen::cuda {

/// Calls `write` for each of a plan's variants, under the condition that it is for.
void write_variants(DeviceFunction& function, const KernelPlan& plan,
                    const std::function<void(const KernelPlan&)>& write);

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
/// The type of the runtime's kernel for it.
std::string gemm_kernel(const ir::MatMul& product, Module& module);

}  // namespace onnx2cpp::codegen::cuda
