#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "rmodel/ir/bounds.hpp"
#include "rmodel/ir/expr.hpp"

namespace onnx2cpp::ir {

struct Term {
  std::int64_t coefficient;
  std::vector<Expr> atoms;  ///< Sorted; an atom is any int64 node but a sum, product or constant.
};

/// The canonical form of int64 sums and products. Coefficients wrap as int64 does.
class Polynomial {
 public:
  Polynomial() = default;
  Polynomial(std::int64_t value);  // NOLINT(google-explicit-constructor): literals mix with polynomials
  explicit Polynomial(std::vector<Term> terms);
  static Polynomial of(Expr value);

  /// Terms that vary least come first, so that loops share their partial sums; the constant is last.
  const std::vector<Term>& terms() const { return terms_; }
  bool is_zero() const { return terms_.empty(); }
  std::int64_t constant_term() const;
  Interval interval() const;
  Expr to_expr() const;

  friend Polynomial operator+(const Polynomial& left, const Polynomial& right);
  friend Polynomial operator-(const Polynomial& left, const Polynomial& right);
  friend Polynomial operator*(const Polynomial& left, const Polynomial& right);

  /// The quotient, if there is no remainder.
  std::optional<Polynomial> divided_by(const Polynomial& divisor) const;

  struct Linear;
  /// This as slope * atom + rest. Empty if the atom is squared somewhere.
  std::optional<Linear> linear_in(Expr atom) const;

 private:
  std::vector<Term> terms_;
};

struct Polynomial::Linear {
  Polynomial slope;
  Polynomial rest;
};

/// The canonical product, or an atom that stands for it where that would be too large.
Expr multiply(Expr left, Expr right);

/// Whether a polynomial of tame atoms is provably never negative.
bool is_never_negative(const Polynomial& value);

}  // namespace onnx2cpp::ir
