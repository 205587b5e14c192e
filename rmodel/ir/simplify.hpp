#pragma once

#include <vector>

#include "rmodel/ir/expr.hpp"

// The rules behind `apply` and `cast`. None changes a value, but for float powers turned into products.
namespace onnx2cpp::ir {

/// The node as it is.
Expr unsimplified(Op op, DType type, std::vector<Expr> operands);

/// Each gives a simpler or canonical form, or an undefined Expr where no rule applies.
Expr simplify_int64(Op op, const std::vector<Expr>& operands);
Expr simplify_scalar(Op op, const std::vector<Expr>& operands);
Expr simplify_cast(DType type, Expr value);

/// The parts of a conjunction, or the condition itself.
std::vector<Expr> conjuncts_of(Expr condition);

}  // namespace onnx2cpp::ir
