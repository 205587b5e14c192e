#pragma once

#include <cfloat>
#include <cmath>
#include <cstddef>
#include <optional>
#include <vector>

#include "codegen/schedule/nest.hpp"

// What the CPU has vector code for.
namespace onnx2cpp::codegen::cpu {

/// Whether a lane can hold the type: a float holds the number exactly, or it is a boolean.
bool is_lane_type(DType type);

/// Whether a node that varies along the lanes is computed from vectors of its operands, or is a vector load.
/// Any other is computed lane by lane, with all that is under it.
bool has_vector_form(ir::Expr node, ir::Expr lane_index);

/// Of a comparison of indices whose sides part by a constant from lane to lane: right less left.
std::optional<std::int64_t> slope_of_comparison(ir::Expr node, ir::Expr lane_index);

/// Whether the vector form of a node takes scalars at the first lane, and no vectors.
bool is_vector_source(ir::Expr node, ir::Expr lane_index);

/// What is known of a number in the lanes. With finite ends it is no NaN.
struct Span {
  double low = -INFINITY;
  double high = INFINITY;
  bool is_whole = false;

  bool is_finite() const { return low >= -FLT_MAX / 2 && high <= FLT_MAX / 2; }
};
Span span_of(ir::Expr value);

/// Whether runtime/cpu/simd_math.hpp has the function.
bool has_vector_math(ir::Op op);

/// Whether the node or one of its operands is an int32, which has lanes of its own.
bool has_words(ir::Expr node);

}  // namespace onnx2cpp::codegen::cpu
