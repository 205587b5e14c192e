#pragma once

#include <vector>

#include "rmodel/ir/builder.hpp"

namespace onnx2cpp::ir {

/// Some steps, and the tensors that they end in.
struct Computation {
  Block block;
  std::vector<Tensor> results;
};

/// Whether both make the same checks and give the same elements in the same order, whatever axes of extent 1
/// they have on the way. False where that can't be seen from Maps and Reduces alone.
bool compute_alike(const Builder& builder, const Computation& first, const Computation& second);

}  // namespace onnx2cpp::ir
