#pragma once

#include "rmodel/graph/rmodel.hpp"
#include "rmodel/ops/node_order.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {

/// Checks the operators that the outputs need, in subgraphs too: their opsets, and that the table has them.
/// One Error lists all that it lacks.
void check_support(const Graph& graph, const NodeOrder& node_order, const OperatorTable* custom);

/// Checks a node's number of inputs and the names of its attributes. Throws Refusal with the cause alone.
void check_signature(const ROperator& source, const Signature& signature);

/// A built-in operator, or one of `custom`, which may be null. Null for an unsupported operator.
const OperatorTable::Entry* find_operator(const ROperator& source, const OperatorTable* custom);

}  // namespace onnx2cpp::ops
