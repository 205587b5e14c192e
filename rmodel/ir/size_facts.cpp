#include "rmodel/ir/size_facts.hpp"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "rmodel/ir/context.hpp"
#include "rmodel/ir/polynomial.hpp"

namespace onnx2cpp::ir {
namespace {

// Each substitution rewrites all those before it. Later equalities are only checked.
constexpr std::size_t most_substitutions = 512;

bool holds(Expr value, Expr part) {
  const std::vector<Expr> nodes = post_order({value});
  return std::find(nodes.begin(), nodes.end(), part) != nodes.end();
}

Polynomial without_common_factor(const Polynomial& value) {
  std::int64_t factor = 0;
  for (const Term& term : value.terms()) factor = std::gcd(factor, term.coefficient);
  return value.divided_by(factor).value_or(value);
}

struct Solution {
  Expr atom;
  Expr value;
};

// Solves difference == 0 for the atom whose loss costs least: a value that stays plainly non-negative
// matters most, then a dimension over a compound atom, then the newest.
std::optional<Solution> solve(const Polynomial& difference) {
  const auto merit = [](const Solution& s) {
    return std::tuple(s.value->low >= 0, s.atom.op() == Op::dim, s.atom->id);
  };
  std::optional<Solution> best;
  for (const Term& term : difference.terms()) {
    if (term.atoms.size() != 1 || (term.coefficient != 1 && term.coefficient != -1)) continue;
    const auto linear = difference.linear_in(term.atoms[0]);
    if (!linear || linear->slope.terms().size() != 1) continue;
    const Solution solution{term.atoms[0], (linear->rest * -term.coefficient).to_expr()};
    if (!best || merit(solution) > merit(*best)) best = solution;
  }
  return best;
}

}  // namespace

bool SizeFacts::learn(Expr condition) {
  if (!known_.insert(condition).second) return false;
  if (condition.op() == Op::equal && is_tame(condition.operand(0)) && is_tame(condition.operand(1))) {
    if (substitution_.size() < most_substitutions) learn_equality(condition.operand(0), condition.operand(1));
  } else if (condition.op() == Op::less_equal && condition.operand(0).as_int() > 0 &&
             condition.operand(1).op() == Op::dim) {
    shifts_[condition.operand(1)] = condition.operand(1) + condition.operand(0);
  }
  return true;
}

void SizeFacts::learn_equality(Expr left, Expr right) {
  // x mod d == 0 says that x == d * floor(x / d).
  if (left.op() == Op::floor_mod && right.is(0)) {
    right = left.operand(1) * floor_div(left.operand(0), left.operand(1));
    left = left.operand(0);
  }
  const Polynomial difference = without_common_factor(Polynomial::of(left - right));
  if (const auto solution = solve(difference)) return eliminate(solution->atom, solution->value);

  // a * x == b * y with coprime a and b makes both multiples of one unit.
  const std::vector<Term>& terms = difference.terms();
  if (terms.size() != 2 || terms[0].atoms.size() != 1 || terms[1].atoms.size() != 1) return;
  const Expr first = terms[0].atoms[0];
  const Expr second = terms[1].atoms[0];
  if (first.op() != Op::dim || second.op() != Op::dim ||
      (terms[0].coefficient < 0) == (terms[1].coefficient < 0))
    return;
  const Expr unit = derived_dim(floor_div(first, std::abs(terms[1].coefficient)));
  record(first, unit * std::abs(terms[1].coefficient));
  record(second, unit * std::abs(terms[0].coefficient));
}

// In n == 12 * floor(n / 12) the value holds the atom. Such parts become dimensions of their own first.
void SizeFacts::eliminate(Expr atom, Expr value) {
  Substitution named;
  const Polynomial sum = Polynomial::of(value);
  for (const Term& term : sum.terms()) {
    for (const Expr part : term.atoms) {
      if (!holds(part, atom)) continue;
      if (part->low < 0) return;
      named.emplace(part, derived_dim(part));
      record(part, named.at(part));
    }
  }
  record(atom, substitute(value, named));
}

void SizeFacts::record(Expr atom, Expr value) {
  const Substitution added{{atom, value}};
  // In order of age, since the order in which expressions are made shows in the output.
  std::vector<std::pair<Expr, Expr>> entries(substitution_.begin(), substitution_.end());
  std::sort(entries.begin(), entries.end(),
            [](const auto& a, const auto& b) { return a.first->id < b.first->id; });
  for (const auto& [key, old_value] : entries) {
    const Expr new_value = substitute(old_value, added);
    substitution_[key] = new_value;
    // A compound key can come again in its rewritten form.
    const Expr new_key = substitute(key, added);
    if (new_key.op() == key.op() && !holds(new_value, new_key)) substitution_.emplace(new_key, new_value);
  }
  substitution_[atom] = value;
}

Expr SizeFacts::derived_dim(Expr value) {
  for (const DerivedDim& derived : *derived_dims_) {
    if (derived.value == value) return derived.dim;
  }
  const Expr dim = new_dim(DimKind::derived);
  Context::current().name_dim(dim, "(" + to_string(value) + ")");
  derived_dims_->push_back({dim, value});
  return dim;
}

Expr SizeFacts::resolve(Expr value) const {
  if (value.is_constant()) return value;
  value = substitute(value, substitution_);
  if (value.op() == Op::equal && value.is_entry_size() && known_.contains(!value)) return false;
  if (value.op() != Op::less_equal || !value.is_entry_size()) return value;
  const Expr shifted = substitute(value, shifts_);
  return shifted.is_constant() ? shifted : value;
}

}  // namespace onnx2cpp::ir
