#pragma once

#include <vector>

#include "rmodel/ir/program.hpp"

namespace onnx2cpp::ir {

/// The lineage of what steps compute from constants alone.
Lineage lineage_of(const std::vector<Step>& steps);

bool reads_trained(Expr value);

/// The value with the elements in place of its loads of trained data at constant indices. They then decide
/// the code, and no weights file can change them.
Expr revealed(Expr value);

}  // namespace onnx2cpp::ir
