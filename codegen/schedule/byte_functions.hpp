#pragma once

#include <cstdint>
#include <vector>

#include "rmodel/ir/expr.hpp"

// A function of one unsigned byte has 256 values, which show what it does. No rule here changes a bit.
namespace onnx2cpp::codegen::cpu {

constexpr std::int64_t byte_values = 256;

/// The operands of a tree of maxima.
std::vector<ir::Expr> compared_in(ir::Expr value);

/// Takes a maximum of one rising function of several bytes as that function of their maximum. Writes what
/// only shifts a byte, such as a quantization that undoes a dequantization, as that shift.
ir::Expr simplify_byte_functions(ir::Expr value);

}  // namespace onnx2cpp::codegen::cpu
