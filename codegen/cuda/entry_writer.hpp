#pragma once

#include <string>

#include "codegen/cuda/device_function.hpp"

namespace onnx2cpp::codegen::cuda {

/// A namespace of that name with an entry point's kernels, and `cuda::EntryPoint entry_point()`.
std::string write_entry(Module& module, const Schedule& schedule, const std::string& space);

}  // namespace onnx2cpp::codegen::cuda
