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
  // Constant weights are packed at generation time, which a library has to do in every call.
  const auto is_large = [](ir::Expr extent) { return extent.as_int().value_or(0) >= 256; };
  return !product.right->data && (is_large(product.depth) || is_large(product.columns)) && depth >= 256 &&
         columns >= 256 && typical(product.rows_per_matrix) >= 64;
}

}  // namespace onnx2cpp::codegen
