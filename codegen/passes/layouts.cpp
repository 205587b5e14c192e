#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <tuple>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/passes/channels.hpp"
#include "codegen/passes/passes.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/polynomial.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

/// The logical axes, from the outermost in memory to the innermost.
using Layout = std::vector<std::size_t>;

template <class Values>
Values permuted(const Values& values, const Layout& layout) {
  Values result;
  for (const std::size_t axis : layout) result.push_back(values[axis]);
  return result;
}

// The load that moves the most data. The model's inputs yield, since their layout wasn't chosen.
Expr leading_load(const Step& step) {
  const auto weight = [](Expr node) {
    return std::tuple(std::popcount(node.operand(1)->index_mask), node->buffer->role != Role::input);
  };
  Expr best;
  for (const Expr node : post_order(expressions_of(step))) {
    if (node.op() == Op::load && !node->buffer->data && (!best.defined() || weight(node) > weight(best)))
      best = node;
  }
  return best;
}

// About how far the offset moves with an axis, also where the index is divided or looked up; 0 if it doesn't.
double typical_stride(const Polynomial& offset, std::size_t axis) {
  double stride = 0;
  for (const Term& term : offset.terms()) {
    double factor = std::abs(static_cast<double>(term.coefficient));
    bool moves = false;
    for (const Expr atom : term.atoms) {
      moves |= atom.uses_index(axis);
      factor *= atom.is_size() ? typical(atom) : 1;
    }
    if (moves) stride = std::max(stride, factor);
  }
  return stride;
}

// Axes that the leading load doesn't use keep their places.
Layout natural_layout(const Step& step) {
  Layout layout(shape_of(step)->size());
  std::iota(layout.begin(), layout.end(), 0);
  const Expr leader = leading_load(step);
  if (!leader.defined()) return layout;
  const Polynomial offset = Polynomial::of(leader.operand(1));
  Layout places = layout;
  std::erase_if(places, [&](std::size_t axis) { return !leader.operand(1).uses_index(axis); });
  Layout sorted = places;
  std::stable_sort(sorted.begin(), sorted.end(), [&](std::size_t a, std::size_t b) {
    return typical_stride(offset, a) > typical_stride(offset, b);
  });
  // Only whole runs would move, and an input such as a cache would be taken out of its order.
  const auto is_input_in_order = [&](Expr node) {
    if (node.op() != Op::load || node->buffer->role != Role::input || node.operand(0).is(1) ||
        node.operand(1)->index_mask != leader.operand(1)->index_mask)
      return false;
    const Polynomial given = Polynomial::of(node.operand(1));
    return std::ranges::is_sorted(places, std::greater{},
                                  [&](std::size_t axis) { return typical_stride(given, axis); });
  };
  if (!places.empty() && sorted.back() == places.back() &&
      std::ranges::any_of(post_order(expressions_of(step)), is_input_in_order))
    return layout;
  for (std::size_t next = 0; next < places.size(); ++next) layout[places[next]] = sorted[next];
  return layout;
}

void choose_innermost(const Step& step, Layout& layout, const Chooser& chooser) {
  std::vector<std::int64_t> axes;
  for (const std::size_t axis : layout) {
    if (!(*shape_of(step))[axis].is(1)) axes.push_back(static_cast<std::int64_t>(axis));
  }
  const std::int64_t chosen =
      axes.empty() ? 0 : chooser.choose(output_of(step), Knob::layout, axes.back(), axes);
  if (!axes.empty() && chosen != axes.back())
    std::stable_partition(layout.begin(), layout.end(),
                          [&](std::size_t axis) { return static_cast<std::int64_t>(axis) != chosen; });
}

void permute_step(Step& step, const Layout& layout) {
  const Shape shape = permuted(*shape_of(step), layout);
  Index old_index(shape.size());
  for (std::size_t place = 0; place < shape.size(); ++place)
    old_index[layout[place]] = index(place, shape[place]);
  reshape_step(step, shape, old_index);
}

}  // namespace

void choose_layouts(Program& program, const Chooser& chooser) {
  const ChannelAxes requests = request_channels_last(program);
  const StepOrder order(program);
  std::unordered_map<const Buffer*, Layout> layouts;
  const auto flatten = [&](Expr node) {
    if (node.op() != Op::load) return node;
    const Index at = index_of(node);
    const Shape& shape = node->buffer->shape;
    if (at.size() != shape.size()) return node;
    const auto found = layouts.find(node->buffer);
    const Expr offset = found == layouts.end()
                            ? linearize(at, shape)
                            : linearize(permuted(at, found->second), permuted(shape, found->second));
    return load(node->buffer, {offset}, node.operand(0));
  };

  for (std::size_t position = 0; position < order.size(); ++position) {
    Step& step = order[position];
    transform_expressions(step,
                          [&](Expr value) { return value->reads_memory ? rewrite(value, flatten) : value; });
    if (shape_of(step) == nullptr) continue;
    const Buffer* output = writes_of(step)[0];
    if (has_free_layout(order, output)) {
      Layout layout = natural_layout(step);
      if (const auto request = requests.find(output); request != requests.end()) {
        std::stable_partition(layout.begin(), layout.end(),
                              [&](std::size_t axis) { return axis != request->second; });
      }
      choose_innermost(step, layout, chooser);
      if (!std::is_sorted(layout.begin(), layout.end())) permute_step(step, layouts[output] = layout);
    }
    split_divided_axes(step);
  }
}

}  // namespace onnx2cpp::codegen
