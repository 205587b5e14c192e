#pragma once

#include <cstdint>

#include "rmodel/ir/expr.hpp"

// Constant bounds of every node.
//
// Arithmetic on data may wrap, and then has the bounds of its type. So may products of indices, and those
// with huge constants. Other arithmetic on sizes and indices doesn't, because each call checks its sizes, so
// its bounds saturate. Of a float, only "never below +0" is kept, as a lower bound of 0. A uint64 has the
// bounds of an int64, which say nothing.
namespace onnx2cpp::ir {

__extension__ using Wide = __int128;

struct Interval {
  Wide low;
  Wide high;
};

Interval interval_of(Expr value);
Interval interval_of(DType type);
/// Both saturate at the ends of int64.
Interval operator+(Interval left, Interval right);
Interval operator*(Interval left, Interval right);

/// Whether an integer type holds every value of an integer expression.
bool fits(Expr value, DType type);
/// An int64 that stays far from wrapping, so that it may be reasoned about as a mathematical integer.
bool is_tame(Expr value);

Wide floor_quotient(Wide value, Wide divisor);

void set_bounds(ExprNode& node);

}  // namespace onnx2cpp::ir
