// Proves a polynomial non-negative by replacing one atom after another with its bounds.
#include <algorithm>
#include <tuple>

#include "rmodel/ir/polynomial.hpp"

namespace onnx2cpp::ir {
namespace {

bool has_symbolic_bounds(Expr atom) {
  switch (atom.op()) {
    case Op::index:
    case Op::checked: return true;
    case Op::dim: return !atom->operands.empty();
    case Op::select: return is_tame(atom.operand(1)) && is_tame(atom.operand(2));
    case Op::min:
    case Op::max: return is_tame(atom.operand(0)) || is_tame(atom.operand(1));
    case Op::floor_div: return is_tame(atom.operand(0)) && atom.operand(1)->low >= 0;
    case Op::floor_mod: return atom.operand(1)->low >= 0;
    default: return false;
  }
}

// Atoms that vary go first, and the newest of them: their bounds are what cancels the others.
Expr next_to_eliminate(const Polynomial& value) {
  const auto priority = [](Expr atom) { return std::tuple(!atom.is_size(), atom->id); };
  Expr best;
  for (const Term& term : value.terms()) {
    for (const Expr atom : term.atoms) {
      if (has_symbolic_bounds(atom) && (!best.defined() || priority(atom) > priority(best))) best = atom;
    }
  }
  return best;
}

bool has_small_coefficients(const Polynomial& value) {
  constexpr std::int64_t limit = std::int64_t{1} << 31;
  return std::all_of(value.terms().begin(), value.terms().end(),
                     [](const Term& term) { return term.coefficient > -limit && term.coefficient < limit; });
}

class Prover {
 public:
  bool proves(const Polynomial& value) {
    const Interval range = value.interval();
    if (range.low >= 0) return true;
    // Larger coefficients could wrap in the products below.
    if (range.high < 0 || --fuel_ < 0 || !has_small_coefficients(value)) return false;
    const Expr atom = next_to_eliminate(value);
    const auto linear = atom.defined() ? value.linear_in(atom) : std::nullopt;
    if (!linear) return false;
    if (proves(linear->slope)) return proves_at_lower_bound(atom, *linear);
    return proves(0 - linear->slope) && proves_at_upper_bound(atom, *linear);
  }

 private:
  bool proves_at(Expr bound, const Polynomial::Linear& linear, std::int64_t shift = 0) {
    const Polynomial value = Polynomial::of(bound) + shift;
    return is_tame(bound) && has_small_coefficients(value) && proves(linear.slope * value + linear.rest);
  }

  bool proves_at_lower_bound(Expr atom, const Polynomial::Linear& linear) {
    const auto at = [&](std::size_t operand) { return proves_at(atom.operand(operand), linear); };
    switch (atom.op()) {
      case Op::select: return at(1) && at(2);
      case Op::min: return at(0) && at(1);
      case Op::max: return at(0) || at(1);
      case Op::floor_div: return proves_at(atom->low, linear) || proves_for_quotient(atom, linear, true);
      default: return proves(linear.rest);
    }
  }

  bool proves_at_upper_bound(Expr atom, const Polynomial::Linear& linear) {
    const auto at = [&](std::size_t operand) { return proves_at(atom.operand(operand), linear); };
    switch (atom.op()) {
      case Op::select: return at(1) && at(2);
      case Op::min: return at(0) || at(1);
      case Op::max: return at(0) && at(1);
      case Op::dim: return at(0);
      case Op::floor_div: return proves_for_quotient(atom, linear, false);
      // An index, a checked index and a remainder are below their last operand.
      default: return proves_at(atom->operands.back(), linear, -1);
    }
  }

  // With q = floor(x / d), x - (d - 1) <= d * q <= x. The goal, an integer, need only exceed -1.
  bool proves_for_quotient(Expr atom, const Polynomial::Linear& linear, bool from_below) {
    const Polynomial value = Polynomial::of(atom.operand(0));
    const Polynomial divisor = Polynomial::of(atom.operand(1));
    // Where an index is divided, the divisor is a product of extents, so it isn't 0.
    if (atom.operand(1)->low == 0 && atom.operand(0)->index_mask == 0) return false;
    if (!has_small_coefficients(value) || !has_small_coefficients(divisor)) return false;
    const Polynomial scaled = from_below ? value - divisor + 1 : value;
    return proves(linear.slope * scaled + divisor * linear.rest + divisor - 1);
  }

  int fuel_ = 48;
};

}  // namespace

bool is_never_negative(const Polynomial& value) { return Prover().proves(value); }

}  // namespace onnx2cpp::ir
