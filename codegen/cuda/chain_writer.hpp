#pragma once

#include <string>

#include "codegen/cuda/device_function.hpp"
#include "codegen/cuda/kernel_plan.hpp"

// Each writes a chain's work for one block. Its buffers and dimensions are declared.
namespace onnx2cpp::codegen::cuda {

/// The rows that a block takes of a chain: a tile from `begin`, and then from each `step` on, up to `end`.
struct RowRange {
  std::string begin;
  std::string end;
  std::string step;
  bool is_in_global_memory = true;  ///< Else the ports' rows have been brought near.
};

void write_tile_chain(DeviceFunction& function, const KernelPlan& plan, const RowRange& range);
void write_row_chain(DeviceFunction& function, const KernelPlan& plan, const RowRange& range);

/// A product's `cuda::Clamp`.
std::string clamp_of(const ir::MatMul& product);

}  // namespace onnx2cpp::codegen::cuda
