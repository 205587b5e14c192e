#pragma once

#include "codegen/schedule/scheduling.hpp"

// Moves steps to where the CPU runs them best, before they are grouped.

namespace onnx2cpp::codegen::cpu {

/// Makes one loop of small ones that have as many trips and don't depend on each other.
void merge_loops(ir::Program& program, const Scheduling& scheduling);

/// Moves the Map of each right side up to its sources. Else it would stand between the product and the chain
/// that makes its left side, as attention's values do after the softmax.
void hoist_right_sides(ir::Program& program);

}  // namespace onnx2cpp::codegen::cpu
