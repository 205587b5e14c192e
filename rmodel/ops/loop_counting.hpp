#pragma once

#include "rmodel/ops/loop.hpp"

namespace onnx2cpp::ops {

/// Finds the for loop in a while loop. A carried integer that rises by a fixed step becomes a size, and a
/// condition on such sizes becomes a trip count. Says whether a condition is left that stops the loop early.
LoopSpecification as_counted_loop(Builder& builder, LoopSpecification loop);

}  // namespace onnx2cpp::ops
