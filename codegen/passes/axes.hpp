#pragma once

#include <cstddef>
#include <optional>

#include "rmodel/ir/program.hpp"

// Regroups the axes of a step whose loads have one offset. The order of its elements stays as it is.
namespace onnx2cpp::codegen {

/// The shape of a Map, Reduce or Scatter; else null.
ir::Shape* shape_of(ir::Step& step);
const ir::Shape* shape_of(const ir::Step& step);

/// Substitutes indices, and cancels the divisions in offsets that this makes needless.
ir::Expr reindexed(ir::Expr value, const ir::Index& values);

/// What a load of a Map's output reads, as the Map computes it.
ir::Expr element_of(const ir::Map& map, ir::Expr load);

/// Gives the step a new shape. `old_index` is what its old indices are in terms of the new ones.
void reshape_step(ir::Step& step, const ir::Shape& shape, ir::Index old_index);

/// Splits each axis whose index is divided by a factor of its extent, and drops axes of extent 1.
void split_divided_axes(ir::Step& step);

/// Whether the leading axes of a Map, Reduce or Scatter make up that many rows.
bool has_rows(const ir::Step& step, ir::Expr rows);

/// The step with its leading axes merged into one of extent `rows`, if they make up that many.
std::optional<ir::Step> with_rows(const ir::Step& step, ir::Expr rows);

/// The elements that a stage writes for one row.
ir::Expr row_width(const ir::Step& stage);

/// Where in its row a load of a stage lies, if it never leaves the stage's own row of that width.
std::optional<ir::Expr> offset_in_row(ir::Expr load, ir::Expr rows, ir::Expr width);

}  // namespace onnx2cpp::codegen
