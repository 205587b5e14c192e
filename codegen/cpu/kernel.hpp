#pragma once

#include <string>
#include <vector>

#include "codegen/cpu/kernel_writer.hpp"
#include "codegen/passes/limits.hpp"

namespace onnx2cpp::codegen::cpu {

/// A function `name(frame, dims..., buffers..., status)`; the status only if it checks indices.
struct KernelFunction {
  std::string name;
  std::vector<ir::Expr> dims;
  std::vector<const ir::Buffer*> buffers;
  bool checks_indices = false;
  bool may_call_blas = false;
  ir::Expr scratch_bytes;
};

KernelFunction write_kernel(const ir::Step& step, const Unit& unit, const Target& target, CodeWriter& out);

}  // namespace onnx2cpp::codegen::cpu
