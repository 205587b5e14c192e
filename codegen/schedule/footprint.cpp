#include "codegen/schedule/footprint.hpp"

#include <algorithm>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

// An end that the analysis can't give is that of `limits`.
Range range_within(Expr value, const Region& tile, const Range& limits) {
  const Range range = range_of(value, [&](Expr node) -> std::optional<Range> {
    if (node.op() == Op::index && node->payload < tile.size()) return tile[node->payload];
    return node.is_size() && node.type() == DType::int64 ? std::optional(Range{node, node}) : std::nullopt;
  });
  return {range.low.defined() ? max(range.low, limits.low) : limits.low,
          range.high.defined() ? min(range.high, limits.high) : limits.high};
}

}  // namespace

Region footprint(Expr load, const Region& tile, const Shape& shape) {
  Region region;
  for (const Expr position : delinearize(offset_of(load), shape))
    region.push_back(range_within(position, tile, {0, shape[region.size()] - 1}));
  return region;
}

std::vector<Expr> loads_of(const Step& stage) {
  std::vector<Expr> roots = expressions_of(stage);
  if (const auto* product = stage.as<MatMul>()) {
    const Expr row = index(0, product->rows);
    const Expr term = index(1, product->depth);
    Index at = product->view ? delinearize(row, product->view->rows) : Index{row};
    for (const Expr part : product->view ? delinearize(term, product->view->depth) : Index{term})
      at.push_back(part);
    const Expr right_row = floor_div(row, product->rows_per_matrix) * product->depth + term;
    roots = {reindexed(left_factor(*product, DType::float32), at),
             load(product->right, {right_row * product->columns + index(2, product->columns)})};
  }
  std::vector<Expr> nodes = post_order(roots);
  std::erase_if(nodes, [](Expr node) { return node.op() != Op::load; });
  return nodes;
}

// Intervals lose what two terms have in common, so the row itself is taken off before they are applied.
Halo halo_of(Expr load, Expr rows, Expr width) {
  if (offset_in_row(load, rows, width)) return {};
  const Expr last = max(rows - 1, 0);
  const Range distance =
      range_within(floor_div(offset_of(load) - index(0, rows) * width, width), {}, {-last, last});
  return {max(-distance.low, 0), max(distance.high, 0)};
}

Halo halo_of_strips(Expr load, Expr rows, std::int64_t width, std::int64_t strip_rows) {
  Halo halo;
  if (offset_in_row(load, rows, width)) return halo;
  const Expr first = index(0, exact_quotient(rows, strip_rows).value()) * strip_rows;
  for (std::int64_t row = 0; row < strip_rows; ++row) {
    const Substitution moved{{index(0, rows), first + row}};
    if (substitute(load.operand(0), moved).is(0)) continue;
    const Expr distance = floor_div(substitute(offset_of(load), moved) - first * width, width);
    const auto bounded = [](std::int64_t value) { return std::clamp(value, -max_dimension, max_dimension); };
    halo = {max(halo.before, -bounded(distance->low)),
            max(halo.after, bounded(distance->high) - strip_rows + 1)};
  }
  return halo;
}

}  // namespace onnx2cpp::codegen
