#pragma once

#include "codegen/passes/analysis.hpp"

namespace onnx2cpp::codegen {

/// A filter for each channel of quantized data is no matrix, but it takes in the next scale as well, and sums
/// whole numbers where its weights are quantized too. Gives the steps that replace it, or none for any other
/// step.
std::vector<ir::Step> quantized_filter(const StepOrder& order, std::size_t position);

}  // namespace onnx2cpp::codegen
