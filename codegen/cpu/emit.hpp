#pragma once

#include "codegen/compile.hpp"
#include "codegen/emit/device_text.hpp"
#include "codegen/emit/weights.hpp"

namespace onnx2cpp::codegen::cpu {

/// The kernels and the session class.
DeviceText emit(const Compilation& compilation, WeightTable& weights);

}  // namespace onnx2cpp::codegen::cpu
