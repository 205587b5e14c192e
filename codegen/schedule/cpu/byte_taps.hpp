#pragma once

#include <optional>
#include <vector>

#include "codegen/schedule/nest.hpp"

// Finds the terms of a sum of bytes by weights, after the passes have written its window out.
namespace onnx2cpp::codegen::cpu {

/// (image[offset] - zero_point) * weight where all the conditions hold, and else zero.
struct ByteTap {
  const ir::Buffer* image;
  ir::Expr offset;
  ir::Expr zero_point;  ///< A uint8 without an index.
  ir::Expr weight;      ///< A load of a constant.
  std::vector<ir::Expr> conditions;
};

/// Empty unless the value is a sum of such terms alone.
std::vector<ByteTap> taps_of(ir::Expr value);

/// Of a Map, the largest part that is such a sum. Of a Reduce, all its terms added. Undefined if there is
/// none.
ir::Expr sum_of_taps(const Nest& nest);

}  // namespace onnx2cpp::codegen::cpu
