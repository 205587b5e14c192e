#include "rmodel/ir/expr.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "rmodel/ir/bounds.hpp"
#include "rmodel/ir/context.hpp"
#include "rmodel/ir/descent.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/simplify.hpp"
#include "rmodel/ir/traverse.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::ir {
namespace {

Bits evaluate_once(Op op, DType type, const std::vector<Expr>& operands) {
  std::array<const Bits*, 3> values{};
  for (std::size_t position = 0; position < operands.size(); ++position)
    values[position] = &operands[position]->payload;
  Bits result = 0;
  evaluate(op, type, operands.back().type(), {values.data(), operands.size()}, &result, 1);
  return result;
}

// Literals are int64 or float64, so those two yield first.
int literal_rank(Expr value) {
  if (!value.is_constant()) return 3;
  return value.type() == DType::int64 ? 0 : value.type() == DType::float64 ? 1 : 2;
}

void unify(Expr& left, Expr& right) {
  if (left.type() == right.type()) return;
  Expr& yielding = literal_rank(left) < literal_rank(right) ? left : right;
  const DType type = (&yielding == &left ? right : left).type();
  const Expr converted = cast(type, yielding);
  if (!yielding.is_constant() || (!is_float(type) && converted.as_double() != yielding.as_double())) {
    fail("operands of types {} and {} can't be combined", name_of(left.type()), name_of(right.type()));
  }
  yielding = converted;
}

bool is_commutative(Op op) {
  constexpr std::array ops{Op::add,   Op::mul,         Op::min,        Op::max,     Op::bit_and,
                           Op::equal, Op::logical_and, Op::logical_or, Op::bit_xor, Op::bit_or};
  return std::find(ops.begin(), ops.end(), op) != ops.end();
}

bool accepts(Op op, DType type) {
#define ONNX2CPP_CASE(name) case Op::name:
  if (op != Op::select && type != compute_type(type)) return false;
  switch (op) {
    // clang-format off
    ONNX2CPP_ARITHMETIC_OPS(ONNX2CPP_CASE) ONNX2CPP_SIGN_OPS(ONNX2CPP_CASE) return type != DType::boolean;
    ONNX2CPP_BITWISE_OPS(ONNX2CPP_CASE) return is_integer(type);
    ONNX2CPP_MATH_OPS(ONNX2CPP_CASE) case Op::fma: return is_float(type);
    // clang-format on
    case Op::logical_and:
    case Op::logical_or:
    case Op::logical_not: return type == DType::boolean;
    default: return true;
  }
#undef ONNX2CPP_CASE
}

bool gives_truth(Op op) { return op >= Op::equal && op <= Op::logical_not; }

bool all_constant(const std::vector<Expr>& values) {
  return std::all_of(values.begin(), values.end(), [](Expr value) { return value.is_constant(); });
}

// The element at a constant index of a constant, or of a tensor of sizes.
Expr known_element(const Buffer& buffer, const Index& index) {
  if ((!buffer.data && buffer.elements.empty()) || !all_constant(index)) return {};
  const bool is_offset = index.size() != buffer.shape.size();
  const std::int64_t position = *(is_offset ? index[0] : linearize(index, buffer.shape)).as_int();
  const auto count = buffer.data ? buffer.data->size() : static_cast<std::int64_t>(buffer.elements.size());
  // Outside the data, a mask that is yet to come discards the value.
  if (position < 0 || position >= count) return Expr::from_bits(buffer.type, 0);
  if (!buffer.data) return buffer.elements[static_cast<std::size_t>(position)];
  return Expr::from_bits(buffer.type, read_element(buffer.type, buffer.data->bytes().data(), position));
}

Expr with_mask(Expr value, Expr mask) {
  if (!value->reads_memory) return value;
  return rewrite(value, [&](Expr node) {
    if (node.op() != Op::load && node.op() != Op::checked) return node;
    // A scalar is always in range.
    if (node.op() == Op::load && node->buffer->shape.empty()) return node;
    std::vector<Expr> operands = node->operands;
    operands[0] = operands[0] && mask;
    return with_operands(node, std::move(operands));
  });
}

}  // namespace

Expr::Expr(double value) : Expr(from_bits(DType::float64, std::bit_cast<Bits>(value))) {}

Expr Expr::from_bits(DType type, Bits bits) {
  return Context::current().intern({.op = Op::constant, .type = type, .payload = bits});
}

std::optional<std::int64_t> Expr::as_int() const {
  if (!is_constant() || is_float(type())) return std::nullopt;
  return static_cast<std::int64_t>(node_->payload);
}

std::optional<double> Expr::as_double() const {
  if (!is_constant()) return std::nullopt;
  if (type() == DType::int64) return static_cast<double>(static_cast<std::int64_t>(node_->payload));
  return std::bit_cast<double>(evaluate_once(Op::cast, DType::float64, {*this}));
}

Expr unsimplified(Op op, DType type, std::vector<Expr> operands) {
  return Context::current().intern({.op = op, .type = type, .operands = std::move(operands)});
}

