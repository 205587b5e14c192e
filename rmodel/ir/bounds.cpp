#include "rmodel/ir/bounds.hpp"

#include <algorithm>
#include <limits>
#include <optional>

#include "rmodel/ir/buffer.hpp"

namespace onnx2cpp::ir {
namespace {

constexpr Wide least = std::numeric_limits<std::int64_t>::min();
constexpr Wide most = std::numeric_limits<std::int64_t>::max();
constexpr Wide tame_limit = Wide{1} << 61;
constexpr std::int64_t largest_scanned_table = 4096;

Interval saturated(Wide low, Wide high) {
  return {std::clamp(low, least, most), std::clamp(high, least, most)};
}

Interval hull(Interval left, Interval right) {
  return {std::min(left.low, right.low), std::max(left.high, right.high)};
}

bool is_never_negative_float(const ExprNode& node) {
  const auto never_negative = [](Expr operand) { return operand->low >= 0; };
  switch (node.op) {
    case Op::constant: return node.payload >> (bit_width(node.type) - 1) == 0;
    case Op::cast:
    case Op::add:
    case Op::mul:
    case Op::div:
    case Op::floor:
    case Op::ceil:
    case Op::round:
    case Op::sqrt: return std::all_of(node.operands.begin(), node.operands.end(), never_negative);
    default: return false;
  }
}

// Small tables of indices are scanned, so that a Gather through one needs no check.
std::optional<Interval> load_interval(const Buffer& buffer) {
  if (!buffer.data || buffer.is_trained() || buffer.data->size() > largest_scanned_table) return std::nullopt;
  Interval result{0, 0};
  for (std::int64_t position = 0; position < buffer.data->size(); ++position) {
    const auto value =
        static_cast<std::int64_t>(read_element(buffer.type, buffer.data->bytes().data(), position));
    result = hull(result, {value, value});
  }
  return result;
}

std::optional<Interval> binary_interval(Op op, Interval left, Interval right) {
  switch (op) {
    case Op::add: return left + right;
    case Op::sub: return left + right * Interval{-1, -1};
    case Op::mul: return left * right;
    case Op::min: return Interval{std::min(left.low, right.low), std::min(left.high, right.high)};
    case Op::max: return Interval{std::max(left.low, right.low), std::max(left.high, right.high)};
    case Op::floor_div:
      if (right.low < 0) return std::nullopt;
      if (right.low == 0) return hull(left, {0, 0});
      return Interval{std::min(floor_quotient(left.low, right.low), floor_quotient(left.low, right.high)),
                      std::max(floor_quotient(left.high, right.low), floor_quotient(left.high, right.high))};
    case Op::floor_mod:
      if (right.low < 0) return std::nullopt;
      return Interval{0, std::max<Wide>(right.high - 1, 0)};
    case Op::bit_and:
      if (right.low < 0) return std::nullopt;
      return Interval{0, right.high};
    default: return std::nullopt;
  }
}

std::optional<Interval> exact_interval(const ExprNode& node) {
  const auto operand = [&](std::size_t position) { return interval_of(node.operands[position]); };
  switch (node.op) {
    case Op::constant: {
      const auto value = static_cast<std::int64_t>(node.payload);
      return Interval{value, value};
    }
    case Op::dim:
      return Interval{0, node.operands.empty() ? max_dimension : std::max<Wide>(operand(0).high, 0)};
    case Op::index: return Interval{0, std::max<Wide>(operand(0).high - 1, 0)};
    case Op::checked: return Interval{0, std::max<Wide>(operand(2).high - 1, 0)};
    case Op::load: return load_interval(*node.buffer);
    case Op::select: return hull(operand(1), operand(2));
    case Op::cast:
      if (!is_float(node.operands[0].type())) return operand(0);
      if (operand(0).low >= 0) return Interval{0, interval_of(node.type).high};
      return std::nullopt;
    default:
      return node.operands.size() == 2 ? binary_interval(node.op, operand(0), operand(1)) : std::nullopt;
  }
}

bool is_ring_operation(Op op) { return op == Op::add || op == Op::sub || op == Op::mul; }

// Addresses are linear in their indices and have moderate constants. A hash of a Range has neither property.
bool leaves_addressing(const ExprNode& node) {
  constexpr std::int64_t largest_stride = std::int64_t{1} << 30;
  if (!is_ring_operation(node.op) || node.type != DType::int64) return false;
  const Expr right = node.operands[1];
  const Wide limit = node.op == Op::mul ? largest_stride : tame_limit;
  if (right.is_constant()) return right->low > limit || right->low < -limit;
  return node.op == Op::mul && node.operands[0]->index_mask != 0 && right->index_mask != 0;
}

bool may_have_wrapped(const ExprNode& node, Interval result) {
  return is_ring_operation(node.op) && node.is_number && (result.low == least || result.high == most);
}

}  // namespace

Interval interval_of(Expr value) { return {value->low, value->high}; }

Interval interval_of(DType type) {
  if (type == DType::boolean) return {0, 1};
  const int bits = bit_width(type);
  if (bits == 64) return {least, most};
  if (is_signed_integer(type)) return {-(Wide{1} << (bits - 1)), (Wide{1} << (bits - 1)) - 1};
  return {0, (Wide{1} << bits) - 1};
}

Interval operator+(Interval left, Interval right) {
  return saturated(left.low == least || right.low == least ? least : left.low + right.low,
                   left.high == most || right.high == most ? most : left.high + right.high);
}

Interval operator*(Interval left, Interval right) {
  const auto [low, high] = std::minmax(
      {left.low * right.low, left.low * right.high, left.high * right.low, left.high * right.high});
  return saturated(low <= -most ? least : low, high);
}

bool fits(Expr value, DType type) {
  if (value.type() == DType::uint64) return type == DType::uint64;
  const Interval range = interval_of(type);
  return value->low >= (type == DType::uint64 ? 0 : range.low) && value->high <= range.high;
}

bool is_tame(Expr value) {
  if (value.type() != DType::int64) return false;
  if (value->is_number) return value->low > -tame_limit && value->high < tame_limit;
  return value->low < tame_limit && value->high > -tame_limit;
}

Wide floor_quotient(Wide value, Wide divisor) { return value / divisor - (value % divisor < 0 ? 1 : 0); }

void set_bounds(ExprNode& node) {
  const bool has_numbers =
      node.op > Op::index && std::any_of(node.operands.begin(), node.operands.end(),
                                         [](Expr operand) { return operand->is_number; });
  node.is_number = node.reads_memory || has_numbers || leaves_addressing(node);
  if (is_float(node.type)) {
    node.low = is_never_negative_float(node) ? 0 : -1;
    return;
  }
  Interval result = interval_of(node.type);
  const bool is_truth = node.type == DType::boolean && node.op != Op::constant;
  if (const auto exact = node.type == DType::uint64 || is_truth ? std::nullopt : exact_interval(node)) {
    if (exact->low >= result.low && exact->high <= result.high && !may_have_wrapped(node, *exact))
      result = *exact;
  }
  node.low = static_cast<std::int64_t>(result.low);
  node.high = static_cast<std::int64_t>(result.high);
}

}  // namespace onnx2cpp::ir
