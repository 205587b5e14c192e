#include "codegen/schedule/vector_forms.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_set>

#include "rmodel/ir/bounds.hpp"
#include "rmodel/ir/index_math.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

Span span_within(Expr value, int depth) {
  if (value.is_constant()) {
    const double number = *value.as_double();
    return std::isfinite(number) ? Span{number, number, number == std::floor(number)} : Span{};
  }
  if (is_integer(value.type())) {
    const double count = std::ldexp(1, bit_width(value.type()));
    return is_signed_integer(value.type()) ? Span{-count / 2, count / 2 - 1, true} : Span{0, count - 1, true};
  }
  if (value.type() != DType::float32 || depth == 0) return {};
  const auto of = [&](std::size_t operand) { return span_within(value.operand(operand), depth - 1); };
  const auto joined = [](const Span& first, const Span& second, const auto& join) {
    Span span{.is_whole = first.is_whole && second.is_whole};
    if (!first.is_finite() || !second.is_finite()) return span;
    std::tie(span.low, span.high) =
        std::minmax<double>({join(first.low, second.low), join(first.low, second.high),
                             join(first.high, second.low), join(first.high, second.high)});
    return span;
  };
  const auto either = [](const Span& first, const Span& second) {
    return Span{std::min(first.low, second.low), std::max(first.high, second.high),
                first.is_whole && second.is_whole};
  };
  switch (value.op()) {
    case Op::cast: return is_integer(value.operand(0).type()) ? of(0) : Span{};
    case Op::round:
    case Op::floor:
    case Op::ceil: return {.is_whole = true};
    case Op::add: return joined(of(0), of(1), std::plus{});
    case Op::sub: return joined(of(0), of(1), std::minus{});
    case Op::mul: return joined(of(0), of(1), std::multiplies{});
    case Op::min:
    case Op::max: return either(of(0), of(1));
    case Op::select: return either(of(1), of(2));
    default: return {};
  }
}

constexpr int deepest_words = 10;

// Only floats are gathered lane by lane, so all the int32 values under the node must have this form too.
bool has_word_form(Expr node, Expr lane_index, int depth) {
  const auto varies = [&](Expr value) { return (value->index_mask & lane_index->index_mask) != 0; };
  if (node.op() == Op::load)
    return !varies(node.operand(0)) && stride_of(node.operand(1), lane_index) == Expr(1);
  constexpr std::array spelled{Op::cast,       Op::bitcast, Op::select,  Op::equal,  Op::less,
                               Op::less_equal, Op::add,     Op::sub,     Op::mul,    Op::neg,
                               Op::min,        Op::max,     Op::bit_and, Op::bit_or, Op::bit_xor};
  if (depth == 0 || std::ranges::count(spelled, node.op()) == 0) return false;
  const Expr first = node.operand(0);
  if (node.op() == Op::cast || node.op() == Op::bitcast) {
    const DType other = node.type() == DType::int32 ? first.type() : node.type();
    const bool is_narrow =
        is_integer(other) && is_lane_type(other) && (other == first.type() || fits(first, other));
    if (other != DType::float32 && !is_narrow) return false;
  }
  return std::ranges::all_of(node->operands, [&](Expr operand) {
    return operand.type() != DType::int32 || !varies(operand) ||
           has_word_form(operand, lane_index, depth - 1);
  });
}

}  // namespace

// Quantization and its reverse are a few operations deep, and so is a small pool between them.
Span span_of(Expr value) { return span_within(value, 7); }

bool is_lane_type(DType type) {
  return type == DType::float32 || (bit_width(type) <= 16 && type != DType::bfloat16);
}

bool has_vector_math(Op op) {
  return op == Op::exp || op == Op::expm1 || op == Op::log || op == Op::log1p || op == Op::sigmoid ||
         op == Op::tanh || op == Op::erf;
}

std::optional<std::int64_t> slope_of_comparison(Expr node, Expr lane_index) {
  constexpr std::int64_t steepest = 1 << 16;
  if ((node.op() != Op::less_equal && node.op() != Op::equal) || !is_tame(node.operand(0)) ||
      !is_tame(node.operand(1)))
    return std::nullopt;
  const auto slope = stride_of(node.operand(1) - node.operand(0), lane_index).value_or(0).as_int();
  return slope && *slope != 0 && std::abs(*slope) <= steepest ? slope : std::nullopt;
}

bool is_vector_source(Expr node, Expr lane_index) {
  return node.op() == Op::load || slope_of_comparison(node, lane_index);
}

bool has_words(Expr node) {
  const auto is_word = [](Expr value) { return value.type() == DType::int32; };
  return is_word(node) || (node.op() != Op::load && std::ranges::any_of(node->operands, is_word));
}

bool has_vector_form(Expr node, Expr lane_index) {
  if (slope_of_comparison(node, lane_index)) return true;
  if (has_words(node)) return has_word_form(node, lane_index, deepest_words);
  if (!is_lane_type(node.type())) return false;
  if (node.op() == Op::load)
    return (node.operand(0)->index_mask & lane_index->index_mask) == 0 &&
           stride_of(node.operand(1), lane_index).has_value();
  if (!std::all_of(node->operands.begin(), node->operands.end(),
                   [](Expr operand) { return is_lane_type(operand.type()); }))
    return false;
  const Expr last = node->operands.back();
  switch (node.op()) {
    case Op::bitcast: return false;
    // From one integer to another a cast wraps, which floats can't do.
    case Op::cast: return !is_integer(node.type()) || is_float(last.type()) || fits(last, node.type());
    case Op::select:
    case Op::logical_and:
    case Op::logical_or:
    case Op::logical_not: return true;
    case Op::equal:
    case Op::less:
    case Op::less_equal:
    case Op::min:
    case Op::max: return last.type() != DType::boolean;
    default: return last.type() == DType::float32;
  }
}

}  // namespace onnx2cpp::codegen::cpu
