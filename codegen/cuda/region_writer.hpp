#pragma once

#include "codegen/cuda/device_function.hpp"
#include "codegen/cuda/launches.hpp"

namespace onnx2cpp::codegen::cuda {

/// Declares the dimensions that the steps use and don't define.
void declare_outer_dims(DeviceFunction& function, const Steps& steps);

/// Writes steps of any kind for the blocks of a `place`, which all run at once. Earlier kernels have ended.
void write_region(DeviceFunction& function, const Steps& steps, int threads, bool has_one_block);

}  // namespace onnx2cpp::codegen::cuda
