#pragma once

#include <cstdint>
#include <unordered_map>

#include "codegen/passes/limits.hpp"
#include "rmodel/ir/program.hpp"

// The passes, in the order in which compile.cpp runs them.
namespace onnx2cpp::codegen {

/// Drops the steps that no output needs.
void remove_dead_steps(ir::Program& program);

/// Turns sums of products into MatMuls. Each operand gets a Map that lays it out, which for a convolution is
/// im2col, or on the CPU a padded image. Constant scales, biases and clamps that follow are absorbed,
/// BatchNorm and ReLU among them.
void find_matmuls(ir::Program& program, const Target& target);

/// Whether some MatMul has a form that only the CPU takes.
bool has_cpu_forms(const ir::Program& program);

/// Writes short reductions out as Maps, so that they fuse: depthwise convolutions, pools, sums of a few.
void unroll_windows(ir::Program& program);

/// Replaces loads by the expressions behind them wherever that repeats no real work.
void inline_maps(ir::Program& program);

/// Stores each intermediate in the axis order in which its operands come, which is channels-last after a
/// convolution. From here on every load has one offset.
void choose_layouts(ir::Program& program);

/// Drops Maps that only copy, or that repeat an earlier one.
void remove_copies(ir::Program& program);

/// By checksum.
using FoldedWeights = std::unordered_multimap<std::uint64_t, const ir::Buffer*>;

/// Folds the MatMuls' weights, and reorders other constants so that the inner loop reads them in sequence.
void arrange_constants(ir::Program& program, FoldedWeights& known);

/// Makes one loop of small ones that have as many trips and don't depend on each other.
void merge_loops(ir::Program& program);

/// Moves the Map of each right side up to its sources. Else it would stand between the product and the chain
/// that makes its left side, as attention's values do after the softmax.
void hoist_right_sides(ir::Program& program);

/// Gives a MatMul room to pack a large right side that is computed in the call.
void reserve_panels(ir::Program& program);

/// Puts every computing step in a Kernel, with the steps that treat the same rows.
void fuse_rows(ir::Program& program, const Target& target);

}  // namespace onnx2cpp::codegen
