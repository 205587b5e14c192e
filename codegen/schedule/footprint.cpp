#include "codegen/schedule/footprint.hpp"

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

}  // namespace onnx2cpp::codegen
