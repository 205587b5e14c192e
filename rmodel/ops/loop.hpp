#pragma once

#include <functional>
#include <string>

#include "rmodel/ops/node.hpp"

namespace onnx2cpp::ops {

/// What goes into a loop, and what comes out of each iteration.
struct LoopState {
  Values carried;
  Tensors scanned;     ///< The loop stacks those of all iterations along a new first axis.
  Expr resume = true;  ///< Whether another iteration may follow. It may read tensors.
};

struct LoopSpecification {
  Expr trips;  ///< The most iterations. It may read tensors.
  LoopState start;
  std::size_t scan_count = 0;
  bool stops_early = false;  ///< Otherwise `resume` is ignored.
  std::function<LoopState(Expr iteration, const Values& carried)> body;
  Tensors controls;  ///< The inputs that decide the number of iterations, for messages.
};

/// Refuses a loop that could only be unrolled, because of `what`.
[[noreturn]] void refuse_varying(const Node& node, const LoopSpecification& loop, const std::string& what);

/// Whether a size holds the counter, or a dimension that was measured after the counter was made.
bool varies_with(Expr size, Expr counter);
/// Whether each carried extent is the same after an iteration, or may be another name for it, which the call
/// then checks.
bool may_be_tied(const Shape& before, const Shape& after, Expr iteration);

/// Builds a Loop step, or nothing if it throws. Refuses iterations that differ in shape, or carry sequences.
LoopState roll_loop(const Node& node, const LoopSpecification& loop);
/// The same, but lets carried tensors grow, or unrolls the loop, where that refuses.
LoopState lower_loop(const Node& node, const LoopSpecification& loop);

}  // namespace onnx2cpp::ops
