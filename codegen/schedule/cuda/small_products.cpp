#include <algorithm>
#include <cmath>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/passes/passes.hpp"
#include "codegen/schedule/cuda/scheduler.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cuda {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

bool may_unroll(const MatMul& product) {
  const std::int64_t depth = product.depth.as_int().value_or(0);
  return depth > 0 && depth <= tuned::deepest_unrolled_product &&
         exact_quotient(product.rows, product.rows_per_matrix) &&
         !(has_packed_right(product) && product.rows == product.rows_per_matrix);
}

bool pays_to_unroll(const MatMul& product) {
  return product.depth->high <= tuned::longest_unrolled_sum ||
         likely(product.rows * product.depth * product.columns).value_or(INT64_MAX) <=
             tuned::most_unrolled_product;
}

// Takes in the Map that only lays the operand out.
Expr factor_at(const Buffer* buffer, Expr offset, const StepOrder& order, Step& step) {
  const Expr stored = load(buffer, {offset});
  const Map* map = order.map_behind(buffer);
  if (map == nullptr || reads_variable(map->value)) return stored;
  const Expr element = element_of(*map, stored);
  if (!is_worth_repeating(element, 2)) return stored;
  credit_nodes(step, order[order.writers_of(buffer).front()].nodes);
  return element;
}

Map unrolled(const MatMul& product, const StepOrder& order, Step& step) {
  const Shape shape{*exact_quotient(product.rows, product.rows_per_matrix), product.rows_per_matrix,
                    product.columns};
  const Index at = indices(shape);
  Expr sum = product.bias != nullptr ? load(product.bias, {at[2]}) : constant(DType::float32, 0);
  for (std::int64_t term = 0; term < product.depth->high; ++term) {
    sum = apply(
        Op::fma,
        {factor_at(product.left, (at[0] * shape[1] + at[1]) * product.depth + term, order, step),
         factor_at(product.right, (at[0] * product.depth + term) * shape[2] + at[2], order, step), sum});
  }
  if (!std::isinf(product.low)) sum = max(sum, double{product.low});
  return {product.output, shape, std::isinf(product.high) ? sum : min(sum, double{product.high})};
}

}  // namespace

void unroll_products(Program& program, const Scheduling& scheduling) {
  const StepOrder order(program);
  std::unordered_set<const Buffer*> results;
  for (std::size_t position = 0; position < order.size(); ++position) {
    Step& step = order[position];
    const auto* product = step.as<MatMul>();
    if (product == nullptr || !may_unroll(*product) ||
        !scheduling.chooser.decide(product->output, Knob::unrolls, pays_to_unroll(*product)))
      continue;
    results.insert(product->output);
    step.action = unrolled(*product, order, step);
  }
  if (results.empty()) return;
  remove_dead_steps(program);
  absorb_maps(program, results);
}

void absorb_maps(Program& program, const std::unordered_set<const Buffer*>& buffers) {
  const StepOrder order(program);
  for (std::size_t position = order.size(); position-- > 0;) {
    const auto* map = order[position].as<Map>();
    if (map == nullptr || !buffers.contains(map->output) || map->output->role != Role::temporary ||
        order.readers_of(map->output).size() != 1 || reads_variable(map->value))
      continue;
    const std::size_t last = order.readers_of(map->output).front();
    auto* reader = order[last].as<Map>();
    if (reader == nullptr || order.block_of(last) != order.block_of(position)) continue;
    std::vector<Expr> loads = find_all(reader->value, Op::load);
    std::erase_if(loads, [&](Expr node) { return node->buffer != map->output; });
    if (loads.size() != 1 || (loads[0].operand(0).is(1) && product(reader->shape) != product(map->shape)))
      continue;
    const Expr value =
        rewrite(reader->value, [&](Expr node) { return node == loads[0] ? element_of(*map, node) : node; });
    if (post_order({value}).size() > tuned::largest_inlined_value) continue;
    reader->value = value;
    credit_nodes(order[last], order[position].nodes);
  }
  remove_dead_steps(program);
}

}  // namespace onnx2cpp::codegen::cuda
