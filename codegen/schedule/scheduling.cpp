#include "codegen/schedule/scheduling.hpp"

#include "codegen/passes/analysis.hpp"
#include "codegen/target/tunables.hpp"

namespace onnx2cpp::codegen {

bool Scheduling::suits_library(const ir::MatMul& product) const {
  if (options.gemm != Gemm::automatic) return options.gemm == Gemm::library;
  const double depth = typical(product.depth);
  const double columns = typical(product.columns);
  if (typical(product.rows_per_matrix) < tuned::library_rows) return false;
  if (device == Device::cuda) return depth * columns >= tuned::library_side * tuned::library_side;
  // Constant weights are packed at generation, which a library has to do in every call.
  return !product.right->data && !product.view && std::min(depth, columns) >= tuned::library_side;
}

}  // namespace onnx2cpp::codegen
