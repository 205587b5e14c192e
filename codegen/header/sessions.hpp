#pragma once

#include "codegen/header/compilation.hpp"
#include "codegen/loops/device_text.hpp"
#include "codegen/loops/weights.hpp"

// Each gives a device's kernels and its session class.

namespace onnx2cpp::codegen {

DeviceText cpu_text(const Compilation& compilation, WeightTable& weights);
DeviceText gpu_text(const Compilation& compilation, WeightTable& weights);

}  // namespace onnx2cpp::codegen
