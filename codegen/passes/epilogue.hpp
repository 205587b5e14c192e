#pragma once

#include <cstddef>
#include <limits>
#include <string>
#include <vector>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/contraction.hpp"

namespace onnx2cpp::codegen {

/// clamp(sum * scale[column] + bias[column]). An empty vector is all ones, or all zeros.
struct Epilogue {
  std::vector<float> scale;
  std::vector<float> bias;
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  std::vector<std::string> nodes;
  Lineage lineage;  ///< Of the scale and the bias.
};

/// Takes out of the Maps after the Reduce at `position` whatever a MatMul can do on the way without
/// changing more than the last bits.
Epilogue absorb_epilogue(const StepOrder& order, std::size_t position, const Contraction& parts,
                         bool has_bytes);

}  // namespace onnx2cpp::codegen
