#pragma once

#include "codegen/cuda/device_function.hpp"
#include "codegen/cuda/kernel_plan.hpp"

namespace onnx2cpp::codegen::cuda {

/// Writes a plan whose one stage is a Scatter, for the threads of all blocks. The code needs `place`.
void write_scatter(DeviceFunction& function, const KernelPlan& plan);

}  // namespace onnx2cpp::codegen::cuda
