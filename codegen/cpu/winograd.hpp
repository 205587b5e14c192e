#pragma once

#include "codegen/cpu/kernel_writer.hpp"
#include "codegen/passes/pairing.hpp"

namespace onnx2cpp::codegen::cpu {

/// Writes a convolution as a call of runtime/cpu/winograd.hpp, and gives the bytes of scratch memory that it
/// needs.
ir::Expr write_winograd(KernelWriter& writer, const ir::MatMul& product, const Pairing& pairing);

}  // namespace onnx2cpp::codegen::cpu
