#pragma once

#include "rmodel/ir/program.hpp"
#include "rmodel/ir/ranges.hpp"

// What a tile of one step needs of another's result, by interval analysis of its index expressions.

namespace onnx2cpp::codegen {

/// A range for each axis. Its ends are sizes, which may hold a tile's own dimensions.
using Region = std::vector<ir::Range>;

/// Holds every element that the load reads while each index is within the tile's range for its position, or
/// anywhere if the tile has none. The buffer counts as having that shape.
Region footprint(ir::Expr load, const Region& tile, const ir::Shape& shape);

/// The loads of a stage, whose index 0 is the row. Those of a product are spelled out.
std::vector<ir::Expr> loads_of(const ir::Step& stage);

/// How many rows before and after its own a row needs. Row chains are the case of none.
struct Halo {
  ir::Expr before = 0;
  ir::Expr after = 0;

  bool is_zero() const { return before.is(0) && after.is(0); }
};

/// For a load of a stage from a buffer that has as many rows, of that width.
Halo halo_of(ir::Expr load, ir::Expr rows, ir::Expr width);
/// That of a tile of whole strips, whose rows divide all. Where a strip is a line of an image, the masks
/// along it keep a window from reaching a second line. Its ends are constants, however large.
Halo halo_of_strips(ir::Expr load, ir::Expr rows, std::int64_t width, std::int64_t strip_rows);

}  // namespace onnx2cpp::codegen
