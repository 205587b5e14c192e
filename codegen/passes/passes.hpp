#pragma once

#include <cstdint>
#include <unordered_map>

#include "codegen/decisions/decisions.hpp"
#include "codegen/options.hpp"
#include "rmodel/ir/program.hpp"

// The passes, in the order in which compile.cpp runs them.
namespace onnx2cpp::codegen {

/// Drops the steps that no output needs.
void remove_dead_steps(ir::Program& program);

/// Turns sums of products into MatMuls. Each operand gets a Map that lays it out, which for a convolution is
/// im2col, or on the CPU a padded image. Constant scales, biases and clamps that follow are absorbed,
/// BatchNorm and ReLU among them.
void find_matmuls(ir::Program& program, Gemm gemm, bool is_for_cpu);

/// Whether some MatMul has a form that only the CPU takes.
bool has_cpu_forms(const ir::Program& program);

/// Writes short reductions out as Maps, so that they fuse: depthwise convolutions, pools, sums of a few.
void unroll_windows(ir::Program& program);

/// Replaces loads by the expressions behind them wherever that repeats no real work.
void inline_maps(ir::Program& program, const Chooser& chooser);

/// Stores each intermediate in the axis order in which its operands come, which is channels-last after a
/// convolution. From here on every load has one offset.
void choose_layouts(ir::Program& program, const Chooser& chooser);

/// Drops Maps that only copy, or that repeat an earlier one.
void remove_copies(ir::Program& program);

/// By checksum.
using FoldedWeights = std::unordered_multimap<std::uint64_t, const ir::Buffer*>;

/// Folds the MatMuls' weights, and reorders other constants so that the inner loop reads them in sequence.
void arrange_constants(ir::Program& program, FoldedWeights& known);

}  // namespace onnx2cpp::codegen
