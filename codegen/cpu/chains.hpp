#pragma once

#include "codegen/cpu/tile.hpp"

// The two ways to run a row chain on a tile. Each gives the bytes of scratch memory that it needs.
namespace onnx2cpp::codegen::cpu {

/// Columns go in the lanes, and tiles are row-major. It serves any chain.
ir::Expr write_column_lanes(KernelWriter& writer, const ir::Kernel& kernel, const Tile& tile,
                            std::int64_t tile_rows, bool has_few_rows);

/// Whether the chain's ends are so narrow that it runs faster with rows in the lanes, and can.
bool suits_row_lanes(const ir::Kernel& kernel);
ir::Expr write_row_lanes(KernelWriter& writer, const ir::Kernel& kernel, const Tile& tile);

}  // namespace onnx2cpp::codegen::cpu
