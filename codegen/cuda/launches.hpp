#pragma once

#include <optional>
#include <vector>

#include "codegen/compile.hpp"
#include "codegen/cuda/kernel_plan.hpp"

// Which steps share a launch.
namespace onnx2cpp::codegen::cuda {

using Steps = std::vector<const ir::Step*>;

/// Steps that the same blocks run in order.
struct Strand {
  Steps steps;
  /// Of a Kernel or a Loop that has the blocks to itself. Without one, the strand is a region: steps of any
  /// kind, with barriers between them.
  std::optional<KernelPlan> plan;
};

/// Consecutive steps of a block, as strands that don't depend on each other and run side by side.
struct Launch {
  std::vector<Strand> strands;
  int threads = 0;
  /// No kernel, but one step that the host runs: an If or Loop whose blocks have launches of their own, or a
  /// Check on sizes that it knows.
  bool is_for_host = false;
};

std::vector<Launch> launches_of(const ir::Block& block, const Options& options);

/// Moves steps forward into launches that they can share, and returns the steps that then run at once.
std::vector<Overlap> gather_launches(ir::Program& program, const Options& options);

/// The blocks that a region can use, as an entry size.
ir::Expr region_blocks(const Steps& steps);

/// Whether the host can evaluate it without waiting for the GPU.
bool is_known_to_host(ir::Expr value);

}  // namespace onnx2cpp::codegen::cuda
