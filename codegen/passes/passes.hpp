#pragma once

#include <cstdint>
#include <unordered_map>

#include "codegen/decisions/decisions.hpp"
#include "codegen/options.hpp"
#include "rmodel/ir/program.hpp"

// The passes, in the order in which generate/compile.cpp runs them. None knows a device.
namespace onnx2cpp::codegen {

/// Drops the steps that no output needs.
void remove_dead_steps(ir::Program& program);

/// Turns sums of products into MatMuls. Each operand gets a Map that lays it out; for a convolution that is
/// its image, and for a quantized product its bytes. Constant scales, biases and clamps that follow are
/// absorbed, BatchNorm and ReLU among them.
void find_matmuls(ir::Program& program, Gemm gemm);

/// Writes short reductions out as Maps, so that they fuse: depthwise convolutions, pools, sums of a few.
void unroll_windows(ir::Program& program);

/// Replaces loads by the expressions behind them wherever that repeats no real work.
void inline_maps(ir::Program& program, const Chooser& chooser);

/// Whether computing a value that many times over costs less than storing it.
bool is_worth_repeating(ir::Expr value, double repeats);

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
