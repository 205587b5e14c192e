#include "rmodel/ir/index_math.hpp"

#include <algorithm>

#include "rmodel/ir/polynomial.hpp"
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

Expr bound_from_operands(Expr node, Expr first, Expr last) {
  const bool both = first.defined() && last.defined();
  switch (node.op()) {
    case Op::add: return both ? first + last : Expr();
    case Op::mul:
      return both && node.operand(0)->low >= 0 && node.operand(1)->low >= 0 ? first * last : Expr();
    case Op::min: return both ? min(first, last) : first.defined() ? first : last;
    case Op::max:
    case Op::select: return both ? max(first, last) : Expr();
    case Op::floor_div:
      if (!first.defined() || node.operand(1)->low < 0) return {};
      return node.operand(1).is_entry_size() ? floor_div(first, node.operand(1)) : max(first, 0);
    case Op::floor_mod: return node.operand(1)->low >= 0 ? last : Expr();
    case Op::checked: return last;
    default: return {};
  }
}

// A size that goes through floats, as Resize's does. Scaling and rounding never reverse an order, so the same
// steps take a bound to a bound.
Expr bound_through_floats(Expr value, const Substitution& bounds) {
  std::vector<std::pair<Expr, std::size_t>> steps;  // Each with the position of its operand that varies.
  do {
    const Op op = value.op();
    const std::size_t varying = op == Op::mul && value.operand(0).is_constant() ? 1 : 0;
    const bool scales = (op == Op::mul || op == Op::div) && value.operand(1 - varying).as_double() > 0.0;
    const bool shifts = (op == Op::add || op == Op::sub) && value.operand(1).is_constant();
    if (!scales && !shifts && op != Op::cast && op != Op::floor && op != Op::ceil && op != Op::round)
      return {};
    steps.emplace_back(value, varying);
    value = value.operand(varying);
  } while (is_float(value.type()));
  if (steps.size() == 1 || value.type() != DType::int64) return {};
  Expr bound = bounds.at(value);
  for (auto step = steps.rbegin(); step != steps.rend() && bound.defined(); ++step) {
    std::vector<Expr> operands = step->first->operands;
    operands[step->second] = bound;
    bound = with_operands(step->first, operands);
  }
  return bound;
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
  Substitution bounds;
  const auto bound_of = [&](Expr node) { return node.type() == DType::int64 ? bounds.at(node) : Expr(); };
  for (const Expr node : post_order({value})) {
    if (node.type() != DType::int64) continue;
    Expr bound;
    if (node.is_entry_size()) {
      bound = node;
    } else if (node.op() == Op::dim || node.op() == Op::index) {
      bound = upper_bound(node.operand(0) - (node.op() == Op::index ? 1 : 0)).value_or(Expr());
    } else if (node.op() == Op::cast) {
      bound = bound_through_floats(node, bounds);
    } else if (node->operands.size() >= 2) {
      bound = bound_from_operands(node, bound_of(node.operand(node->operands.size() - 2)),
                                  bound_of(node->operands.back()));
    }
    if (!bound.defined() && node->high < max_dimension) bound = node->high;
    bounds.emplace(node, bound);
  }
  return bounds.at(value).defined() ? std::optional(bounds.at(value)) : std::nullopt;
}

}  // namespace onnx2cpp::ir
