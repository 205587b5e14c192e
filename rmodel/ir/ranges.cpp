#include "rmodel/ir/ranges.hpp"

#include <unordered_map>
#include <utility>

#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::ir {
namespace {

constexpr std::int64_t widest_likely_range = 1 << 16;

bool is_point(const Range& range) { return range.low.defined() && range.low == range.high; }
bool is_whole(const Range& range) { return range.low.defined() && range.high.defined(); }
bool is_never_below_zero(Expr end) { return end.defined() && end->low >= 0; }
bool is_negative_constant(const Range& range) {
  return is_point(range) && range.low.as_double().value_or(0) < 0;
}

Expr of_both(Op op, Expr left, Expr right) {
  return left.defined() && right.defined() ? apply(op, {left, right}) : Expr();
}

Expr of_either(Op op, Expr left, Expr right) {
  return !left.defined() ? right : !right.defined() ? left : apply(op, {left, right});
}

/// Through a function that never reverses an order.
Range through(const Range& range, const std::function<Expr(Expr)>& function) {
  return {range.low.defined() ? function(range.low) : Expr(),
          range.high.defined() ? function(range.high) : Expr()};
}

Range negated(const Range& range) { return through({range.high, range.low}, neg); }

Range sum(const Range& left, const Range& right) {
  return {of_both(Op::add, left.low, right.low), of_both(Op::add, left.high, right.high)};
}

Range hull(const Range& left, const Range& right) {
  return {of_both(Op::min, left.low, right.low), of_both(Op::max, left.high, right.high)};
}

Range with_zero(const Range& range) {
  return {of_both(Op::min, range.low, 0), of_both(Op::max, range.high, 0)};
}

Range product(const Range& left, const Range& right) {
  for (const auto& [range, factor] : {std::pair{left, right}, std::pair{right, left}}) {
    const auto scaled = [&factor = factor](Expr end) { return end * factor.low; };
    if (is_point(factor) && is_never_below_zero(factor.low)) return through(range, scaled);
    if (is_negative_constant(factor)) return through({range.high, range.low}, scaled);
  }
  if (is_never_below_zero(left.low) && is_never_below_zero(right.low))
    return {left.low * right.low, of_both(Op::mul, left.high, right.high)};
  if (!is_whole(left) || !is_whole(right)) return {};
  const auto corner = [](Expr first, Expr second) { return Range{first * second, first * second}; };
  return hull(hull(corner(left.low, right.low), corner(left.low, right.high)),
              hull(corner(left.high, right.low), corner(left.high, right.high)));
}

Range quotient(Op op, const Range& value, const Range& divisor) {
  const auto by = [&](Expr end) { return [=](Expr dividend) { return apply(op, {dividend, end}); }; };
  if (is_negative_constant(divisor)) return through({value.high, value.low}, by(divisor.low));
  if (!is_never_below_zero(divisor.low)) return {};
  if (is_point(divisor)) return through(value, by(divisor.low));
  // An integer divided by 0 is 0, and a float has no bound.
  if (!is_float(divisor.low.type())) return through(with_zero(value), by(max(divisor.low, 1)));
  return divisor.low.as_double() > 0.0 ? through(with_zero(value), by(divisor.low)) : Range{};
}

Range magnitude(const Range& range) { return {Expr(), of_both(Op::max, range.high, negated(range).high)}; }

class Analysis {
 public:
  Analysis(const KnownRange& known, Certainty certainty) : known_(known), certainty_(certainty) {}

  Range operator()(Expr value) {
    if (const auto found = ranges_.find(value); found != ranges_.end()) return found->second;
    if (const auto given = known_(value)) return *given;
    for (const Expr node : post_order({value})) {
      if (ranges_.contains(node)) continue;
      const std::optional<Range> given = known_(node);
      ranges_.emplace(node, given ? *given : with_constant_bounds(node, from_operands(node)));
    }
    return ranges_.at(value);
  }

 private:
  Range with_constant_bounds(Expr node, Range range) const {
    if (is_float(node.type())) {
      const bool is_magnitude = node.op() == Op::abs || node.op() == Op::exp || node->low >= 0;
      if (is_magnitude && !is_never_below_zero(range.low)) range.low = constant(node.type(), 0);
      return range;
    }
    if (node.type() == DType::uint64) return {};
    const std::int64_t limit = certainty_ == Certainty::proved ? max_dimension : widest_likely_range;
    if (!range.high.defined() && node->high < limit) range.high = node->high;
    if (!range.low.defined() && node->low > -limit) range.low = node->low;
    if ((node->low >= 0 || node.op() == Op::abs) && !is_never_below_zero(range.low))
      range.low = of_either(Op::max, range.low, 0);
    return range;
  }

  Range from_operands(Expr node) {
    const DType type = node.type();
    const auto operand = [&](std::size_t position) { return (*this)(node.operand(position)); };
    if (type != compute_type(type) || type == DType::uint64) return {};
    if (node.is_constant()) {
      const Expr value = is_float(type) ? node : cast(DType::int64, node);
      return {value, value};
    }
    const bool may_wrap = !is_float(type) && type != DType::int64 && certainty_ == Certainty::proved;
    if (may_wrap || type == DType::boolean) return {};
    switch (node.op()) {
      case Op::dim: return {0, node->operands.empty() ? Expr() : operand(0).high};
      case Op::index: return {0, of_both(Op::sub, operand(0).high, 1)};
      case Op::checked: return {0, operand(2).high};
      case Op::cast:
        return through(operand(0), [&](Expr end) { return cast(is_float(type) ? type : DType::int64, end); });
      case Op::select: return hull(operand(1), operand(2));
      case Op::add: return sum(operand(0), operand(1));
      case Op::sub: return sum(operand(0), negated(operand(1)));
      case Op::neg: return negated(operand(0));
      case Op::abs: return magnitude(operand(0));
      case Op::mul: return product(operand(0), operand(1));
      case Op::div:
      case Op::floor_div: return quotient(node.op(), operand(0), operand(1));
      case Op::rem: return with_zero(operand(0));
      case Op::floor_mod:
        return is_never_below_zero(operand(1).low) ? Range{cast(operand(1).low.type(), 0), operand(1).high}
                                                   : Range{};
      case Op::min:
        return {of_both(Op::min, operand(0).low, operand(1).low),
                of_either(Op::min, operand(0).high, operand(1).high)};
      case Op::max:
        return {of_either(Op::max, operand(0).low, operand(1).low),
                of_both(Op::max, operand(0).high, operand(1).high)};
      case Op::floor:
      case Op::ceil:
      case Op::round:
      case Op::sqrt: return through(operand(0), [&](Expr end) { return apply(node.op(), {end}); });
      case Op::sigmoid: return {constant(type, 0), constant(type, 1)};
      case Op::tanh: return {constant(type, -1), constant(type, 1)};
      default: return {};
    }
  }

  const KnownRange& known_;
  Certainty certainty_;
  std::unordered_map<Expr, Range> ranges_;
};

}  // namespace

Range range_of(Expr value, const KnownRange& known, Certainty certainty) {
  return Analysis(known, certainty)(value);
}

std::optional<Range> entry_size_itself(Expr node) {
  if (!node.is_entry_size() || node.type() != compute_type(node.type())) return std::nullopt;
  const Expr value = is_float(node.type()) ? node : cast(DType::int64, node);
  return Range{value, value};
}

}  // namespace onnx2cpp::ir
