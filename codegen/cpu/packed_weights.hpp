#pragma once

#include <string>

#include "codegen/cpu/depth_steps.hpp"
#include "codegen/emit/weights.hpp"

// The right sides of the products that take several terms in a step.
namespace onnx2cpp::codegen::cpu {

/// Pointers into the weights, as C++.
struct PackedBytes {
  std::string panels;
  std::string column_sums;
};

PackedBytes pack_bytes(WeightTable& weights, const ir::MatMul& product);

/// [step][column][term]. A term that two steps cover has half its weight in each.
TensorData narrow_panel(const ir::MatMul& product, const DepthSteps& steps);

}  // namespace onnx2cpp::codegen::cpu
