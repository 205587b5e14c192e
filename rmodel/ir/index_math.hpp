#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "rmodel/ir/expr.hpp"

// Shapes, row-major offsets, and what can be proved about them.
namespace onnx2cpp::ir {

Expr product(const Shape& shape);
/// The extents, if all are constants.
std::optional<std::vector<std::int64_t>> static_shape(const Shape& shape);
Shape to_shape(const std::vector<std::int64_t>& extents);

/// The same offset without the quotients and remainders that only undo each other.
Expr recombine(Expr offset);
/// The row-major offset of an index, recombined.
Expr linearize(const Index& index, const Shape& shape);
/// The index at a row-major offset.
Index delinearize(Expr offset, const Shape& shape);
/// Where the element at `index` of shape `from` stands in shape `to`, of as many elements.
/// Axes that both shapes share are carried over without division.
Index reshape_index(const Index& index, const Shape& from, const Shape& to);

/// `value / divisor`, if it divides as a polynomial.
std::optional<Expr> exact_quotient(Expr value, Expr divisor);

/// The s for which value = s * variable + rest, if neither s nor the rest holds the variable (an index).
std::optional<Expr> stride_of(Expr value, Expr variable);

/// An entry size that no value of an int64 expression exceeds. Empty if it has no bound but its type's.
std::optional<Expr> upper_bound(Expr value);

}  // namespace onnx2cpp::ir
