#pragma once

#include "codegen/cuda/device_function.hpp"

namespace onnx2cpp::codegen::cuda {

/// Adds to the module's text a namespace of that name, with an entry point's kernels and its `entry_point()`.
void write_entry(const Schedule& schedule, const std::string& space, Module& module);

}  // namespace onnx2cpp::codegen::cuda
