// Rules for every type: identities, logic, selections and casts.
#include <algorithm>
#include <cmath>

#include "rmodel/ir/bounds.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/polynomial.hpp"
#include "rmodel/ir/simplify.hpp"

namespace onnx2cpp::ir {
namespace {

bool is_positive_zero(Expr value) { return value.is_constant() && value->payload == 0; }

bool is_index_comparison(Expr condition) {
  return condition.op() == Op::less_equal && is_tame(condition.operand(0)) && is_tame(condition.operand(1));
}

Polynomial slack_of(Expr comparison) {
  return Polynomial::of(comparison.operand(1)) - Polynomial::of(comparison.operand(0));
}

bool implies(Expr known, Expr goal) {
  if (known == goal) return true;
  return is_index_comparison(known) && is_index_comparison(goal) &&
         (slack_of(goal) - slack_of(known)).interval().low >= 0;
}

bool contradict(Expr first, Expr second) {
  if (first.op() == Op::logical_not && first.operand(0) == second) return true;
  if (second.op() == Op::logical_not && second.operand(0) == first) return true;
  return is_index_comparison(first) && is_index_comparison(second) &&
         (slack_of(first) + slack_of(second)).interval().high < 0;
}

// A conjunction is a list in order of age, without the parts that others imply.
Expr conjunction(Expr left, Expr right) {
  if (right.is_constant()) return right.is(1) ? left : right;
  std::vector<Expr> parts = conjuncts_of(left);
  for (const Expr added : conjuncts_of(right)) {
    if (std::any_of(parts.begin(), parts.end(), [&](Expr part) { return contradict(part, added); }))
      return false;
    if (std::any_of(parts.begin(), parts.end(), [&](Expr part) { return implies(part, added); })) continue;
    std::erase_if(parts, [&](Expr part) { return implies(added, part); });
    parts.push_back(added);
  }
  std::sort(parts.begin(), parts.end(), [](Expr a, Expr b) { return a->id < b->id; });
  Expr result = parts[0];
  for (std::size_t next = 1; next < parts.size(); ++next) {
    result = unsimplified(Op::logical_and, DType::boolean, {result, parts[next]});
  }
  return result;
}

Expr disjunction(Expr left, Expr right) {
  if (right.is_constant()) return right.is(1) ? right : left;
  if (implies(left, right)) return right;
  if (implies(right, left)) return left;
  for (const auto& [comparison, other] : {std::pair{left, right}, std::pair{right, left}}) {
    // As in 1 <= n || n == 0, where n is never negative.
    const bool are_indices = is_index_comparison(comparison) && other.op() == Op::equal &&
                             is_tame(other.operand(0)) && is_tame(other.operand(1));
    if (!are_indices || !is_never_negative(slack_of(comparison) + 1)) continue;
    if (equal((slack_of(comparison) + 1).to_expr(), 0) == other) return true;
  }
  return left == !right ? Expr(true) : Expr();
}

Expr negation(Expr value) {
  if (value.op() == Op::logical_not) return value.operand(0);
  return is_index_comparison(value) ? value.operand(1) < value.operand(0) : Expr();
}

Expr selection(Expr condition, Expr then, Expr otherwise) {
  if (condition.is_constant()) return condition.is(1) ? then : otherwise;
  if (then == otherwise) return then;
  if (then.op() == Op::select && then.operand(0) == condition)
    return select(condition, then.operand(1), otherwise);
  if (otherwise.op() == Op::select && otherwise.operand(0) == condition) {
    return select(condition, then, otherwise.operand(2));
  }
  // A load is zero wherever its mask is false.
  if (then.op() == Op::load && is_positive_zero(otherwise) &&
      (then.operand(0) && condition) == then.operand(0)) {
    return then;
  }
  if (then.type() == DType::boolean) return (condition && then) || (!condition && otherwise);
  return {};
}

Expr float_power(Expr base, Expr exponent) {
  if (exponent.is(1)) return base;
  if (exponent.is(2)) return base * base;
  if (exponent.is(3)) return base * base * base;
  if (exponent.is(4)) return (base * base) * (base * base);
  if (exponent.is(-1)) return constant(base.type(), 1) / base;
  // pow and sqrt differ at -0 and at -infinity.
  if (exponent.is(0.5))
    return select(equal(base, lowest(base.type())), highest(base.type()), abs(sqrt(base)));
  return {};
}

Expr simplify_float(Op op, Expr left, Expr right) {
  switch (op) {
    case Op::add: return right.is(0) && !is_positive_zero(right) ? left : Expr();
    case Op::sub: return is_positive_zero(right) ? left : Expr();
    case Op::mul:
    case Op::div: return right.is(1) ? left : Expr();
    case Op::min: return right == highest(left.type()) || left == right ? left : Expr();
    case Op::max: return right == lowest(left.type()) || left == right ? left : Expr();
    case Op::pow: return float_power(left, right);
    case Op::neg: return left.op() == Op::neg ? left.operand(0) : Expr();
    default: return {};
  }
}

Expr simplify_by_bounds(Op op, Expr left, Expr right) {
  const bool never_above = left == right || left->high <= right->low;
  const bool never_below = left == right || left->low >= right->high;
  switch (op) {
    case Op::min: return never_above ? left : never_below ? right : Expr();
    case Op::max: return never_above ? right : never_below ? left : Expr();
    case Op::less: return left->high < right->low ? Expr(true) : never_below ? Expr(false) : Expr();
    case Op::less_equal: return never_above ? Expr(true) : left->low > right->high ? Expr(false) : Expr();
    case Op::equal: return left->high < right->low || left->low > right->high ? Expr(false) : Expr();
    case Op::abs: return left->low >= 0 ? left : Expr();
    default: return {};
  }
}

Expr simplify_integer(Op op, Expr left, Expr right) {
  switch (op) {
    case Op::add:
    case Op::sub:
    case Op::bit_or:
    case Op::bit_xor:
    case Op::shift_left:
    case Op::shift_right: return right.is(0) ? left : Expr();
    case Op::mul:
    case Op::div:
    case Op::floor_div:
    case Op::pow: return right.is(1) ? left : Expr();
    case Op::is_nan: return false;
    default: return left.type() == DType::uint64 ? Expr() : simplify_by_bounds(op, left, right);
  }
}

int significand_bits(DType type) {
  switch (type) {
    case DType::bfloat16: return 8;
    case DType::float16: return 11;
    case DType::float32: return 24;
    default: return 53;
  }
}

bool cast_keeps_value(Expr value, DType type) {
  if (type == DType::boolean) return false;
  if (is_float(value.type())) return is_float(type) && bit_width(type) > bit_width(value.type());
  if (!is_float(type)) return fits(value, type);
  const std::int64_t limit = std::int64_t{1} << significand_bits(type);
  return value->low >= -limit && value->high <= limit;
}

}  // namespace

std::vector<Expr> conjuncts_of(Expr condition) {
  std::vector<Expr> parts;
  for (; condition.op() == Op::logical_and; condition = condition.operand(0))
    parts.push_back(condition.operand(1));
  parts.push_back(condition);
  std::reverse(parts.begin(), parts.end());
  return parts;
}

Expr simplify_scalar(Op op, const std::vector<Expr>& operands) {
  const Expr left = operands.front();
  const Expr right = operands.back();
  switch (op) {
    case Op::select: return selection(left, operands[1], right);
    case Op::logical_and: return conjunction(left, right);
    case Op::logical_or: return disjunction(left, right);
    case Op::logical_not: return negation(left);
    default:
      return is_float(left.type()) ? simplify_float(op, left, right) : simplify_integer(op, left, right);
  }
}

// tf2onnx divides sizes as floats, with a rounded reciprocal. Unless that falls short by more than 2^-54 of
// itself, a multiple of the divisor comes out whole.
static Expr exact_size_quotient(Expr value) {
  if (value.op() != Op::mul || value.type() != DType::float64 || !value.operand(1).is_constant()) return {};
  const Expr dividend = value.operand(0);
  const double reciprocal = *value.operand(1).as_double();
  const double divisor = std::round(1 / reciprocal);
  const double error = std::fma(divisor, reciprocal, -1);
  if (dividend.op() != Op::cast ||
      !(divisor >= 1 && divisor < 0x1p30 && error >= -0x1p-54 && error <= 0x1p-53))
    return {};
  const Expr size = dividend.operand(0);
  if (size.type() != DType::int64 || !size.is_size() || size->low < 0 || size->high > std::int64_t{1} << 50)
    return {};
  return exact_quotient(size, static_cast<std::int64_t>(divisor)).value_or(Expr());
}

Expr simplify_cast(DType type, Expr value) {
  if (const Expr quotient = type == DType::int64 ? exact_size_quotient(value) : Expr(); quotient.defined())
    return quotient;
  if (value.op() != Op::cast) return {};
  const Expr source = value.operand(0);
  if (!cast_keeps_value(source, value.type())) return {};
  // From a float, a cast to an integer saturates; from an integer it wraps.
  const bool overflow_would_differ = is_float(value.type()) && !is_float(source.type()) && is_integer(type);
  return overflow_would_differ && !fits(source, type) ? Expr() : cast(type, source);
}

}  // namespace onnx2cpp::ir