Expr constant(DType type, double value) { return cast(type, Expr(value)); }
Expr lowest(DType type) {
  return type == DType::boolean ? Expr(false) : constant(type, -std::numeric_limits<double>::infinity());
}
Expr highest(DType type) { return constant(type, std::numeric_limits<double>::infinity()); }

Expr new_dim(DimKind kind, Expr bound) {
  Context& context = Context::current();
  return context.intern({.op = Op::dim,
                         .type = DType::int64,
                         .operands = bound.defined() ? std::vector{bound} : std::vector<Expr>{},
                         .payload = context.add_dim(),
                         .dim_kind = kind});
}

Expr index(std::size_t position, Expr extent) {
  if (position >= max_index_positions) fail("a step would have more than {} axes", max_index_positions);
  if (extent.is(1)) return 0;
  return Context::current().intern(
      {.op = Op::index, .type = DType::int64, .operands = {extent}, .payload = position});
}

Index indices(const Shape& shape, std::size_t first_position) {
  Index result;
  for (const Expr extent : shape) result.push_back(index(first_position + result.size(), extent));
  return result;
}

Expr revealed(Expr value) {
  return rewrite(value, [](Expr node) {
    const Expr element =
        node.op() == Op::load
            ? known_element(*node->buffer, {node->operands.begin() + 1, node->operands.end()})
            : Expr();
    return element.defined() ? select(node.operand(0), element, Expr::from_bits(node.type(), 0)) : node;
  });
}

Expr load(const Buffer* buffer, const Index& index, Expr mask) {
  ensure(index.size() == buffer->shape.size() || index.size() == 1,
         "a load has an index per axis, or an offset");
  const Expr zero = Expr::from_bits(buffer->type, 0);
  const bool is_empty =
      std::any_of(buffer->shape.begin(), buffer->shape.end(), [](Expr e) { return e.is(0); });
  if (mask.is(0) || is_empty) return zero;
  if (const Expr element = buffer->is_trained() ? Expr() : known_element(*buffer, index); element.defined())
    return select(mask, element, zero);
  std::vector<Expr> operands{mask};
  for (const Expr position : index) operands.push_back(cast(DType::int64, position));
  return Context::current().intern({.op = Op::load,
                                    .type = buffer->type,
                                    .operands = std::move(operands),
                                    .payload = buffer->id,
                                    .buffer = buffer});
}

Expr checked(Expr value, Expr extent, Expr mask) {
  value = cast(DType::int64, value);
  if (mask.is(0)) return 0;
  if (in_range(value, extent).is(1)) return value;
  return unsimplified(Op::checked, DType::int64, {mask, value, extent});
}

Expr apply(Op op, std::vector<Expr> operands) {
  if (operands.size() >= 2) unify(operands[operands.size() - 2], operands.back());
  const DType operand_type = operands.back().type();
  if (!accepts(op, operand_type)) fail("'{}' isn't defined on {}", name_of(op), name_of(operand_type));
  if (op == Op::select && operands[0].type() != DType::boolean) {
    fail("a condition must be bool, not {}", name_of(operands[0].type()));
  }
  const DType type = gives_truth(op) ? DType::boolean : operand_type;
  if (all_constant(operands)) return Expr::from_bits(type, evaluate_once(op, type, operands));
  if (is_commutative(op) && operands[0].is_constant()) std::swap(operands[0], operands[1]);
  if (operand_type == DType::int64) {
    if (const Expr simpler = simplify_int64(op, operands); simpler.defined()) return simpler;
  }
  if (const Expr simpler = simplify_scalar(op, operands); simpler.defined()) return simpler;
  return unsimplified(op, type, std::move(operands));
}

Expr cast(DType type, Expr value) {
  if (value.type() == type) return value;
  ensure(type == storage_type(type), "expressions have storage types");
  if (value.is_constant()) return Expr::from_bits(type, evaluate_once(Op::cast, type, {value}));
  const Expr simpler = simplify_cast(type, value);
  return simpler.defined() ? simpler : unsimplified(Op::cast, type, {value});
}

Expr bitcast(DType type, Expr value) {
  if (value.type() == type) return value;
  ensure(byte_size(type) == byte_size(value.type()), "a bitcast keeps the size");
  if (value.is_constant()) return Expr::from_bits(type, evaluate_once(Op::bitcast, type, {value}));
  return value.op() == Op::bitcast ? bitcast(type, value.operand(0))
                                   : unsimplified(Op::bitcast, type, {value});
}

Expr select(Expr condition, Expr then, Expr otherwise) {
  return apply(Op::select, {condition, then, otherwise});
}

Expr masked(Expr condition, Expr then, Expr otherwise) {
  return select(condition, condition.is_constant() ? then : with_mask(then, condition), otherwise);
}

Expr choose(Expr condition, Expr then, Expr otherwise) {
  return masked(condition, then, condition.is_constant() ? otherwise : with_mask(otherwise, !condition));
}

}  // namespace onnx2cpp::ir
