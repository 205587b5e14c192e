#pragma once

#include <cstdint>
#include <vector>

#include "rmodel/ir/program.hpp"

namespace onnx2cpp::codegen::cpu {

/// How a kernel walks a product's depth: through the outer axes, and within those along a run of adjacent
/// terms, several at a time. The last step moves back to end with the run.
struct DepthSteps {
  std::vector<ir::View::Axis> outer;
  std::int64_t run = 1;
  std::int64_t terms = 1;

  std::int64_t steps_in_run() const { return (run + terms - 1) / terms; }
  /// A Map of each step's offset from the start of its row.
  ir::Map offsets() const;
};

/// With few rows, floats go one at a time.
DepthSteps depth_steps(const ir::MatMul& product, bool has_few_rows);

}  // namespace onnx2cpp::codegen::cpu
