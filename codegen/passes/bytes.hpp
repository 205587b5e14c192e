#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "codegen/passes/analysis.hpp"

// Finds the bytes behind the factors of a quantized product.
namespace onnx2cpp::codegen {

/// A value as (stored - zero_point) * scale. The first two are uint8, and the zero point has no index.
struct Quantized {
  ir::Expr stored;
  ir::Expr zero_point;
  float scale = 1;
};

/// Looks through the Maps that move a value, down to those that dequantize it.
std::optional<Quantized> quantized_form(ir::Expr value, const StepOrder& order);

/// A matrix as whole numbers of a step, which each column has its own of.
struct ByteWeights {
  std::vector<std::int8_t> counts;
  std::vector<float> steps;
};

/// Empty unless every element is such a number, to within its rounding. The matrix is float32 or int32.
/// A column of whole numbers has a whole step, and an int32 matrix steps of 1.
std::optional<ByteWeights> byte_weights(const TensorData& matrix, std::int64_t columns);

}  // namespace onnx2cpp::codegen
