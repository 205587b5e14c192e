#pragma once

#include <string>

#include "codegen/cpu/tile.hpp"

namespace onnx2cpp::codegen::cpu {

/// Where one tile of a product's operands lies, as C++.
struct ProductOperands {
  std::string left;
  std::string output;
  std::string starts;  ///< Of a view: the tables of the runtime's Listed.
  std::string offsets;
  bool is_rectified = false;  ///< The left side comes from a ReLU.
};

/// Before the tiles: packs the right side, if the product has room for that.
void write_packing(KernelWriter& writer, const ir::MatMul& product);

/// Writes the call that multiplies a tile with columns in the lanes.
void write_product_call(KernelWriter& writer, const ir::MatMul& product, const ProductOperands& operands,
                        const Tile& tile, bool has_few_rows);

}  // namespace onnx2cpp::codegen::cpu
