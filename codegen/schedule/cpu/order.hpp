#pragma once

#include <functional>

#include "codegen/schedule/scheduling.hpp"

// Moves and reshapes steps to suit the CPU.

namespace onnx2cpp::codegen::cpu {

/// Whether it computes, and only results whose shapes are known when the call begins.
bool has_fixed_shapes(const ir::Step& step);

/// Its counter can be renamed, since no buffer's shape holds it, and it can't end early.
bool is_plain_loop(const ir::Step& step);

/// Moves `count` steps, and those that depend on them, down to the next accepted one that doesn't. Returns
/// their new place, where that one follows them.
std::optional<std::size_t> bring_together(std::vector<ir::Step>& steps, std::size_t first, std::size_t count,
                                          const std::function<bool(const ir::Step&)>& accepts);

/// Where channels are innermost and come in small groups, as in GroupNorm, gives the loops all channels as
/// one axis.
void join_channel_groups(ir::Program& program);

/// A product that may have few rows a matrix reads a right side that it would transpose where it lies.
void read_right_sides_in_place(ir::Program& program, const Scheduling& scheduling);

/// Multiplies the rows of a tensor before they are gathered, where more are gathered than there are.
void multiply_before_gathers(ir::Program& program, const Scheduling& scheduling);

/// Makes one loop of small ones that have as many trips and don't depend on each other.
void merge_loops(ir::Program& program, const Scheduling& scheduling);

/// Moves the Map of each right side up to its sources. Else it would stand between the product and the chain
/// that makes its left side, as attention's values do after the softmax.
void hoist_right_sides(ir::Program& program);

}  // namespace onnx2cpp::codegen::cpu
