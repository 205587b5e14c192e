#include "rmodel/ir/polynomial.hpp"

#include <algorithm>
#include <iterator>

#include "rmodel/ir/context.hpp"

namespace onnx2cpp::ir {
namespace {

constexpr std::size_t most_terms = 64;
constexpr std::size_t highest_degree = 12;
constexpr Bits unexpanded = 1;  // The payload of a product that counts as an atom.

bool older(Expr left, Expr right) { return left->id < right->id; }

std::int64_t wrapping_add(std::int64_t left, std::int64_t right) {
  return static_cast<std::int64_t>(static_cast<Bits>(left) + static_cast<Bits>(right));
}

std::int64_t wrapping_multiply(std::int64_t left, std::int64_t right) {
  return static_cast<std::int64_t>(static_cast<Bits>(left) * static_cast<Bits>(right));
}

std::uint64_t index_mask_of(const Term& term) {
  std::uint64_t mask = 0;
  for (const Expr atom : term.atoms) mask |= atom->index_mask;
  return mask;
}

// Graded lexicographic order: the order of monomials that division needs.
bool outranks(const Term& left, const Term& right) {
  if (left.atoms.size() != right.atoms.size()) return left.atoms.size() > right.atoms.size();
  return std::lexicographical_compare(left.atoms.begin(), left.atoms.end(), right.atoms.begin(),
                                      right.atoms.end(), older);
}

bool stands_before(const Term& left, const Term& right) {
  if (left.atoms.empty() || right.atoms.empty()) return right.atoms.empty() && !left.atoms.empty();
  const std::uint64_t left_mask = index_mask_of(left);
  const std::uint64_t right_mask = index_mask_of(right);
  return left_mask != right_mask ? left_mask < right_mask : outranks(left, right);
}

Expr join(Op op, Expr left, Expr right, Bits payload = 0) {
  return Context::current().intern(
      {.op = op, .type = DType::int64, .operands = {left, right}, .payload = payload});
}

// Canonical sums and products nest on the left alone.
Term term_of(Expr value) {
  Term term{1, {}};
  const auto take = [&](Expr factor) {
    if (factor.is_constant()) {
      term.coefficient = static_cast<std::int64_t>(factor->payload);
    } else {
      term.atoms.push_back(factor);
    }
  };
  for (; value.op() == Op::mul && value->payload != unexpanded; value = value.operand(0))
    take(value.operand(1));
  take(value);
  std::reverse(term.atoms.begin(), term.atoms.end());
  return term;
}

Expr expr_of(const Term& term) {
  if (term.atoms.empty()) return term.coefficient;
  Expr result = term.atoms[0];
  for (std::size_t next = 1; next < term.atoms.size(); ++next)
    result = join(Op::mul, result, term.atoms[next]);
  return term.coefficient == 1 ? result : join(Op::mul, result, term.coefficient);
}

std::optional<Term> quotient_of(const Term& value, const Term& divisor) {
  if (Wide{value.coefficient} % divisor.coefficient != 0 ||
      !std::includes(value.atoms.begin(), value.atoms.end(), divisor.atoms.begin(), divisor.atoms.end(),
                     older)) {
    return std::nullopt;
  }
  Term result{static_cast<std::int64_t>(Wide{value.coefficient} / divisor.coefficient), {}};
  std::set_difference(value.atoms.begin(), value.atoms.end(), divisor.atoms.begin(), divisor.atoms.end(),
                      std::back_inserter(result.atoms), older);
  return result;
}

const Term& leading_term(const Polynomial& value) {
  return *std::min_element(value.terms().begin(), value.terms().end(), outranks);
}

std::size_t degree_of(const Polynomial& value) {
  return value.is_zero() ? 0 : leading_term(value).atoms.size();
}

}  // namespace

Polynomial::Polynomial(std::int64_t value) {
  if (value != 0) terms_.push_back({value, {}});
}

Polynomial::Polynomial(std::vector<Term> terms) {
  std::sort(terms.begin(), terms.end(), stands_before);
  for (Term& term : terms) {
    if (!terms_.empty() && terms_.back().atoms == term.atoms) {
      terms_.back().coefficient = wrapping_add(terms_.back().coefficient, term.coefficient);
    } else {
      terms_.push_back(std::move(term));
    }
  }
  std::erase_if(terms_, [](const Term& term) { return term.coefficient == 0; });
}

Polynomial Polynomial::of(Expr value) {
  Polynomial result;
  if (value.is_constant()) return static_cast<std::int64_t>(value->payload);
  for (; value.op() == Op::add; value = value.operand(0)) result.terms_.push_back(term_of(value.operand(1)));
  result.terms_.push_back(term_of(value));
  std::reverse(result.terms_.begin(), result.terms_.end());
  return result;
}

std::int64_t Polynomial::constant_term() const {
  return !terms_.empty() && terms_.back().atoms.empty() ? terms_.back().coefficient : 0;
}

Interval Polynomial::interval() const {
  Interval sum{0, 0};
  for (const Term& term : terms_) {
    Interval range{term.coefficient, term.coefficient};
    for (const Expr atom : term.atoms) range = range * interval_of(atom);
    sum = sum + range;
  }
  return sum;
}

Expr Polynomial::to_expr() const {
  if (terms_.empty()) return 0;
  Expr sum = expr_of(terms_[0]);
  for (std::size_t next = 1; next < terms_.size(); ++next) sum = join(Op::add, sum, expr_of(terms_[next]));
  return sum;
}

Polynomial operator+(const Polynomial& left, const Polynomial& right) {
  std::vector<Term> terms = left.terms_;
  terms.insert(terms.end(), right.terms_.begin(), right.terms_.end());
  return Polynomial(std::move(terms));
}

Polynomial operator-(const Polynomial& left, const Polynomial& right) {
  std::vector<Term> terms = left.terms_;
  for (const Term& term : right.terms_)
    terms.push_back({wrapping_multiply(term.coefficient, -1), term.atoms});
  return Polynomial(std::move(terms));
}

Polynomial operator*(const Polynomial& left, const Polynomial& right) {
  std::vector<Term> terms;
  for (const Term& first : left.terms_) {
    for (const Term& second : right.terms_) {
      Term& term = terms.emplace_back(Term{wrapping_multiply(first.coefficient, second.coefficient), {}});
      std::merge(first.atoms.begin(), first.atoms.end(), second.atoms.begin(), second.atoms.end(),
                 std::back_inserter(term.atoms), older);
    }
  }
  return Polynomial(std::move(terms));
}

std::optional<Polynomial> Polynomial::divided_by(const Polynomial& divisor) const {
  if (divisor.is_zero()) return std::nullopt;
  std::vector<Term> quotient;
  for (Polynomial rest = *this; !rest.is_zero();) {
    const auto next = quotient_of(leading_term(rest), leading_term(divisor));
    if (!next || quotient.size() == most_terms) return std::nullopt;
    quotient.push_back(*next);
    rest = rest - Polynomial(std::vector{*next}) * divisor;
  }
  return Polynomial(std::move(quotient));
}

std::optional<Polynomial::Linear> Polynomial::linear_in(Expr atom) const {
  std::vector<Term> slope;
  std::vector<Term> rest;
  for (Term term : terms_) {
    const auto power = std::erase(term.atoms, atom);
    if (power > 1) return std::nullopt;
    (power == 1 ? slope : rest).push_back(std::move(term));
  }
  return Linear{Polynomial(std::move(slope)), Polynomial(std::move(rest))};
}

Expr multiply(Expr left, Expr right) {
  const Polynomial first = Polynomial::of(left);
  const Polynomial second = Polynomial::of(right);
  const bool is_large = first.terms().size() * second.terms().size() > most_terms ||
                        degree_of(first) + degree_of(second) > highest_degree;
  if (is_large && !left.is_constant() && !right.is_constant()) return join(Op::mul, left, right, unexpanded);
  return (first * second).to_expr();
}

}  // namespace onnx2cpp::ir
