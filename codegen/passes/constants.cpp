#include <algorithm>
#include <optional>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/passes/passes.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/interpreter.hpp"
#include "rmodel/ir/traverse.hpp"
#include "runtime/checksum.hpp"

namespace onnx2cpp::codegen {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

// Each entry point folds its own weights, which must not be held more than once.
const Buffer* folded_weights(const Map& map, FoldedWeights& known) {
  const TensorData data = fold({Step{map}}, {map.output})[0];
  const std::span<const std::byte> bytes = data.bytes();
  const std::uint64_t sum = onnx2cpp_runtime::checksum(bytes.data(), bytes.size());
  for (auto [entry, end] = known.equal_range(sum); entry != end; ++entry) {
    const TensorData& other = *entry->second->data;
    if (other.shape() == data.shape() && other.lineage() == data.lineage() &&
        std::ranges::equal(other.bytes(), bytes))
      return entry->second;
  }
  return known.emplace(sum, new_constant(data, map.output->name))->second;
}

// The index along which the step's data lie in sequence, which the innermost loop will follow.
Expr innermost_index(const Step& step) {
  const Index kept = indices(*shape_of(step));
  if (const auto* reduce = step.as<Reduce>()) {
    for (const Expr node : find_all(reduce->value, Op::load)) {
      for (const Expr position : indices(reduce->reduced, kept.size())) {
        if (!node->buffer->data && stride_of(node.operand(1), position) == Expr(1)) return position;
      }
    }
  }
  return kept.empty() ? Expr(0) : kept.back();
}

Expr in_sequence(Expr node, Expr innermost) {
  const Expr offset = node.operand(1);
  const std::optional<Expr> stride = stride_of(offset, innermost);
  if (stride == Expr(0) || stride == Expr(1) || !is_fixed(offset) || offset->reads_memory) return node;
  Index axes = find_all(offset, Op::index);
  std::sort(axes.begin(), axes.end(), [&](Expr a, Expr b) {
    return std::pair(a == innermost, a->payload) < std::pair(b == innermost, b->payload);
  });
  Shape shape;
  Substitution renumbering;
  for (const Expr axis : axes) {
    renumbering.emplace(axis, index(shape.size(), axis.operand(0)));
    shape.push_back(axis.operand(0));
  }
  const Expr elements = product(node->buffer->shape);
  if (typical(shape) > std::max(typical(elements), tuned::largest_free_table)) return node;
  const Expr source = substitute(offset, renumbering);
  const Buffer* table =
      tabulate(shape, load(node->buffer, {source}, in_range(source, elements)), node->buffer->name);
  return load(table, {linearize(axes, shape)}, node.operand(0));
}

}  // namespace

void arrange_constants(Program& program, FoldedWeights& known) {
  const StepOrder order(program);
  Renaming folded;
  for (std::size_t position = 0; position < order.size(); ++position) {
    auto* multiply = order[position].as<MatMul>();
    const Map* writer = multiply != nullptr ? order.map_behind(multiply->right) : nullptr;
    if (writer == nullptr || !folds_as_weights(*writer)) continue;
    const Buffer*& weights = folded[multiply->right];
    if (weights == nullptr) weights = folded_weights(*writer, known);
    multiply->right = weights;
  }
  remove_dead_steps(program);

  for_each_block(program.body, [](Block& block) {
    for (Step& step : block.steps) {
      const Expr innermost = shape_of(step) != nullptr ? innermost_index(step) : Expr(0);
      if (innermost.is_constant()) continue;
      transform_expressions(step, [&](Expr value) {
        return rewrite(value, [&](Expr node) {
          return node.op() == Op::load && node->buffer->data ? in_sequence(node, innermost) : node;
        });
      });
    }
  });
}

}  // namespace onnx2cpp::codegen
