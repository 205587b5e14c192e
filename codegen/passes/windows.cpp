#include <algorithm>
#include <numeric>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/passes.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/simplify.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

// A window slides: some index moves with both a kept axis and one of these reduced ones.
bool slides(const Reduce& reduce, std::uint64_t along = ~std::uint64_t{0}) {
  const std::uint64_t kept = (std::uint64_t{1} << reduce.shape.size()) - 1;
  for (const Expr node : find_all(reduce.value, Op::load)) {
    for (std::size_t operand = 1; operand < node->operands.size(); ++operand) {
      const std::uint64_t used = node.operand(operand)->index_mask;
      if ((used & kept) != 0 && (used & ~kept & along) != 0) return true;
    }
  }
  return false;
}

bool is_worth_unrolling(const Reduce& reduce) {
  const auto terms = product(reduce.reduced).as_int();
  if (!terms || reduce.combine == Combine::arg_min || reduce.combine == Combine::arg_max) return false;
  return *terms <= (slides(reduce) ? tuned::largest_unrolled_window : tuned::longest_unrolled_sum) &&
         static_cast<std::size_t>(*terms) * post_order({reduce.value}).size() <= tuned::most_unrolled_nodes;
}

// No Map has been inlined yet, so the product is the operator's own.
bool is_sum_of_products(const Reduce& reduce) {
  return reduce.combine == Combine::sum && reduce.value.op() == Op::mul && is_float(reduce.value.type());
}

// The conditions without which a term of a sum is zero.
std::vector<Expr> conditions_of(Expr term) {
  if (term.op() == Op::mul && is_fixed(term.operand(1))) term = term.operand(0);
  return term.op() == Op::load ? conjuncts_of(term.operand(0)) : std::vector<Expr>{};
}

// A line of a window that lies wholly in the padding is a selection, which a back end may skip.
// The reduced axes before `first_axis` stay as they are.
Expr joined_line(const Reduce& reduce, std::int64_t first, std::int64_t count, std::size_t first_axis = 0) {
  const auto boundary = reduce.reduced.begin() + static_cast<std::ptrdiff_t>(first_axis);
  Expr total;
  std::vector<Expr> shared;
  for (std::int64_t position = first; position < first + count; ++position) {
    Index at = indices(reduce.shape);
    for (const Expr part : indices({reduce.reduced.begin(), boundary}, at.size())) at.push_back(part);
    for (const Expr part : delinearize(position, {boundary, reduce.reduced.end()})) at.push_back(part);
    const Expr term = substitute_indices(reduce.value, at);
    const std::vector<Expr> conditions = conditions_of(term);
    if (position == first) shared = conditions;
    std::erase_if(shared, [&](Expr condition) {
      return std::find(conditions.begin(), conditions.end(), condition) == conditions.end();
    });
    total = position == first ? term
            : is_sum_of_products(reduce) && term.op() == Op::mul
                ? apply(Op::fma, {term.operand(0), term.operand(1), total})
                : combined(reduce.combine, total, term);
  }
  if (reduce.combine != Combine::sum || count == 1) return total;
  return select(std::accumulate(shared.begin(), shared.end(), Expr(true), std::logical_and{}), total, 0);
}

// A convolution's lines are summed apart, which also shortens the chain of dependent operations. A pool keeps
// the plain order: a quantized average is often an exact tie, which the order would decide.
Map unrolled(const Reduce& reduce) {
  const std::int64_t terms = *product(reduce.reduced).as_int();
  std::int64_t line = reduce.value.op() == Op::mul ? 1 : terms;
  for (auto extent = reduce.reduced.rbegin(); line == 1 && extent != reduce.reduced.rend(); ++extent)
    line = *extent->as_int();
  Expr total = terms == 0 ? identity_of(reduce.combine, reduce.value.type()) : joined_line(reduce, 0, line);
  for (std::int64_t first = line; first < terms; first += line)
    total = combined(reduce.combine, total, joined_line(reduce, first, line));
  return {reduce.output, reduce.shape, total};
}

// A large filter keeps a loop over its lines.
void unroll_lines(Reduce& reduce) {
  Shape outer = reduce.reduced;
  while (!outer.empty() && outer.back().is(1)) outer.pop_back();
  if (outer.size() < 2 || reduce.value.op() != Op::mul || reduce.combine != Combine::sum) return;
  const std::int64_t line = outer.back().as_int().value_or(0);
  outer.pop_back();
  if (line < 2 || line > tuned::longest_unrolled_line ||
      !slides(reduce, std::uint64_t{1} << (reduce.shape.size() + outer.size())))
    return;
  reduce.value = joined_line(reduce, 0, line, outer.size());
  reduce.reduced = outer;
}

}  // namespace

void unroll_windows(Program& program) {
  for_each_block(program.body, [](Block& block) {
    for (Step& step : block.steps) {
      auto* reduce = step.as<Reduce>();
      if (reduce == nullptr) continue;
      if (is_worth_unrolling(*reduce)) {
        step.action = unrolled(*reduce);
      } else {
        unroll_lines(*reduce);
        if (is_sum_of_products(*reduce))
          reduce->value = own_product(reduce->value.operand(0), reduce->value.operand(1));
      }
    }
  });
}

}  // namespace onnx2cpp::codegen
