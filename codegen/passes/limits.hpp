#pragma once

#include <cstddef>

#include "codegen/compile.hpp"

// What is worth fusing, and what a library does better. Whether a fusion is legal is decided elsewhere.
namespace onnx2cpp::codegen {

struct Target {
  Device device;
  Gemm gemm;
  Precision precision;
  Convolution convolution = Convolution::automatic;
};

inline Target target_of(Device device, const Options& options) {
  return {device, options.gemm, options.precision, options.convolution};
}

struct FusionLimits {
  double most_work_per_row;  ///< Iterations of one Map or Reduce stage.
  double widest_row;         ///< Elements that one stage writes per row.
  std::size_t most_stages;
  bool needs_static_widths;
};

/// The CPU computes neighbouring elements of a Map with this many loads together, and may write some twice.
constexpr std::ptrdiff_t fewest_shared_loads = 6;

FusionLimits fusion_limits(const Target& target);

/// Whether a MatMul stands alone and calls CBLAS or cuBLAS: always under Gemm::library, and under
/// Gemm::automatic where the header's user defines the macro.
bool suits_library(const ir::MatMul& product, const Target& target);

/// Whether the CPU gains by packing a right side that is computed in the call.
bool suits_panels(const ir::MatMul& product);

}  // namespace onnx2cpp::codegen
