#pragma once

#include <cmath>
#include <optional>

#include "rmodel/ir/expr.hpp"

namespace onnx2cpp::codegen::cpu {

/// clamp(round(source), low, high) + offset
struct Rounding {
  ir::Expr source;
  double low = -INFINITY;
  double high = INFINITY;
  double offset = 0;
};

/// Empty unless the value is that, with whole numbers.
std::optional<Rounding> rounding_of(ir::Expr value);

}  // namespace onnx2cpp::codegen::cpu
