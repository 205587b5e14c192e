#pragma once

#include "codegen/decisions/decisions.hpp"
#include "codegen/options.hpp"
#include "codegen/schedule/gpu_plan.hpp"
#include "codegen/target/target.hpp"

namespace onnx2cpp::codegen {

/// What one entry point is scheduled by, on one device.
struct Scheduling {
  Device device;
  const Options& options;
  const Target& target;
  Chooser chooser;
  std::unordered_map<const ir::Buffer*, cuda::Attention> attentions{};  ///< By their Kernels' results.

  /// Whether a MatMul stands alone and calls CBLAS or cuBLAS: always under Gemm::library, and under
  /// Gemm::automatic where the header's user defines the macro.
  bool suits_library(const ir::MatMul& product) const;
};

}  // namespace onnx2cpp::codegen
