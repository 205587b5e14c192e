#include "rmodel/ir/index_math.hpp"

#include <algorithm>

#include "rmodel/ir/polynomial.hpp"
#include "rmodel/ir/ranges.hpp"
#include "rmodel/ir/traverse.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::ir {
namespace {

bool is_index_division(Expr node) {
  return (node.op() == Op::floor_div || node.op() == Op::floor_mod) && node->index_mask != 0;
}

std::size_t count_divisions(Expr value) {
  const std::vector<Expr> nodes = post_order({value});
  return static_cast<std::size_t>(std::count_if(nodes.begin(), nodes.end(), is_index_division));
}

Shape prefix_products(const Shape& shape) {
  Shape products{1};
  for (const Expr extent : shape) products.push_back(products.back() * extent);
  return products;
}

template <class Sequence>
Sequence slice(const Sequence& values, std::size_t begin, std::size_t end) {
  return {values.begin() + static_cast<std::ptrdiff_t>(begin),
          values.begin() + static_cast<std::ptrdiff_t>(end)};
}

}  // namespace

// Writing x mod d as x - d * floor(x / d) lets the quotients of a split index cancel.
Expr recombine(Expr offset) {
  const Polynomial sum = Polynomial::of(offset);
  Expr expanded = 0;
  bool has_remainder = false;
  for (const Term& term : sum.terms()) {
    Expr value = term.coefficient;
    for (const Expr atom : term.atoms) {
      const bool expands = atom.op() == Op::floor_mod && is_index_division(atom) && atom.operand(1).is_size();
      has_remainder |= expands;
      value =
          value *
          (expands ? atom.operand(0) - atom.operand(1) * floor_div(atom.operand(0), atom.operand(1)) : atom);
    }
    expanded = expanded + value;
  }
  return has_remainder && count_divisions(expanded) < count_divisions(offset) ? recombine(expanded) : offset;
}

Expr product(const Shape& shape) { return prefix_products(shape).back(); }

std::optional<std::vector<std::int64_t>> static_shape(const Shape& shape) {
  std::vector<std::int64_t> extents;
  for (const Expr extent : shape) {
    if (!extent.is_constant()) return std::nullopt;
    extents.push_back(*extent.as_int());
  }
  return extents;
}

Shape to_shape(const std::vector<std::int64_t>& extents) { return {extents.begin(), extents.end()}; }

Expr linearize(const Index& index, const Shape& shape) {
  ensure(index.size() == shape.size(), "an index has its shape's rank");
  Expr offset = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) offset = offset * shape[axis] + index[axis];
  return recombine(offset);
}

Index delinearize(Expr offset, const Shape& shape) {
  Index result(shape.size(), 0);
  const auto is_unit = [](Expr extent) { return extent.is(1); };
  const auto outermost =
      static_cast<std::size_t>(std::find_if_not(shape.begin(), shape.end(), is_unit) - shape.begin());
  for (std::size_t axis = shape.size(); axis-- > outermost;) {
    result[axis] = axis == outermost ? offset : floor_mod(offset, shape[axis]);
    if (axis != outermost) offset = floor_div(offset, shape[axis]);
  }
  return result;
}

Index reshape_index(const Index& index, const Shape& from, const Shape& to) {
  const Shape from_products = prefix_products(from);
  const Shape to_products = prefix_products(to);
  Index result;
  std::size_t done = 0;
  const auto convert_until = [&](std::size_t from_end, std::size_t to_end) {
    const Expr offset = linearize(slice(index, done, from_end), slice(from, done, from_end));
    const Index part = delinearize(offset, slice(to, result.size(), to_end));
    result.insert(result.end(), part.begin(), part.end());
    done = from_end;
  };
  for (std::size_t end = 1; end < from.size(); ++end) {
    const auto unconverted = to_products.begin() + static_cast<std::ptrdiff_t>(result.size());
    const auto match = std::find(unconverted, to_products.end(), from_products[end]);
    if (match != to_products.end()) convert_until(end, static_cast<std::size_t>(match - to_products.begin()));
  }
  convert_until(from.size(), to.size());
  return result;
}

std::optional<Expr> exact_quotient(Expr value, Expr divisor) {
  const auto quotient = Polynomial::of(value).divided_by(Polynomial::of(divisor));
  return quotient ? std::optional(quotient->to_expr()) : std::nullopt;
}

std::optional<Expr> stride_of(Expr value, Expr variable) {
  if ((value->index_mask & variable->index_mask) == 0) return Expr(0);
  const auto linear = Polynomial::of(value).linear_in(variable);
  if (!linear) return std::nullopt;
  const Expr stride = linear->slope.to_expr();
  const std::uint64_t others = stride->index_mask | linear->rest.to_expr()->index_mask;
  return (others & variable->index_mask) == 0 ? std::optional(stride) : std::nullopt;
}

std::optional<Expr> upper_bound(Expr value) {
  const Expr bound = range_of(value, entry_size_itself).high;
  return bound.defined() ? std::optional(bound) : std::nullopt;
}

}  // namespace onnx2cpp::ir
