#include "rmodel/ops/axes.hpp"
#include "rmodel/ops/positions.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {
namespace {

Tensors gather(const Node& node) {
  const Tensor data = node.input(0);
  const Tensor indices = node.input(1);
  const Shape source = data.shape();
  const std::size_t axis = normalize_axis(node.int_or("axis", 0), data.rank());
  const std::size_t end = axis + indices.rank();
  const auto position = position_reader(node.builder(), indices, source[axis]);
  const Shape shape = join({slice(source, 0, axis), indices.shape(), slice(source, axis + 1)});
  return {node.builder().map(data.type(), shape, [&](const Index& index) {
    return data(join({slice(index, 0, axis), {position(slice(index, axis, end))}, slice(index, end)}));
  })};
}

Tensors gather_elements(const Node& node) {
  const Tensor data = node.input(0);
  const Tensor indices = node.input(1);
  const std::size_t axis = normalize_axis(node.int_or("axis", 0), data.rank());
  require_within(node.builder(), indices, data, axis);
  const auto position = position_reader(node.builder(), indices, data.shape()[axis]);
  return {node.builder().map(data.type(), indices.shape(), [&](const Index& index) {
    return data(replaced(index, axis, position(index)));
  })};
}

Tensors gather_nd(const Node& node) {
  Builder& builder = node.builder();
  const Tensor data = node.input(0);
  const Tensor indices = node.input(1);
  const auto batch = static_cast<std::size_t>(node.int_or("batch_dims", 0));
  if (batch >= data.rank() || batch >= indices.rank())
    fail("'batch_dims' must be below the rank of both inputs");
  for (std::size_t axis = 0; axis < batch; ++axis) {
    builder.require_equal(data.shape()[axis], indices.shape()[axis], "the batch extents must agree");
  }
  const TupleReader tuple(builder, indices, slice(data.shape(), batch));
  const std::size_t outer = indices.rank() - 1;
  const Shape shape = join({slice(indices.shape(), 0, outer), slice(data.shape(), batch + tuple.length())});
  return {builder.map(data.type(), shape, [&](const Index& index) {
    return data(join({slice(index, 0, batch), tuple(slice(index, 0, outer)), slice(index, outer)}));
  })};
}

}  // namespace

void add_gather_operators(OperatorTable& table) {
  table.add("Gather", {2, 2, "axis"}, gather);
  table.add("GatherElements", {2, 2, "axis"}, gather_elements);
  table.add("GatherND", {2, 2, "batch_dims"}, gather_nd);
}

}  // namespace onnx2cpp::ops
