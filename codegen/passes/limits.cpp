#include "codegen/passes/limits.hpp"

#include "codegen/passes/analysis.hpp"

namespace onnx2cpp::codegen {

FusionLimits fusion_limits(const Target& target) {
  if (target.device == Device::cuda) return {8192, 2048, 24, true};
  return {65536, 32768, 48, false};
}

bool suits_library(const ir::MatMul& product, const Target& target) {
  if (target.gemm != Gemm::automatic) return target.gemm == Gemm::library;
  const double depth = typical(product.depth);
  const double columns = typical(product.columns);
  if (target.device == Device::cuda)
    return depth * columns >= 512 * 512 && typical(product.rows_per_matrix) >= 64;
  // Measured against OpenBLAS (docs/performance.md). Constant weights are packed at generation, which a
  // library has to do in every call. With any other right side it draws level from this size on.
  return !product.right->data && !product.view && depth >= 512 && columns >= 512 &&
         typical(product.rows_per_matrix) >= 64;
}

// A wide matrix's rows lie in few sets of the caches, which then hold little of a strip of its columns.
bool suits_panels(const ir::MatMul& product) {
  return !product.right->data && typical(product.columns) >= 256 && typical(product.depth) >= 128 &&
         typical(product.rows_per_matrix) >= 64;
}

}  // namespace onnx2cpp::codegen
