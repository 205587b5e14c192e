#include <algorithm>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/passes/contraction.hpp"
#include "codegen/schedule/cpu/order.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"
#include "runtime/cpu/layout.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

// Such a group fills no whole vectors.
bool is_small_group(Expr extent) {
  return extent.is_constant() && extent->low > 1 && extent->low < onnx2cpp_runtime::layout::most_lanes;
}

// A reshape may have joined a group's channels with its pixels.
void split_terms(Reduce& sum) {
  Shape extents = sum.shape;
  extents.push_back(sum.reduced[0]);
  for (const Expr node : find_all(sum.value, Op::floor_div)) {
    const Expr pixels = node.operand(1);
    const std::optional<Expr> channels = node.operand(0) == indices(extents).back() && pixels.is_size()
                                             ? exact_quotient(sum.reduced[0], pixels)
                                             : std::nullopt;
    if (!channels || !is_small_group(*channels)) continue;
    sum.reduced = {*channels, pixels};
    Index at = indices(sum.shape);
    at.push_back(linearize(indices(sum.reduced, at.size()), sum.reduced));
    sum.value = substitute_indices(sum.value, at);
    return;
  }
}

// Leaves the step a sum over a group's channels, and gives the sums of each channel that it reads.
std::optional<Step> channel_sums(Step& step) {
  const auto* given = step.as<Reduce>();
  if (given == nullptr || given->combine != Combine::sum || given->value.type() != DType::float32 ||
      given->shape.empty())
    return std::nullopt;
  Reduce sum = *given;
  if (sum.reduced.size() == 1) split_terms(sum);
  const Index kept = indices(sum.shape);
  const Index terms = indices(sum.reduced, kept.size());
  const std::vector<Expr> loads = find_all(sum.value, Op::load);
  const auto channel = std::ranges::find_if(terms, [&](Expr term) {
    return term.op() == Op::index && kept.back().op() == Op::index && is_small_group(term.operand(0)) &&
           std::ranges::any_of(loads, [&](Expr node) {
             return stride_of(offset_of(node), term) == Expr(1) &&
                    stride_of(offset_of(node), kept.back()) == term.operand(0);
           });
  });
  if (channel == terms.end() ||
      typical(sum.reduced) < tuned::fewest_group_repeats * typical(channel->operand(0)))
    return std::nullopt;
  const std::ptrdiff_t place = channel - terms.begin();
  Reduce each = sum;
  each.shape.push_back(channel->operand(0));
  each.reduced.erase(each.reduced.begin() + place);
  each.output = new_buffer(Role::temporary, DType::float32, each.shape, sum.output->name + " by channel");
  Index at = kept;
  for (const Expr term : indices(each.reduced, each.shape.size())) at.push_back(term);
  at.insert(at.begin() + std::ssize(kept) + place, indices(each.shape).back());
  each.value = substitute_indices(sum.value, at);
  sum.reduced = {each.shape.back()};
  sum.value = load(each.output, {linearize(indices(each.shape), each.shape)});
  step.action = sum;
  return Step{each, step.nodes};
}

// Makes the step read each group's values from tables that have them for each channel, and gives their Maps.
std::vector<Step> channel_tables(Step& step) {
  const Shape* shape = step.as<Scatter>() == nullptr ? shape_of(step) : nullptr;
  if (shape == nullptr || shape->size() < 2 || !is_small_group(shape->back())) return {};
  const Index kept = indices(*shape);
  const std::size_t inner = kept.size() - 1;
  const auto* reduce = step.as<Reduce>();
  const double domain = typical(*shape) * (reduce != nullptr ? typical(reduce->reduced) : 1);
  std::vector<Step> tables;
  Substitution replaced;
  for (const Expr node : find_all(reduce != nullptr ? reduce->value : step.as<Map>()->value, Op::load)) {
    const Expr offset = offset_of(node);
    if (offset.uses_index(inner) &&
        (kept[inner - 1].is_constant() || stride_of(offset, kept[inner]) != Expr(1) ||
         stride_of(offset, kept[inner - 1]) != shape->back()))
      return {};
    if (offset.uses_index(inner) || !offset.uses_index(inner - 1)) continue;
    if (offset->reads_memory || offset->index_mask >> kept.size() != 0) return {};
    Shape extents;
    Index at;
    Index renumbered(kept.size(), 0);
    for (std::size_t axis = 0; axis < kept.size(); ++axis) {
      if (axis != inner && !offset.uses_index(axis)) continue;
      renumbered[axis] = index(extents.size(), (*shape)[axis]);
      extents.push_back((*shape)[axis]);
      at.push_back(kept[axis]);
    }
    if (typical(extents) * tuned::fewest_group_repeats > domain) return {};
    const Expr source = substitute_indices(offset, renumbered);
    const Map table =
        new_map(extents, load(node->buffer, {source}, in_range(source, product(node->buffer->shape))));
    tables.push_back({table, step.nodes});
    replaced.emplace(node, load(table.output, {linearize(at, extents)}, node.operand(0)));
  }
  if (!tables.empty()) transform_expressions(step, [&](Expr value) { return substitute(value, replaced); });
  return tables;
}

}  // namespace

void join_channel_groups(Program& program) {
  Insertions insertions;
  for_each_block(program.body, [&](Block& block) {
    for (Step& step : block.steps) {
      std::optional<Step> sums = channel_sums(step);
      std::vector<Step> before = channel_tables(sums ? *sums : step);
      if (sums) before.push_back(*std::move(sums));
      if (!before.empty()) insertions.emplace(&step, std::move(before));
    }
  });
  if (!insertions.empty()) insert_steps(program, std::move(insertions));
}

}  // namespace onnx2cpp::codegen::cpu
