#pragma once

#include <cstdint>
#include <optional>

#include "rmodel/ir/expr.hpp"

// A quantized sum of two tensors, in fixed point.
namespace onnx2cpp::codegen::cpu {

/// clamp((left * left_factor + right * right_factor + start) >> bits, low, high), within an int32.
struct ByteSum {
  ir::Expr left;  ///< Both are loads of unsigned bytes.
  ir::Expr right;
  std::int64_t left_factor = 0;
  std::int64_t right_factor = 0;
  std::int64_t start = 0;
  int bits = 0;
  int low = 0;
  int high = 0;
};

/// Empty unless such a formula gives the value for every one of the 65,536 pairs of bytes.
std::optional<ByteSum> byte_sum_of(ir::Expr value);

}  // namespace onnx2cpp::codegen::cpu
