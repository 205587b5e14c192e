// A graph network multiplies, for each edge, the features of its two ends. There are fewer nodes than edges.

#include <algorithm>
#include <cmath>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/passes.hpp"
#include "codegen/schedule/cpu/loop_nests.hpp"
#include "codegen/schedule/cpu/order.hpp"
#include "rmodel/ir/index_math.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

// Some neighbouring terms of a left side.
struct Part {
  Nest nest;
  std::int64_t first;
  std::int64_t width;
  Expr source_rows{};  ///< These two are defined where the terms are a row of another tensor, which data
                       ///< choose.
  Expr source_row{};
};

std::optional<Part> part_of(const Nest& piece, const MatMul& product) {
  if (piece.shape.size() != 2 || piece.shape[0] != product.rows) return std::nullopt;
  const Index at = indices(piece.shape);
  const Expr first = piece.offset - at[0] * product.depth - at[1];
  if (!first.is_constant() || !piece.shape[1].is_constant()) return std::nullopt;
  Part part{piece, first->low, piece.shape[1]->low};
  const Expr value = piece.value;
  if (value.op() != Op::load || !value.operand(0).is(1) || value->buffer->role != Role::temporary)
    return part;
  const std::optional<Expr> row = exact_quotient(offset_of(value) - at[1], part.width);
  const std::optional<Expr> rows = exact_quotient(ir::product(value->buffer->shape), part.width);
  if (row && rows && (*row)->reads_memory && !row->uses_index(1) && typical(*rows) <= typical(product.rows)) {
    part.source_rows = *rows;
    part.source_row = *row;
  }
  return part;
}

// Empty unless two parts come from one tensor. With a single gather, the chosen rows are often the fewer.
std::vector<Part> parts_of(const Step& left, const MatMul& product) {
  std::vector<Part> parts;
  bool has_two_ends = false;
  for (const Nest& piece : simple_pieces(nest_of(left))) {
    const std::optional<Part> part = part_of(piece, product);
    if (!part) return {};
    has_two_ends |= part->source_row.defined() && std::ranges::any_of(parts, [&](const Part& other) {
                      return other.source_row.defined() && other.nest.value->buffer == piece.value->buffer;
                    });
    parts.push_back(*part);
  }
  return has_two_ends ? parts : std::vector<Part>{};
}

// Makes the step a sum of the parts' products, and gives the steps of those.
std::vector<Step> multiply_parts(Step& step, const std::vector<Part>& parts) {
  const MatMul product = *step.as<MatMul>();
  const Shape shape{product.rows, product.columns};
  const Index at = indices(shape);
  std::vector<Step> steps;
  Expr sum = product.bias != nullptr ? load(product.bias, {at[1]}) : Expr();
  for (const Part& part : parts) {
    const bool is_gathered = part.source_row.defined();
    MatMul own{.rows = is_gathered ? part.source_rows : product.rows,
               .depth = part.width,
               .columns = product.columns,
               .low = -INFINITY,
               .high = INFINITY};
    own.rows_per_matrix = own.rows;
    own.output = new_buffer(Role::temporary, DType::float32, {own.rows, own.columns}, product.output->name);
    const Shape weights{own.depth * own.columns};
    own.right = tabulate(weights, load(product.right, {indices(weights)[0] + part.first * own.columns}),
                         product.right->name);
    own.left = is_gathered ? part.nest.value->buffer
                           : new_buffer(Role::temporary, DType::float32, part.nest.shape, product.left->name);
    if (!is_gathered) steps.push_back({Map{own.left, part.nest.shape, part.nest.value}, step.nodes});
    steps.push_back({own, step.nodes});
    const Expr term = load(own.output, {(is_gathered ? part.source_row : at[0]) * own.columns + at[1]});
    sum = sum.defined() ? sum + term : term;
  }
  if (product.low != -INFINITY) sum = max(sum, double{product.low});
  if (product.high != INFINITY) sum = min(sum, double{product.high});
  step.action = Map{product.output, shape, sum};
  return steps;
}

}  // namespace

void multiply_before_gathers(Program& program, const Scheduling& scheduling) {
  const StepOrder order(program);
  Insertions insertions;
  for (std::size_t position = 0; position < order.size(); ++position) {
    const auto* product = order[position].as<MatMul>();
    if (product == nullptr || product->view || product->zero_point != nullptr || !product->right->data ||
        product->rows != product->rows_per_matrix || !product->columns.is_constant() ||
        order.readers_of(product->left).size() != 1)
      continue;
    const Map* left = order.map_behind(product->left);
    if (left == nullptr || reads_variable(left->value)) continue;
    const Step& writer = order[order.writers_of(product->left)[0]];
    const std::vector<Part> parts = parts_of(writer, *product);
    if (parts.empty() || !scheduling.chooser.decide(product->output, Knob::in_place, true)) continue;
    std::vector<Step> steps = multiply_parts(order[position], parts);
    credit_nodes(order[position], writer.nodes);
    insertions.emplace(&order[position], std::move(steps));
  }
  if (insertions.empty()) return;
  insert_steps(program, std::move(insertions));
  remove_dead_steps(program);
}

}  // namespace onnx2cpp::codegen::cpu
