#include "codegen/schedule/byte_functions.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "codegen/passes/analysis.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

constexpr int longest_function = 16;  // In operations.

/// What a value does to the deepest byte that it is made of, with constants alone.
struct ByteFunction {
  Expr byte;
  Expr of_index;  ///< The value, for the byte that index 0 is.

  static Expr variable() { return cast(DType::uint8, index(0, byte_values)); }
};

std::optional<ByteFunction> function_of(Expr value) {
  Expr byte;
  Expr part = value;
  for (int depth = 0; depth < longest_function && part.op() >= Op::cast; ++depth) {
    if (std::ranges::count_if(part->operands, [](Expr operand) { return !operand.is_constant(); }) != 1)
      break;
    part = *std::ranges::find_if_not(part->operands, &Expr::is_constant);
    if (part.type() == DType::uint8) byte = part;
  }
  if (!byte.defined()) return std::nullopt;
  return ByteFunction{byte, substitute(value, {{byte, ByteFunction::variable()}})};
}

TensorData values_of(Expr of_index) {
  return *tabulate({byte_values}, cast(DType::float32, of_index), "")->data;
}

// Undefined unless the node is a byte plus a whole number.
Expr as_shift(Expr node) {
  const bool may_be = node.type() == DType::uint8
                          ? node.op() == Op::cast
                          : node.type() == DType::float32 && (node.op() == Op::add || node.op() == Op::sub);
  const std::optional<ByteFunction> function = may_be ? function_of(node) : std::nullopt;
  if (!function) return {};
  const TensorData values = values_of(function->of_index);
  const auto first = values.at<float>(0);
  if (!(std::abs(first) <= byte_values) || first != std::floor(first)) return {};
  const auto shifted = [&](Expr byte) {
    return cast(node.type(), cast(DType::float32, byte) - (0.0 - first));
  };
  return std::ranges::equal(values.bytes(), values_of(shifted(ByteFunction::variable())).bytes())
             ? shifted(function->byte)
             : Expr();
}

bool is_maximum(Expr node) { return node.op() == Op::max && !node.operand(1).is_constant(); }

// Equal neighbours could be zeros of both signs.
bool rises(const ByteFunction& function) {
  const TensorData values = values_of(function.of_index);
  for (std::int64_t byte = 1; byte < byte_values; ++byte) {
    if (!(values.at<float>(byte - 1) < values.at<float>(byte))) return false;
  }
  return true;
}

// Undefined unless the node is a maximum of such a function's values, and of a pool's padding.
Expr as_function_of_maximum(Expr node) {
  const Expr padding = lowest(DType::float32);
  std::optional<ByteFunction> first;
  Expr sample;
  Expr largest;
  Expr has_any = false;
  for (Expr term : compared_in(node)) {
    const bool is_padded = term.op() == Op::select && term.operand(2) == padding;
    const Expr is_inside = is_padded ? term.operand(0) : Expr(true);
    if (is_padded) term = term.operand(1);
    const std::optional<ByteFunction> function = function_of(term);
    if (!function || (first ? function->of_index != first->of_index : !rises(*function))) return {};
    const Expr byte = select(is_inside, function->byte, constant(DType::uint8, 0));
    largest = first ? max(largest, byte) : byte;
    has_any = has_any || is_inside;
    first = function;
    sample = term;
  }
  return select(has_any, substitute(sample, {{first->byte, largest}}), padding);
}

}  // namespace

std::vector<Expr> compared_in(Expr value) {
  std::vector<Expr> terms;
  for (std::vector<Expr> pending{value}; !pending.empty();) {
    const Expr next = pending.back();
    pending.pop_back();
    if (is_maximum(next) && std::ssize(terms) + std::ssize(pending) < tuned::largest_unrolled_window) {
      pending.insert(pending.end(), {next.operand(1), next.operand(0)});
    } else {
      terms.push_back(next);
    }
  }
  return terms;
}

Expr simplify_byte_functions(Expr value) {
  const std::vector<Expr> nodes = post_order({value});
  if (std::ranges::none_of(nodes, [](Expr node) { return node.type() == DType::uint8; })) return value;
  // The outermost of them is taken, which has all the terms.
  Substitution pools;
  for (const Expr node : nodes) {
    const Expr pool =
        is_maximum(node) && node.type() == DType::float32 ? as_function_of_maximum(node) : Expr();
    if (pool.defined()) pools.emplace(node, pool);
  }
  return rewrite(substitute(value, pools), [](Expr node) {
    const Expr shift = as_shift(node);
    return shift.defined() ? shift : node;
  });
}

}  // namespace onnx2cpp::codegen::cpu
