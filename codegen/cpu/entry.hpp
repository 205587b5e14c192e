#pragma once

#include "codegen/loops/device_text.hpp"
#include "codegen/loops/weights.hpp"
#include "codegen/schedule/schedule.hpp"

namespace onnx2cpp::codegen::cpu {

/// Adds a namespace of that name with an entry point's kernels, and its `reserve` and `call`.
void write_entry(const Schedule& schedule, const std::string& space, WeightTable& weights, DeviceText& text);

}  // namespace onnx2cpp::codegen::cpu
