#pragma once

#include <optional>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/contraction.hpp"

namespace onnx2cpp::codegen {

/// A left side as a view, and the Map that lays its image out.
struct LeftSide {
  ir::Map image;
  ir::View view;
  Axes depth;  ///< In the view's order, which follows the memory.
};

/// Empty unless a left factor is made of overlapping windows. The innermost axis of the depth may have been
/// lengthened, and under `needs_adjacent_terms` it has a stride of 1.
std::optional<LeftSide> viewed_windows(const Contraction& parts, const StepOrder& order,
                                       bool needs_adjacent_terms);

/// The view of an image that holds just the windows' elements, and their padding. A view that never leaves
/// its image is returned as it is.
ir::View padded(ir::View view);

}  // namespace onnx2cpp::codegen
