#include "codegen/passes/views.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "codegen/target/tunables.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/simplify.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

constexpr int most_traced_maps = 16;

// Its slopes are for the given axes.
std::optional<View::Coordinate> coordinate_of(Expr position, Expr extent, const Axes& axes) {
  View::Coordinate coordinate{extent, position, std::vector<std::int64_t>(axes.size()), false};
  for (const Expr variable : find_all(position, Op::index)) {
    const std::optional<Expr> stride = stride_of(position, variable);
    if (!stride || !stride->is_constant()) return std::nullopt;
    coordinate.slopes.at(static_cast<std::size_t>(std::ranges::find(axes, variable->payload) -
                                                  axes.begin())) = *stride->as_int();
    coordinate.start = coordinate.start - variable * *stride;
  }
  return coordinate;
}

Expr is_inside(const Index& at, const Shape& shape) {
  Expr inside = true;
  for (std::size_t axis = 0; axis < at.size(); ++axis) inside = inside && in_range(at[axis], shape[axis]);
  return inside;
}

// The one load that a factor is a function of, if it is masked by nothing but its buffer's edges.
Expr image_load(Expr factor) {
  const Expr source = factor.op() == Op::cast ? factor.operand(0) : factor;
  if (source.op() != Op::load || index_of(source).size() != source->buffer->shape.size()) return {};
  const std::vector<Expr> edges = conjuncts_of(is_inside(index_of(source), source->buffer->shape));
  for (const Expr condition : conjuncts_of(source.operand(0))) {
    if (!condition.is(1) && std::find(edges.begin(), edges.end(), condition) == edges.end()) return {};
  }
  return source;
}

// Whether the data come through Maps from an input, in which that axis isn't the innermost.
bool comes_in_planes(const Buffer* buffer, std::size_t axis, const StepOrder& order) {
  Index at = indices(buffer->shape);
  const Expr channel = at[axis];
  for (int traced = 0; traced < most_traced_maps && buffer->role == Role::temporary; ++traced) {
    const Map* writer = order.map_behind(buffer);
    if (writer == nullptr) return false;
    Expr widest;
    for (const Expr node : find_all(writer->value, Op::load)) {
      if (!widest.defined() || std::popcount(node->index_mask) > std::popcount(widest->index_mask))
        widest = node;
    }
    if (!widest.defined()) return false;
    const Index outer = std::exchange(at, index_of(widest));
    for (Expr& part : at) part = substitute_indices(part, outer);
    buffer = widest->buffer;
  }
  return buffer->role == Role::input && at.size() == buffer->shape.size() && !channel.is_constant() &&
         stride_of(linearize(at, buffer->shape), channel) != Expr(1);
}

}  // namespace

std::optional<LeftSide> viewed_windows(const Contraction& parts, const StepOrder& order,
                                       bool needs_adjacent_terms) {
  const Expr source = image_load(parts.left);
  if (!source.defined()) return std::nullopt;
  const Buffer* image = source->buffer;
  const Index source_index = index_of(source);
  const std::size_t inner = parts.inner_depth();
  Axes layout(source_index.size());
  std::iota(layout.begin(), layout.end(), 0);
  std::stable_partition(layout.begin(), layout.end(), [&](std::size_t axis) {
    return !source_index[axis].uses_index(inner) ||
           (!needs_adjacent_terms && typical(image->shape[axis]) < tuned::fewest_transposed_channels &&
            comes_in_planes(image, axis, order));
  });
  // The terms of a plane come together.
  Axes depth = parts.depth;
  if (!layout.empty() && !source_index[layout.back()].uses_index(inner))
    std::stable_partition(depth.begin(), depth.end(),
                          [&](std::size_t axis) { return axis == inner && !needs_adjacent_terms; });

  Axes rows = joined(parts.batch, parts.rows, {});
  Axes terms = depth;
  for (Axes* axes : {&rows, &terms})
    std::erase_if(*axes, [&](std::size_t axis) { return parts.extents[axis].is(1); });
  View view{parts.shape_of(rows), parts.shape_of(terms), {}};
  const std::vector<Expr> masks = conjuncts_of(source.operand(0));
  const auto is_mask = [&](Expr condition) {
    return !condition.is(1) && std::ranges::count(masks, condition) != 0;
  };
  const auto is_lengthened = [&](Expr variable) {
    return variable.operand(0) != parts.extents[variable->payload];
  };
  Index at(layout.size());
  for (const std::size_t axis : layout) {
    const Expr position = source_index[axis];
    std::optional<View::Coordinate> coordinate =
        coordinate_of(position, image->shape[axis], joined(rows, terms, {}));
    if (!coordinate) return std::nullopt;
    coordinate->may_leave =
        std::ranges::any_of(conjuncts_of(in_range(position, coordinate->extent)), is_mask) ||
        std::ranges::any_of(find_all(position, Op::index), is_lengthened);
    at[axis] = index(view.image.size(), coordinate->extent);
    view.image.push_back(*std::move(coordinate));
  }
  const View whole = padded(view);
  const auto is_known = [](const View::Coordinate& axis) {
    return axis.start.is_entry_size() && axis.extent.is_entry_size();
  };
  if (!std::ranges::all_of(view.image, is_known) || !std::ranges::all_of(view.axes(), &Expr::is_entry_size) ||
      typical(view.axes()) < tuned::least_window_overlap * typical(whole.image_shape()))
    return std::nullopt;
  if (needs_adjacent_terms && (terms.empty() || stride_of(linearize(whole.position(), whole.image_shape()),
                                                          indices(view.axes()).back()) != Expr(1)))
    return std::nullopt;
  return LeftSide{new_map(view.image_shape(), cast(parts.left.type(), load(image, at))), view,
                  std::move(depth)};
}

View padded(View view) {
  if (std::ranges::none_of(view.image, &View::Coordinate::may_leave)) return view;
  const Shape extents = view.axes();
  for (View::Coordinate& axis : view.image) {
    axis = {1, 0, axis.slopes, false};
    for (std::size_t next = 0; next < extents.size(); ++next) {
      const Expr reach = (extents[next] - 1) * std::abs(axis.slopes[next]);
      axis.extent = axis.extent + reach;
      if (axis.slopes[next] < 0) axis.start = axis.start + reach;
    }
    axis.extent = max(axis.extent, 0);
  }
  return view;
}

}  // namespace onnx2cpp::codegen
