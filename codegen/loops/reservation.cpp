#include "codegen/loops/reservation.hpp"

#include <algorithm>
#include <optional>

#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/polynomial.hpp"

namespace onnx2cpp::codegen {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

constexpr int most_splits = 4;

std::optional<Range> up_to_itself(Expr node) {
  return node.op() == Op::dim ? std::optional(Range{0, node}) : std::nullopt;
}

void add_factors(Expr size, Shape& factors) {
  const Polynomial sum = Polynomial::of(size);
  if (sum.terms().size() != 1 || sum.terms()[0].coefficient < 0 ||
      std::ranges::any_of(sum.terms()[0].atoms, [](Expr atom) { return atom->low < 0; }))
    return factors.push_back(size);
  factors.emplace_back(sum.terms()[0].coefficient);
  factors.insert(factors.end(), sum.terms()[0].atoms.begin(), sum.terms()[0].atoms.end());
}

/// Alone, floor(x / d) is largest where d is 1. Together with the extent d it never exceeds x.
Shape with_quotients_undone(Shape shape) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const Expr extent = shape[axis];
    if (extent.op() != Op::floor_div || extent.operand(1).is_constant() || extent.operand(0)->low < 0)
      continue;
    shape[axis] = 1;
    if (const auto rest = exact_quotient(product(shape), extent.operand(1)))
      return {*rest, extent.operand(0)};
    shape[axis] = extent;
  }
  return shape;
}

}  // namespace

Reservation::Reservation(const Program& program) {
  Substitution rising;  // A later value may spell an earlier one out, which hides that they cancel.
  for (const DerivedDim& derived : program.derived_dims) {
    const Expr value = substitute(substitute(derived.value, rising), falling_);
    highest(value, most_splits) != value ? falling_.emplace(derived.dim, value)
                                         : rising.emplace(derived.value, derived.dim);
  }
}

// Intervals lose what terms have in common. So n - max(n - 1, 0) is first split into min(1, n).
Expr Reservation::highest(Expr size, int splits_left) const {
  const Polynomial sum = Polynomial::of(size);
  for (const Term& term : sum.terms()) {
    if (splits_left == 0 || term.coefficient > 0) continue;
    for (const Expr atom : term.atoms) {
      const auto linear = atom.op() == Op::max || atom.op() == Op::min ? sum.linear_in(atom) : std::nullopt;
      if (!linear || !is_never_negative(0 - linear->slope)) continue;
      const auto at = [&](std::size_t operand) {
        return highest((linear->slope * Polynomial::of(atom.operand(operand)) + linear->rest).to_expr(),
                       splits_left - 1);
      };
      const Expr first = at(0);
      const Expr second = at(1);
      if (first.defined() && second.defined())
        return atom.op() == Op::max ? min(first, second) : max(first, second);
    }
  }
  return range_of(size, up_to_itself).high;
}

Expr Reservation::most_of(Expr entry_size) {
  Expr& most = known_[entry_size];
  if (!most.defined()) most = highest(substitute(entry_size, falling_), most_splits);
  // Only a float that is divided by a dimension has no bound.
  if (!most.defined()) most = entry_size;
  return most;
}

Expr Reservation::bytes_of(const Buffer& buffer) {
  Shape shape;
  for (const Expr extent : buffer.shape)
    add_factors(substitute(upper_bound(extent).value(), falling_), shape);
  Expr bytes = byte_size(buffer.type);
  for (const Expr extent : with_quotients_undone(shape)) bytes = bytes * most_of(extent);
  return bytes;
}

}  // namespace onnx2cpp::codegen
