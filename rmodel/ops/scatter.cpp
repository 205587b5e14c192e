#include "rmodel/ir/traverse.hpp"
#include "rmodel/ops/movement.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/positions.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {
namespace {

/// Where one axis of the data is written: at start + step * (the index of one axis of the updates).
struct BoxSide {
  Expr start;
  std::int64_t step = 1;
  std::optional<std::size_t> update_axis;
};

/// The box that the targets form, if they do. `index` is the index of the updates that they are made of.
std::optional<std::vector<BoxSide>> find_box(const Index& targets, const Index& index) {
  std::vector<BoxSide> box;
  std::vector<int> uses(index.size(), 0);
  for (const Expr target : targets) {
    BoxSide& side = box.emplace_back(BoxSide{substitute_indices(target, Index(index.size(), 0))});
    if (target->reads_memory) return std::nullopt;
    for (std::size_t axis = 0; axis < index.size(); ++axis) {
      if (!target.uses_index(axis)) continue;
      const auto stride = stride_of(target, index[axis]);
      const std::int64_t step = stride ? stride->as_int().value_or(0) : 0;
      if (step < 1 || side.update_axis) return std::nullopt;
      side.step = step;
      side.update_axis = axis;
      ++uses[axis];
    }
  }
  for (std::size_t axis = 0; axis < index.size(); ++axis) {
    if (uses[axis] != (index[axis].is(0) ? 0 : 1)) return std::nullopt;
  }
  return box;
}

Tensor update_box(Builder& builder, const Tensor& data, const Tensor& updates, Combine combine,
                  const std::vector<BoxSide>& box) {
  const Shape shape = data.shape();
  return builder.map(data.type(), shape, [&](const Index& index) {
    Expr inside = true;
    Index source(updates.rank(), 0);
    for (std::size_t axis = 0; axis < box.size(); ++axis) {
      const auto& [start, step, update_axis] = box[axis];
      const Expr count = update_axis ? updates.shape()[*update_axis] : Expr(1);
      const Expr offset = index[axis] - start;
      inside = inside && index[axis] >= start && index[axis] < start + count * step &&
               equal(floor_mod(offset, step), 0);
      if (update_axis) source[*update_axis] = floor_div(offset, step);
    }
    if (combine == Combine::replace) return choose(inside, updates(source), data(index));
    return masked(inside, combined(combine, data(index), updates(source)), data(index));
  });
}

using Target = std::function<Index(const Index&)>;

/// Joins each update into the data at the index that `target` gives for it.
Tensor scatter(Builder& builder, const Tensor& data, const Tensor& updates, Combine combine,
               const Target& target) {
  require_same_type({data, updates});
  if (updates.size().is(0)) return data;
  if (data.type() == DType::boolean && combine != Combine::replace) {
    const Tensor joined =
        scatter(builder, converted(builder, data, DType::uint8), converted(builder, updates, DType::uint8),
                combine == Combine::sum ? Combine::max : combine, target);
    return converted(builder, joined, DType::boolean);
  }
  const Index index = indices(updates.shape());
  if (const auto box = find_box(target(index), index))
    return update_box(builder, data, updates, combine, *box);
  return builder.scatter(data, combine, updates.shape(), [&](const Index& each) {
    return Builder::Update{target(each), updates(each)};
  });
}

/// The mean of each element and its updates. Integers round down.
Tensor scatter_mean(Builder& builder, const Tensor& data, const Tensor& updates, const Target& target) {
  require_number(data);
  require_same_type({data, updates});
  const DType type =
      is_float(data.type()) || data.type() == DType::uint64 ? compute_type(data.type()) : DType::int64;
  const Tensor counts = scatter(builder, filled(builder, DType::int64, data.shape(), 1),
                                filled(builder, DType::int64, updates.shape(), 1), Combine::sum, target);
  const auto count = [&](const Index& index) { return cast(type, counts(index)); };
  const auto sum_of = [&](Expr (*part)(Expr value, Expr count)) {
    const Tensor own = builder.map(
        type, data.shape(), [&](const Index& index) { return part(cast(type, data(index)), count(index)); });
    const Tensor added = builder.map(type, updates.shape(), [&](const Index& index) {
      return part(cast(type, updates(index)), count(target(index)));
    });
    return scatter(builder, own, added, Combine::sum, target);
  };
  // Each term is divided first, so that no sum overflows.
  if (is_float(type)) return converted(builder, sum_of(div), data.type());
  const Tensor quotients = sum_of(floor_div);
  const Tensor remainders = sum_of(floor_mod);
  return builder.map(data.type(), data.shape(),
                     [&](const Index& index) { return quotients(index) + remainders(index) / count(index); });
}

/// Joins the node's updates into its data as the attribute `reduction` says.
Tensors scatter_reduced(const Node& node, const Target& target) {
  const Tensor data = node.input(0);
  const auto combine = choice_attribute<std::optional<Combine>>(node, "reduction",
                                                                {{"none", Combine::replace},
                                                                 {"add", Combine::sum},
                                                                 {"mul", Combine::product},
                                                                 {"min", Combine::min},
                                                                 {"max", Combine::max},
                                                                 {"mean", std::nullopt}});
  if (!combine) return {scatter_mean(node.builder(), data, node.input(2), target)};
  if (combine != Combine::replace && data.type() != DType::boolean) require_number(data);
  return {scatter(node.builder(), data, node.input(2), *combine, target)};
}

Tensors scatter_elements(const Node& node) {
  Builder& builder = node.builder();
  const Tensor data = node.input(0);
  const Tensor positions = node.input(1);
  const std::size_t axis = normalize_axis(node.int_or("axis", 0), data.rank());
  require_shape(builder, node.input(2), positions.shape(), "the updates");
  require_within(builder, positions, data, axis);
  const auto position = position_reader(builder, positions, data.shape()[axis]);
  return scatter_reduced(node, [&](const Index& index) { return replaced(index, axis, position(index)); });
}

Tensors scatter_nd(const Node& node) {
  Builder& builder = node.builder();
  const Tensor data = node.input(0);
  const Tensor positions = node.input(1);
  const TupleReader tuple(builder, positions, data.shape());
  const std::size_t outer = positions.rank() - 1;
  require_shape(builder, node.input(2),
                join({slice(positions.shape(), 0, outer), slice(data.shape(), tuple.length())}),
                "the updates");
  return scatter_reduced(node, [&](const Index& index) {
    return join({tuple(slice(index, 0, outer)), slice(index, outer)});
  });
}

Tensors tensor_scatter(const Node& node) {
  Builder& builder = node.builder();
  const Tensor cache = node.input(0);
  const Tensor updates = node.input(1);
  const Tensor starts = node.optional_input(2);
  const std::size_t axis = normalize_axis(node.int_or("axis", -2), cache.rank());
  if (axis == 0) fail("the axis must not be the batch axis");
  const bool circular = choice_attribute<bool>(node, "mode", {{"linear", false}, {"circular", true}});
  require_rank(updates, cache.rank(), "the update");
  require_shape(builder, updates, replaced(cache.shape(), axis, updates.shape()[axis]), "the update");
  builder.require(updates.shape()[axis] <= cache.shape()[axis],
                  "the update must not be longer than the cache");
  if (starts.defined()) {
    require_integer(starts);
    require_shape(builder, starts, {cache.extent(0)}, "the write indices");
  }
  const Expr capacity = cache.shape()[axis];
  return {scatter(builder, cache, updates, Combine::replace, [&](const Index& index) {
    if (!starts.defined()) return index;
    const Expr position = cast(DType::int64, starts({index[0]})) + index[axis];
    return replaced(index, axis, circular ? floor_mod(position, capacity) : checked(position, capacity));
  })};
}

}  // namespace

void add_scatter_operators(OperatorTable& table) {
  table.add("Scatter", {3, 3, "axis"}, scatter_elements);
  table.add("ScatterElements", {3, 3, "axis reduction"}, scatter_elements);
  table.add("ScatterND", {3, 3, "reduction"}, scatter_nd);
  table.add("TensorScatter", {2, 3, "axis mode"}, tensor_scatter);
}

}  // namespace onnx2cpp::ops
