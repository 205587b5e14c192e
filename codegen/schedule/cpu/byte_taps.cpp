#include "codegen/schedule/cpu/byte_taps.hpp"

#include <algorithm>

#include "codegen/passes/analysis.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/simplify.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

using Conditions = std::vector<Expr>;

// Looks through the selections that give `otherwise` by a condition on indices, and notes those.
Expr selected(Expr value, Expr otherwise, Conditions& conditions) {
  for (; value.op() == Op::select && value.operand(2) == otherwise && !value.operand(0)->reads_memory;
       value = value.operand(1)) {
    for (const Expr part : conjuncts_of(value.operand(0))) conditions.push_back(part);
  }
  return value;
}

// Undefined unless the float is a uint8 without an index.
Expr as_zero_point(Expr number) {
  const Expr byte = number.op() == Op::cast ? number.operand(0) : cast(DType::uint8, number);
  return byte.type() == DType::uint8 && byte->index_mask == 0 && cast(DType::float32, byte) == number
             ? byte
             : Expr();
}

std::optional<ByteTap> tap_of(Expr factor, Expr weight, Conditions conditions) {
  if (weight.op() != Op::load || !weight->buffer->data || !weight.operand(0).is(1)) return std::nullopt;
  factor = selected(factor, constant(DType::float32, 0), conditions);
  const bool is_centered = factor.op() == Op::sub;
  const Expr zero_point = is_centered ? as_zero_point(factor.operand(1)) : constant(DType::uint8, 0);
  if (is_centered) factor = factor.operand(0);
  if (!zero_point.defined() || factor.op() != Op::cast) return std::nullopt;
  const Expr byte = selected(factor.operand(0), zero_point, conditions);
  if (byte.op() != Op::load || byte.type() != DType::uint8 || byte->buffer->data ||
      byte.operand(0)->reads_memory || offset_of(byte)->reads_memory)
    return std::nullopt;
  // A masked load gives the byte 0.
  for (const Expr part : conjuncts_of(byte.operand(0))) {
    if (part.is(1) || std::ranges::count(conditions, part) != 0) continue;
    if (!zero_point.is(0)) return std::nullopt;
    conditions.push_back(part);
  }
  return ByteTap{byte->buffer, offset_of(byte), zero_point, weight, std::move(conditions)};
}

bool is_byte_load(Expr node) { return node.op() == Op::load && node.type() == DType::uint8; }

}  // namespace

std::vector<ByteTap> taps_of(Expr value) {
  if (value.type() != DType::float32) return {};
  std::vector<ByteTap> taps;
  for (std::vector<std::pair<Expr, Conditions>> pending{{value, {}}}; !pending.empty();) {
    auto [part, conditions] = std::move(pending.back());
    pending.pop_back();
    part = selected(part, constant(DType::float32, 0), conditions);
    if (part.op() == Op::add) {
      for (const Expr term : part->operands) pending.emplace_back(term, conditions);
    } else if (part.op() == Op::mul || part.op() == Op::fma) {
      std::optional<ByteTap> tap = tap_of(part.operand(0), part.operand(1), conditions);
      if (!tap) tap = tap_of(part.operand(1), part.operand(0), conditions);
      if (!tap) return {};
      taps.push_back(*std::move(tap));
      if (part.op() == Op::fma) pending.emplace_back(part.operand(2), conditions);
    } else if (!part.is(0)) {
      return {};
    }
    if (std::ssize(taps) + std::ssize(pending) > tuned::most_byte_taps + 1) return {};
  }
  return taps;
}

Expr sum_of_taps(const Nest& nest) {
  const std::vector<Expr> nodes = post_order({nest.value});
  if (std::ranges::none_of(nodes, is_byte_load)) return {};
  if (nest.reduced.empty()) {
    const auto sum =
        std::find_if(nodes.rbegin(), nodes.rend(), [](Expr node) { return taps_of(node).size() > 1; });
    return sum == nodes.rend() ? Expr() : *sum;
  }
  const std::int64_t terms = product(nest.reduced).as_int().value_or(0);
  if (nest.combine != Combine::sum || terms > tuned::most_byte_taps || taps_of(nest.value).empty()) return {};
  Expr sum;
  for (std::int64_t position = 0; position < terms; ++position) {
    Index at = indices(nest.shape);
    for (const Expr part : delinearize(position, nest.reduced)) at.push_back(part);
    const Expr term = substitute_indices(nest.value, at);
    sum = sum.defined() ? sum + term : term;
  }
  return sum;
}

}  // namespace onnx2cpp::codegen::cpu
