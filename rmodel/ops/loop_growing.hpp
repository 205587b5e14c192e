#pragma once

#include <optional>

#include "rmodel/ops/loop.hpp"

namespace onnx2cpp::ops {

/// Builds a Loop step whose carried tensors change their extents, such as the tokens that a decoder has made
/// so far. Each is kept flat, in room for its largest size. Empty if none changes, or if one isn't a tensor.
std::optional<LoopState> roll_growing_loop(const Node& node, const LoopSpecification& loop);

}  // namespace onnx2cpp::ops
