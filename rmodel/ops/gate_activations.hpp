#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "rmodel/ops/node.hpp"

namespace onnx2cpp::ops {

using GateActivation = std::function<Expr(Expr)>;

/// The activations of a recurrent operator, for one direction after the other, from its attributes.
/// `defaults` names those of one direction.
std::vector<GateActivation> gate_activations(const Node& node, const std::vector<std::string>& defaults,
                                             std::size_t directions);

}  // namespace onnx2cpp::ops
