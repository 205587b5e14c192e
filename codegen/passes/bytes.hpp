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
  ir::Expr scale;  ///< A fixed float32 scalar.
};

/// Looks through the Maps that move a value, down to those that dequantize it.
std::optional<Quantized> quantized_form(ir::Expr value, const StepOrder& order);

/// A matrix as whole numbers of a step, which each column has its own of.
struct ByteWeights {
  std::vector<std::int8_t> counts;
  std::vector<float> steps;  ///< Of a float32 matrix.
  /// Of an int32 matrix that leaves the range of a byte: what was taken off each column. The counts then have
  /// one more column, of ones, whose product is what the shifts must be multiplied by.
  std::vector<std::int32_t> shifts;
};

/// Empty unless every element is such a number, to within its rounding. A column of whole numbers has a whole
/// step. Of trained floats, only those that were signed bytes are sure to be. Several float32 matrices have
/// steps of their own.
std::optional<ByteWeights> byte_weights(const TensorData& matrix, std::int64_t columns,
                                        std::int64_t matrices = 1);

/// For each column: its step, times the left side's scale, times its own factor if there are such.
std::vector<float> joint_scales(std::vector<float> steps, float left_scale,
                                const std::vector<float>& factors);

}  // namespace onnx2cpp::codegen
