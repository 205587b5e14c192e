#pragma once

#include "rmodel/graph/rmodel.hpp"
#include "rmodel/ops/schedule.hpp"

namespace onnx2cpp::ops {

/// Checks the operators that the outputs need, in subgraphs too: their opsets, their numbers of inputs, and
/// that the table has them. One Error lists all that it lacks.
void check_support(const Graph& graph, const Schedule& schedule);

}  // namespace onnx2cpp::ops
