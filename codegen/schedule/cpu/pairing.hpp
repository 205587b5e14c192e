#pragma once

#include "codegen/schedule/cpu_plan.hpp"
#include "codegen/schedule/scheduling.hpp"

namespace onnx2cpp::codegen::cpu {

/// Empty unless the product is a convolution that is to take Winograd's method.
std::optional<Pairing> pairing_of(const ir::MatMul& product, const Scheduling& scheduling);

/// The columns that have a filter with a zero tap. The data under it cancels only up to rounding, so a causal
/// filter would see a trace of the future.
std::vector<bool> masking_columns(const ir::MatMul& product, const Pairing& pairing);

}  // namespace onnx2cpp::codegen::cpu
