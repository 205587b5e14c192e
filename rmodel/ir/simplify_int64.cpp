// Index arithmetic: polynomials, their quotients and remainders, and comparisons between them.
#include <algorithm>
#include <map>
#include <numeric>
#include <optional>

#include "rmodel/ir/polynomial.hpp"
#include "rmodel/ir/simplify.hpp"

namespace onnx2cpp::ir {
namespace {

struct Division {
  Polynomial quotient;
  Polynomial rest;
};

Polynomial only(Term term) { return Polynomial(std::vector{std::move(term)}); }

// value = divisor * quotient + rest, with as much as possible in the quotient.
Division split(const Polynomial& value, const Polynomial& divisor) {
  // A divisor of several terms can divide only all the terms of one index together.
  std::map<std::vector<std::uint32_t>, std::vector<Term>> groups;
  for (const Term& term : value.terms()) {
    std::vector<std::uint32_t> key;
    for (const Expr atom : term.atoms) {
      if (divisor.terms().size() == 1 || !atom.is_size()) key.push_back(atom->id);
    }
    groups[key].push_back(term);
  }
  Division result;
  for (auto& [key, terms] : groups) {
    const Polynomial group(std::move(terms));
    if (const auto quotient = group.divided_by(divisor)) {
      result.quotient = result.quotient + *quotient;
    } else {
      result.rest = result.rest + group;
    }
  }
  if (divisor.terms().size() == 1 && divisor.constant_term() > 0) {
    const auto whole =
        static_cast<std::int64_t>(floor_quotient(result.rest.constant_term(), divisor.constant_term()));
    result = {result.quotient + whole, result.rest - divisor * whole};
  }
  return result;
}

bool is_below(const Polynomial& value, const Polynomial& limit) {
  return is_never_negative(value) && is_never_negative(limit - value - 1);
}

// value = unit * coarse + fine with fine in [0, unit), and divisor = unit * units.
struct Scaled {
  Expr unit;
  Expr coarse;
  Expr fine;
  Expr units;
};

std::optional<Scaled> find_common_unit(const Polynomial& value, const Polynomial& divisor) {
  if (divisor.terms().size() != 1) return std::nullopt;
  const Term& whole = divisor.terms()[0];
  for (const Term& term : value.terms()) {
    Term common{std::gcd(term.coefficient % whole.coefficient, whole.coefficient), {}};
    std::set_intersection(term.atoms.begin(), term.atoms.end(), whole.atoms.begin(), whole.atoms.end(),
                          std::back_inserter(common.atoms), [](Expr a, Expr b) { return a->id < b->id; });
    if (term.atoms.empty() || (common.coefficient == 1 && common.atoms.empty())) continue;
    const Polynomial unit = only(common);
    const Division parts = split(value, unit);
    if (unit.interval().low >= 0 && (parts.rest.is_zero() || is_below(parts.rest, unit))) {
      return Scaled{unit.to_expr(), parts.quotient.to_expr(), parts.rest.to_expr(),
                    divisor.divided_by(unit).value().to_expr()};
    }
  }
  return std::nullopt;
}

// The one atom of a polynomial that is that atom plus a constant.
Expr lone_atom(const Polynomial& value, Op op) {
  const Expr atom = (value - value.constant_term()).to_expr();
  const bool is_safe = atom.op() == op && is_tame(atom.operand(0)) && atom.operand(1)->low >= 0;
  return is_safe ? atom : Expr();
}

Expr quotient_of_rest(const Polynomial& rest, Expr divisor) {
  const Polynomial by = Polynomial::of(divisor);
  if (rest.is_zero() || is_below(rest, by)) return 0;
  if (const auto scaled = find_common_unit(rest, by)) return floor_div(scaled->coarse, scaled->units);
  if (const Expr inner = lone_atom(rest, Op::floor_div);
      inner.defined() && is_tame(inner.operand(1) * divisor)) {
    const bool fits_in_word =
        !divisor.is_constant() || Wide{inner.operand(1)->high} * divisor->high < INT64_MAX;
    if (fits_in_word && (rest.constant_term() == 0 || inner.operand(1)->low > 0)) {
      return floor_div(inner.operand(0) + inner.operand(1) * rest.constant_term(),
                       inner.operand(1) * divisor);
    }
  }
  if (const Expr inner = lone_atom(rest, Op::floor_mod); inner.defined() && rest.constant_term() == 0) {
    if (const auto period = Polynomial::of(inner.operand(1)).divided_by(by)) {
      return floor_mod(floor_div(inner.operand(0), divisor), period->to_expr());
    }
  }
  return unsimplified(Op::floor_div, DType::int64, {rest.to_expr(), divisor});
}

Expr remainder_of_rest(const Polynomial& rest, Expr divisor) {
  const Polynomial by = Polynomial::of(divisor);
  if (rest.is_zero() || is_below(rest, by)) return rest.to_expr();
  if (const auto scaled = find_common_unit(rest, by)) {
    return scaled->unit * floor_mod(scaled->coarse, scaled->units) + scaled->fine;
  }
  if (const Expr inner = lone_atom(rest, Op::floor_mod); inner.defined()) {
    if (Polynomial::of(inner.operand(1)).divided_by(by)) {
      return floor_mod(inner.operand(0) + rest.constant_term(), divisor);
    }
  }
  return unsimplified(Op::floor_mod, DType::int64, {rest.to_expr(), divisor});
}

// A size that is divided by is taken to be positive where it isn't negative: a division by zero has no result
// that a model may rely on.
Expr simplify_division(Op op, Expr value, Expr divisor) {
  if (!divisor.is_size() || divisor->high <= 0) return {};
  const Division parts = split(Polynomial::of(value), Polynomial::of(divisor));
  if (divisor->low < 0) {
    if (!parts.rest.is_zero() && !is_below(parts.rest, Polynomial::of(divisor))) return {};
    return op == Op::floor_div ? parts.quotient.to_expr() : parts.rest.to_expr();
  }
  if (op == Op::floor_mod) return remainder_of_rest(parts.rest, divisor);
  return parts.quotient.to_expr() + quotient_of_rest(parts.rest, divisor);
}

// The sides of `0 op difference`, each with positive coefficients.
std::vector<Expr> sides_of(const Polynomial& difference) {
  std::vector<Term> positive;
  std::copy_if(difference.terms().begin(), difference.terms().end(), std::back_inserter(positive),
               [](const Term& term) { return term.coefficient > 0; });
  const Polynomial right(std::move(positive));
  return {(right - difference).to_expr(), right.to_expr()};
}

// The value divided by the factor common to its varying terms, with the constant rounded down; and what is
// left.
Division in_lowest_terms(const Polynomial& value) {
  std::int64_t factor = 0;
  for (const Term& term : value.terms()) {
    if (!term.atoms.empty()) factor = std::gcd(factor, term.coefficient == INT64_MIN ? 1 : term.coefficient);
  }
  return factor > 1 ? split(value, factor) : Division{value, 0};
}

Expr never_negative(const Polynomial& scaled) {
  const Polynomial value = in_lowest_terms(scaled).quotient;
  if (is_never_negative(value)) return true;
  if (is_never_negative(-1 - value)) return false;
  return unsimplified(Op::less_equal, DType::boolean, sides_of(value));
}

Expr is_zero(const Polynomial& scaled) {
  const auto [value, rest] = in_lowest_terms(scaled);
  if (!rest.is_zero()) return false;
  if (value.is_zero()) return true;
  if (is_never_negative(value - 1) || is_never_negative(-1 - value)) return false;
  return unsimplified(Op::equal, DType::boolean,
                      sides_of(value.terms()[0].coefficient < 0 ? value : 0 - value));
}

Expr simplify_tame(Op op, Expr left, Expr right) {
  const auto difference = [&] { return Polynomial::of(right) - Polynomial::of(left); };
  switch (op) {
    case Op::floor_div:
    case Op::floor_mod: return simplify_division(op, left, right);
    case Op::div:
    case Op::rem:
      if (right->low >= 0 && is_never_negative(Polynomial::of(left))) {
        return op == Op::div ? floor_div(left, right) : floor_mod(left, right);
      }
      return {};
    case Op::min:
    case Op::max:
      if (is_never_negative(difference())) return op == Op::min ? left : right;
      if (is_never_negative(0 - difference())) return op == Op::min ? right : left;
      return {};
    case Op::less: return never_negative(difference() - 1);
    case Op::less_equal: return never_negative(difference());
    case Op::equal: return is_zero(difference());
    default: return {};
  }
}

}  // namespace

Expr simplify_int64(Op op, const std::vector<Expr>& operands) {
  const Expr left = operands.front();
  const Expr right = operands.back();
  switch (op) {
    case Op::add: return (Polynomial::of(left) + Polynomial::of(right)).to_expr();
    case Op::sub: return (Polynomial::of(left) - Polynomial::of(right)).to_expr();
    case Op::neg: return (0 - Polynomial::of(left)).to_expr();
    case Op::mul: return multiply(left, right);
    default:
      return operands.size() == 2 && is_tame(left) && is_tame(right) ? simplify_tame(op, left, right)
                                                                     : Expr();
  }
}

}  // namespace onnx2cpp::ir
