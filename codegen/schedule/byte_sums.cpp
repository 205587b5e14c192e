#include "codegen/schedule/byte_sums.hpp"

#include <algorithm>
#include <cmath>
#include <span>
#include <unordered_map>

#include "codegen/passes/analysis.hpp"
#include "codegen/schedule/byte_functions.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

constexpr int most_bits = 22;  // An int32 has room for results of twice a byte's range.

// How fast the value rises with a byte, but for rounding and limits. NaN if it is no such function of loads.
double slope_of(Expr value, Expr byte) {
  std::unordered_map<Expr, double> slopes;
  const auto of = [&](Expr node) {
    if (node.is_constant() || node.op() == Op::load) return node == byte ? 1.0 : 0.0;
    if (node->operands.empty()) return double{NAN};
    const double first = slopes.at(node.operand(0));
    const double number = node->operands.back().as_double().value_or(NAN);
    switch (node.op()) {
      case Op::cast:
      case Op::round: return first;
      case Op::add: return first + slopes.at(node.operand(1));
      case Op::sub: return first - slopes.at(node.operand(1));
      case Op::mul: return first * number;
      case Op::div: return first / number;
      case Op::min:
      case Op::max: return std::isnan(number) ? number : first;
      default: return double{NAN};
    }
  };
  for (const Expr node : post_order({value}))
    slopes[node] = node.op() == Op::dim || node.op() == Op::index ? NAN : of(node);
  return slopes.at(value);
}

// Each result bounds the start from both sides, unless it is at a limit.
bool find_start(ByteSum& sum, std::span<const std::byte> results) {
  std::int64_t least = INT32_MIN;
  std::int64_t most = INT32_MAX;
  for (std::int64_t pair = 0; pair < std::ssize(results) && least <= most; ++pair) {
    const auto result = static_cast<std::int64_t>(results[static_cast<std::size_t>(pair)]);
    const std::int64_t terms = pair / byte_values * sum.left_factor + pair % byte_values * sum.right_factor;
    if (result > sum.low) least = std::max(least, (result << sum.bits) - terms);
    if (result < sum.high) most = std::min(most, ((result + 1) << sum.bits) - 1 - terms);
  }
  sum.start = least;
  // The terms may wrap on their way, as long as the whole doesn't.
  const auto reach = [&](auto extreme) {
    return sum.start + UINT8_MAX * (extreme(sum.left_factor, std::int64_t{0}) +
                                    extreme(sum.right_factor, std::int64_t{0}));
  };
  return least <= most && reach(std::ranges::min) >= INT32_MIN && reach(std::ranges::max) <= INT32_MAX;
}

}  // namespace

std::optional<ByteSum> byte_sum_of(Expr value) {
  const std::vector<Expr> loads =
      value.type() == DType::uint8 ? find_all(value, Op::load) : std::vector<Expr>{};
  if (loads.size() != 2 || loads[0].type() != DType::uint8 || loads[1].type() != DType::uint8)
    return std::nullopt;
  ByteSum sum{loads[0], loads[1]};
  const double left = slope_of(value, sum.left);
  const double right = slope_of(value, sum.right);
  if (!(std::abs(left) + std::abs(right) < byte_values)) return std::nullopt;

  const Shape pairs{byte_values, byte_values};
  const Index at = indices(pairs);
  const Expr of_pair =
      substitute(value, {{sum.left, cast(DType::uint8, at[0])}, {sum.right, cast(DType::uint8, at[1])}});
  const std::span<const std::byte> results = tabulate(pairs, of_pair, "")->data->bytes();
  const auto [low, high] = std::ranges::minmax(results);
  sum.low = static_cast<int>(low);
  sum.high = static_cast<int>(high);
  // The floats' own errors may call for a factor beside the nearest.
  for (sum.bits = most_bits; sum.bits > most_bits - 4; --sum.bits) {
    for (const int left_error : {0, -1, 1, -2, 2}) {
      for (const int right_error : {0, -1, 1, -2, 2}) {
        sum.left_factor = std::llround(std::ldexp(left, sum.bits)) + left_error;
        sum.right_factor = std::llround(std::ldexp(right, sum.bits)) + right_error;
        if (find_start(sum, results)) return sum;
      }
    }
  }
  return std::nullopt;
}

}  // namespace onnx2cpp::codegen::cpu
