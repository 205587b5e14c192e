#pragma once

#include "codegen/schedule/cpu_plan.hpp"

// Integer weights in the forms that the runtime's products take.

namespace onnx2cpp::codegen::cpu {

/// The right side of a product of bytes, as the runtime's ByteMatMul takes it.
struct BytePanels {
  TensorData words;
  TensorData column_sums;
  TensorData orders;
};

BytePanels pack_bytes(const TensorData& right, std::int64_t depth, std::int64_t columns);

/// As PackedMatMul takes them.
struct PackedStrips {
  TensorData counts;
  TensorData scales;
  TensorData zeros;
};

PackedStrips pack_strips(const FewBits& weights, std::int64_t depth);

}  // namespace onnx2cpp::codegen::cpu
