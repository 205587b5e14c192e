#pragma once

#include <span>

#include "codegen/cuda/device_function.hpp"

namespace onnx2cpp::codegen::cuda {

/// Declares the dimensions that the steps use and don't define.
void declare_outer_dims(DeviceFunction& function, std::span<const ir::Step> steps);

/// Writes steps of any kind for the blocks of a `place`, which all take the same way through Ifs and Loops.
void write_region(DeviceFunction& function, std::span<const ir::Step> steps, int threads, bool has_one_block);

}  // namespace onnx2cpp::codegen::cuda
