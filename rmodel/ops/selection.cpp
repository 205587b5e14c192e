// Operators that pick elements by their values, so that the size of a result may depend on data.
#include "rmodel/ops/broadcast.hpp"
#include "rmodel/ops/movement.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/routine.hpp"
#include "rmodel/ops/sizes.hpp"
#include "rmodel/ops/sort_key.hpp"
#include "rmodel/ops/table.hpp"
#include "runtime/routines/scan.hpp"
#include "runtime/routines/sort.hpp"
#include "runtime/routines/suppress.hpp"

namespace onnx2cpp::ops {
namespace {

namespace runtime = onnx2cpp_runtime;

constexpr const char* sort_header = "runtime/routines/sort.hpp";

/// The positions of the `wanted` smallest keys along the last axis.
Tensor smallest_positions(Builder& builder, const Tensor& keys, Expr wanted) {
  const Shape rows = erased(keys.shape(), keys.rank() - 1);
  if (wanted.is(1)) {
    return builder.reduce(Combine::arg_min, join({rows, {1}}), {keys.extent(-1)},
                          [&](const Index& kept, const Index& reduced) {
                            return keys(replaced(kept, rows.size(), reduced[0]));
                          });
  }
  const Routine routine =
      keys.type() == DType::int64
          ? make_routine(sort_header, "select_smallest", runtime::select_smallest<std::int64_t>)
          : make_routine(sort_header, "select_smallest", runtime::select_smallest<std::int32_t>);
  return builder.call(routine, product(rows), {keys}, {{DType::int64, join({rows, {wanted}})}},
                      {keys.extent(-1), wanted})[0];
}

Tensors top_k(const Node& node) {
  Builder& builder = node.builder();
  const Tensor data = node.input(0);
  require_number(data);
  const std::size_t axis = normalize_axis(node.int_or("axis", -1), data.rank());
  if (node.opset() >= 10) require_integer(node.input(1));
  const Expr k =
      node.opset() < 10 ? node.attribute<std::int64_t>("k") : scalar_element(builder, node.input(1), "K");
  const Expr wanted = as_size(builder, k, data.shape()[axis]);
  builder.require(wanted >= 0 && wanted <= data.shape()[axis],
                  "K must be between 0 and the extent of the axis");

  const bool largest = node.int_or("largest", 1) != 0;
  const std::size_t last = data.rank() - 1;
  const Tensor keys =
      map_elements(builder, key_type(data.type()), with_axis_moved(builder, data, axis, last),
                   [&](Expr value) { return largest ? bit_xor(sort_key(value), -1) : sort_key(value); });
  const Tensor positions = with_axis_moved(builder, smallest_positions(builder, keys, wanted), last, axis);
  return {builder.map(data.type(), positions.shape(),
                      [&](const Index& index) { return data(replaced(index, axis, positions(index))); }),
          positions};
}

struct Found {
  Tensor positions;  ///< Only the first `count` are defined.
  Expr count;
};

/// The row-major positions in a shape at which a condition holds.
Found find_where(Builder& builder, const Shape& shape, const Builder::Element& condition) {
  const Tensor flags = builder.map(DType::uint8, shape, condition);
  const Tensors results =
      builder.call(make_routine("runtime/routines/scan.hpp", "list_set_flags", runtime::list_set_flags), 1,
                   {flags}, {{DType::int64, {flags.size()}}, {DType::int64, {}}}, {flags.size()});
  return {results[0], builder.measure(results[1]({}), flags.size())};
}

Expr component(const Index& tuple, Expr position) {
  Expr value = tuple.back();
  for (std::size_t next = tuple.size() - 1; next-- > 0;)
    value = select(position < next + 1, tuple[next], value);
  return value;
}

Tensors non_zero(const Node& node) {
  Builder& builder = node.builder();
  if (node.input(0).type() != DType::boolean) require_number(node.input(0));
  const Tensor data = node.input(0).rank() == 0 ? viewed(builder, node.input(0), {1}) : node.input(0);
  const Found found = find_where(builder, data.shape(),
                                 [&](const Index& index) { return cast(DType::boolean, data(index)); });
  return {builder.map(DType::int64, {data.rank(), found.count}, [&](const Index& index) {
    return component(delinearize(found.positions({index[1]}), data.shape()), index[0]);
  })};
}

/// The input and the axis that an operator works along: the flattened input, if the attribute is missing.
std::pair<Tensor, std::size_t> along_axis(const Node& node) {
  const Tensor data = node.input(0);
  if (node.has("axis")) return {data, normalize_axis(node.int_or("axis", 0), data.rank())};
  return {viewed(node.builder(), data, {data.size()}), 0};
}

Tensor gathered(Builder& builder, const Tensor& data, std::size_t axis, const Found& found) {
  return builder.map(data.type(), replaced(data.shape(), axis, found.count), [&](const Index& index) {
    return data(replaced(index, axis, found.positions({index[axis]})));
  });
}

Tensors compress(const Node& node) {
  const auto [data, axis] = along_axis(node);
  const Tensor condition = node.input(1);
  require_boolean(condition);
  require_rank(condition, 1, "the condition");
  const Found found = find_where(node.builder(), {min(condition.size(), data.shape()[axis])}, condition);
  return {gathered(node.builder(), data, axis, found)};
}

Tensors unique(const Node& node) {
  Builder& builder = node.builder();
  const auto [data, axis] = along_axis(node);
  if (data.type() != DType::boolean) require_number(data);
  const Expr rows = data.shape()[axis];
  const Tensor keys = map_elements(builder, DType::int64, with_axis_moved(builder, data, axis, 0), sort_key);
  const Builder::ResultType list{DType::int64, {rows}};
  const Tensors results =
      builder.call(make_routine(sort_header, "group_rows", runtime::group_rows<std::int64_t>), 1, {keys},
                   {list, list, list, {DType::int64, {}}, list},
                   {rows, product(erased(data.shape(), axis)), node.int_or("sorted", 1)});
  const Expr count = builder.measure(results[3]({}), rows);
  return {gathered(builder, data, axis, {results[0], count}), narrowed(builder, results[0], 0, 0, count),
          results[1], narrowed(builder, results[2], 0, 0, count)};
}

/// Each box as its two low and then its two high coordinates.
Tensor ordered_corners(Builder& builder, const Tensor& boxes, bool centered) {
  return builder.map(DType::float32, join({erased(boxes.shape(), 2), {2, 2}}), [&](const Index& index) {
    const Expr first = boxes({index[0], index[1], index[3]});
    const Expr second = boxes({index[0], index[1], index[3] + 2});
    if (centered) return select(index[2] < 1, first - second * 0.5, first + second * 0.5);
    return select(index[2] < 1, min(first, second), max(first, second));
  });
}

Tensors non_max_suppression(const Node& node) {
  Builder& builder = node.builder();
  const Tensor boxes = node.input(0);
  const Tensor scores = converted(builder, node.input(1), DType::float32);
  require_float(boxes);
  require_rank(scores, 3, "the scores");
  require_shape(builder, boxes, {scores.extent(0), scores.extent(2), 4}, "the boxes");
  const auto setting = [&](std::size_t position, DType type, std::string_view role) {
    return cast(type,
                node.has_input(position) ? scalar_element(builder, node.input(position), role) : Expr(0));
  };
  const Expr most = max(setting(2, DType::int64, "the most boxes per class"), 0);
  const Expr least_score = setting(4, DType::float32, "the score threshold");
  const Expr count = scores.extent(2);
  const Shape slots{scores.extent(0), scores.extent(1), most.is_size() ? min(most, count) : count};

  const Tensors operands{
      ordered_corners(builder, boxes, node.int_or("center_point_box", 0) != 0), scores,
      map_elements(builder, DType::uint8, scores,
                   [&](Expr score) { return node.has_input(4) ? score > least_score : true; }),
      filled(builder, DType::float32, {}, setting(3, DType::float32, "the overlap threshold")),
      filled(builder, DType::int64, {}, most)};
  const Tensor kept =
      builder.call(make_routine("runtime/routines/suppress.hpp", "suppress_boxes", runtime::suppress_boxes),
                   slots[0] * slots[1], operands, {{DType::int64, slots}, {DType::int64, scores.shape()}},
                   {slots[1], count, slots[2]})[0];
  const Found found = find_where(builder, slots, [&](const Index& index) { return kept(index) >= 0; });
  return {builder.map(DType::int64, {found.count, 3}, [&](const Index& index) {
    const Index slot = delinearize(found.positions({index[0]}), slots);
    return component({slot[0], slot[1], kept(slot)}, index[1]);
  })};
}

}  // namespace

void add_selection_operators(OperatorTable& table) {
  table.add("TopK", {1, 2, "axis k largest sorted"}, top_k);
  table.add("NonZero", {1, 1}, non_zero);
  table.add("Compress", {2, 2, "axis"}, compress);
  table.add("Unique", {1, 1, "axis sorted"}, unique);
  table.add("NonMaxSuppression", {2, 5, "center_point_box"}, non_max_suppression);
}

}  // namespace onnx2cpp::ops
