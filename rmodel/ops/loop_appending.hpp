#pragma once

#include "rmodel/ops/loop.hpp"

namespace onnx2cpp::ops {

/// Whether the loop carries sequences, and all start empty.
bool starts_empty_sequences(const LoopSpecification& loop);

/// Builds a Loop step for such a loop, if it only appends one tensor to each sequence per iteration.
/// Those become scan outputs, so the number of iterations may be free. Refuses any other use of them.
LoopState roll_appending_loop(const Node& node, const LoopSpecification& loop);

}  // namespace onnx2cpp::ops
