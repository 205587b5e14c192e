#pragma once

#include <cstdint>

#include "rmodel/ir/program.hpp"

namespace onnx2cpp::codegen::cuda {

/// Updates that meet must be joined in order, and without atomics, whose order would change the bits.
///
/// Along the parallel axes no two updates can meet, so each position there has threads of its own. Each of
/// those `owners` walks the other axes in order, and applies the updates whose key, modulo `owners`, is its
/// own.
struct ScatterPlan {
  ir::Shape parallel;  ///< The Scatter's shape, with 1 for the axes that are walked.
  ir::Shape walked;    ///< And with 1 for the parallel ones.
  ir::Expr key;        ///< Equal for updates that meet.
  std::int64_t owners = 1;

  ir::Expr threads() const;
};

ScatterPlan plan_scatter(const ir::Scatter& scatter);

}  // namespace onnx2cpp::codegen::cuda
