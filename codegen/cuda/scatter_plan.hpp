#pragma once

#include <cstdint>

#include "rmodel/ir/program.hpp"

namespace onnx2cpp::codegen::cuda {

/// Updates that meet must be joined in order, and without atomics, whose order would change the bits.
///
/// Along the parallel axes no two updates can meet, so each position there has a thread of its own, which
/// walks the other axes in order. For a long walk it has `owners` warps instead. Each applies the updates
/// whose key, modulo `owners`, is its own.
struct ScatterPlan {
  ir::Shape parallel;  ///< The Scatter's shape, with 1 for the axes that are walked.
  ir::Shape walked;    ///< And with 1 for the parallel ones.
  ir::Expr key;        ///< Equal for updates that meet.
  std::int64_t owners = 1;
  int lanes = 1;  ///< Of an owner.

  ir::Expr items() const;
};

ScatterPlan plan_scatter(const ir::Scatter& scatter);

}  // namespace onnx2cpp::codegen::cuda
