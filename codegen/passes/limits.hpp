#pragma once

#include <cstddef>

#include "codegen/compile.hpp"

// What is worth fusing, and what a library does better. Whether a fusion is legal is decided elsewhere.
namespace onnx2cpp::codegen {

struct Target {
  Device device;
  Gemm gemm;
  Precision precision;
};

struct FusionLimits {
  double most_work_per_row;  ///< Iterations of one Map or Reduce stage.
  double widest_row;         ///< Elements that one stage writes per row.
  std::size_t most_stages;
  bool needs_static_widths;
};

FusionLimits fusion_limits(const Target& target);

/// Whether a MatMul stands alone and calls CBLAS or cuBLAS: always under Gemm::library, and under
/// Gemm::automatic where the header's user defines the macro.
bool suits_library(const ir::MatMul& product, const Target& target);

}  // namespace onnx2cpp::codegen
