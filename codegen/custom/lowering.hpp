#pragma once

#include "codegen/custom/declaration.hpp"
#include "codegen/options.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::custom {

/// Definitions that lower each node to one ir::Call. They refuse a node that one of the back ends can't run.
ops::OperatorTable definitions_of(const Declarations& declarations, Backend backend);

}  // namespace onnx2cpp::custom
