#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/passes.hpp"
#include "codegen/schedule/cpu/order.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/index_math.hpp"
#include "runtime/cpu/layout.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

namespace layout = onnx2cpp_runtime::layout;

// Within this, a factor may move from one side of a product to the other.
constexpr double largest_moved_factor = 1 << 20;

bool is_transposition(Expr value, const Shape& shape) {
  if (value.op() != Op::load || !value.operand(0).is(1) || value->buffer->data || reads_variable(value))
    return false;
  Shape stored = shape;
  Index at = indices(shape);
  std::swap(stored.back(), stored[shape.size() - 2]);
  std::swap(at.back(), at[shape.size() - 2]);
  return offset_of(value) == linearize(at, stored);
}

// The Map that only this product reads.
Step* own_map(const StepOrder& order, const Buffer* buffer) {
  return order.map_behind(buffer) != nullptr && order.readers_of(buffer).size() == 1
             ? &order[order.writers_of(buffer)[0]]
             : nullptr;
}

}  // namespace

void read_right_sides_in_place(Program& program, const Scheduling& scheduling) {
  const StepOrder order(program);
  bool has_changed = false;
  for (std::size_t position = 0; position < order.size(); ++position) {
    auto* product = order[position].as<MatMul>();
    if (product == nullptr || product->rows_per_matrix->low >= layout::fewest_block_rows || product->view ||
        product->depth->high > layout::longest_plain_sum || product->left == product->right ||
        !exact_quotient(product->rows, product->rows_per_matrix) || scheduling.suits_library(*product))
      continue;
    const Step* right = own_map(order, product->right);
    if (right == nullptr) continue;
    const auto& [staged, shape, value] = *right->as<Map>();
    const bool is_scaled = value.op() == Op::mul && value.operand(1).is_constant();
    const double factor = is_scaled ? std::abs(*value.operand(1).as_double()) : 1;
    const Expr source = is_scaled ? value.operand(0) : value;
    Step* left = own_map(order, product->left);
    if (shape.size() < 2 || shape.back() != product->columns || shape[shape.size() - 2] != product->depth ||
        !is_transposition(source, shape) || (is_scaled && left == nullptr) ||
        !(factor < largest_moved_factor && factor * largest_moved_factor > 1) ||
        !scheduling.chooser.decide(product->output, Knob::in_place, true))
      continue;
    if (is_scaled) left->as<Map>()->value = left->as<Map>()->value * value.operand(1);
    credit_nodes(order[position], right->nodes);
    product->right = source->buffer;
    product->is_right_transposed = has_changed = true;
  }
  if (has_changed) remove_dead_steps(program);
}

void hoist_right_sides(Program& program) {
  std::unordered_set<const Buffer*> right_sides;
  for_each_step(program.body, [&](const Step& step) {
    if (const auto* multiply = step.as<MatMul>()) right_sides.insert(multiply->right);
  });
  for_each_block(program.body, [&](Block& block) {
    for (auto step = block.steps.begin(); step != block.steps.end(); ++step) {
      const auto* map = step->as<Map>();
      if (map == nullptr || map->output->role != Role::temporary || !right_sides.contains(map->output))
        continue;
      const std::vector<const Buffer*> sources = reads_of(*step);
      const auto may_pass = [&](const Step& earlier) {
        const std::vector<const Buffer*> written = writes_of(earlier);
        return !written.empty() && std::ranges::find_first_of(written, sources) == written.end();
      };
      auto place = step;
      while (place != block.steps.begin() && static_cast<std::size_t>(step - place) < tuned::furthest_move &&
             may_pass(*(place - 1)))
        --place;
      std::rotate(place, step, step + 1);
    }
  });
}

}  // namespace onnx2cpp::codegen::cpu
