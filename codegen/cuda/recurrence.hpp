#pragma once

#include <optional>

#include "rmodel/ir/program.hpp"

namespace onnx2cpp::codegen::cuda {

/// A loop's body as the stages of one kernel, if no iteration of a row reads or writes what any other row
/// does. Unlike the stages that fusion joins, some may be Scatters. Their updates never meet, and nothing in
/// the loop reads them.
std::optional<ir::Kernel> body_by_rows(const ir::Loop& loop);

}  // namespace onnx2cpp::codegen::cuda
