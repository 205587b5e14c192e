#pragma once

#include "codegen/cuda/device_function.hpp"

namespace onnx2cpp::codegen::cuda {

/// If an entry point is one kernel over rows, writes `struct rows`: that kernel in the form that serves host
/// calls, which cuda::row_kernel takes. Returns the number of rows, or else an undefined Expr.
ir::Expr write_row_entry(Entry& entry, CodeWriter& out);

}  // namespace onnx2cpp::codegen::cuda
