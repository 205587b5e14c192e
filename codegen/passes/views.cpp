#include "codegen/passes/views.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "codegen/target/tunables.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/simplify.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

constexpr int most_traced_maps = 16;

// One axis of the image: start + slope * index, summed over the contraction's axes.
struct Coordinate {
  Expr start;
  std::vector<std::int64_t> slopes;
  Expr low;  ///< The range that the copy holds.
  Expr extent;
};

std::optional<Coordinate> coordinate_of(Expr position, const Shape& extents) {
  Coordinate coordinate{position, std::vector<std::int64_t>(extents.size()), 0, 1};
  for (const Expr variable : find_all(position, Op::index)) {
    const std::optional<Expr> stride = stride_of(position, variable);
    if (!stride || !stride->is_constant()) return std::nullopt;
    const std::int64_t slope = coordinate.slopes[variable->payload] = *stride->as_int();
    const Expr reach = (extents[variable->payload] - 1) * slope;
    coordinate.start = coordinate.start - variable * slope;
    coordinate.low = slope < 0 ? coordinate.low + reach : coordinate.low;
    coordinate.extent = coordinate.extent + (slope < 0 ? -reach : reach);
  }
  if (!coordinate.start.is_entry_size() || !coordinate.extent.is_entry_size()) return std::nullopt;
  coordinate.low = coordinate.low + coordinate.start;
  coordinate.extent = max(coordinate.extent, 0);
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
  const std::size_t inner = parts.inner_depth();
  bool is_padded = !source.operand(0).is(1);
  for (const Expr variable : find_all(source, Op::index))
    is_padded |= variable.operand(0) != parts.extents[variable->payload];

  std::vector<Coordinate> coordinates;
  for (const Expr position : index_of(source)) {
    std::optional<Coordinate> coordinate = coordinate_of(position, parts.extents);
    if (!coordinate) return std::nullopt;
    // A copy of the whole may turn out to be needless.
    if (!is_padded) coordinate->low = 0;
    if (!is_padded) coordinate->extent = image->shape[coordinates.size()];
    coordinates.push_back(std::move(*coordinate));
  }

  Axes layout(coordinates.size());
  std::iota(layout.begin(), layout.end(), 0);
  std::stable_partition(layout.begin(), layout.end(), [&](std::size_t axis) {
    return coordinates[axis].slopes[inner] == 0 ||
           (!needs_adjacent_terms && typical(image->shape[axis]) < tuned::fewest_transposed_channels &&
            comes_in_planes(image, axis, order));
  });
  Shape shape;
  Index at(layout.size());
  Index starts;
  for (const std::size_t axis : layout) {
    at[axis] = index(shape.size(), coordinates[axis].extent) + coordinates[axis].low;
    starts.push_back(coordinates[axis].start - coordinates[axis].low);
    shape.push_back(coordinates[axis].extent);
  }
  if (typical(parts.shape_of(joined(parts.batch, parts.rows, parts.depth))) <
      tuned::least_window_overlap * typical(shape))
    return std::nullopt;

  const auto strided = [&](const Axes& axes) {
    std::vector<View::Axis> result;
    for (const std::size_t axis : axes) {
      Expr stride = 0;
      for (std::size_t place = 0; place < layout.size(); ++place)
        stride = stride * shape[place] + coordinates[layout[place]].slopes[axis];
      if (!parts.extents[axis].is(1)) result.push_back({parts.extents[axis], stride});
    }
    return result;
  };
  // The terms of a plane come together.
  Axes depth = parts.depth;
  if (coordinates[layout.back()].slopes[inner] == 0)
    std::stable_partition(depth.begin(), depth.end(),
                          [&](std::size_t axis) { return axis == inner && !needs_adjacent_terms; });
  View view{strided(joined(parts.batch, parts.rows, {})), strided(depth), 0};
  for (std::size_t place = 0; place < shape.size(); ++place)
    view.first = view.first * shape[place] + starts[place];
  if (needs_adjacent_terms && (view.depth.empty() || !view.depth.back().stride.is(1))) return std::nullopt;
  return LeftSide{new_map(shape, cast(parts.left.type(), load(image, at, is_inside(at, image->shape)))),
                  std::move(view), std::move(depth)};
}

}  // namespace onnx2cpp::codegen
