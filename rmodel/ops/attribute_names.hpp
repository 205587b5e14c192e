#pragma once

#include <string>

#include "rmodel/graph/rmodel.hpp"

namespace onnx2cpp::ops {

/// A message about an attribute that the node's operator doesn't have, and that its definition would pass
/// over in silence. Empty if there is none, or if the operator isn't ONNX's.
std::string unknown_attribute(const ROperator& source);

}  // namespace onnx2cpp::ops
