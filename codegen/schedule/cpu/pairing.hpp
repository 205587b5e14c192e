#pragma once

#include "codegen/schedule/cpu_plan.hpp"
#include "codegen/schedule/scheduling.hpp"

namespace onnx2cpp::codegen::cpu {

/// Empty unless the product is a convolution that is to take Winograd's method.
std::optional<Pairing> pairing_of(const ir::MatMul& product, const Scheduling& scheduling);

}  // namespace onnx2cpp::codegen::cpu
