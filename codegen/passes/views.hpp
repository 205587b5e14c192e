#pragma once

#include <optional>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/contraction.hpp"

namespace onnx2cpp::codegen {

/// A left side, and the Map that lays it out.
struct LeftSide {
  ir::Map map;
  ir::View view;
  Axes depth;  ///< In the view's order, which follows the memory.
};

/// Where a left factor is made of overlapping windows, a padded copy of its image and a view of that. So no
/// element is copied once for each window. The innermost axis of the depth may have been lengthened, and
/// under `needs_adjacent_terms` it has a stride of 1.
std::optional<LeftSide> viewed_windows(const Contraction& parts, const StepOrder& order,
                                       bool needs_adjacent_terms);

}  // namespace onnx2cpp::codegen
