#include "rmodel/ops/cumulative.hpp"

#include "rmodel/ops/movement.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/routine.hpp"
#include "rmodel/ops/table.hpp"
#include "runtime/routines/scan.hpp"

namespace onnx2cpp::ops {
namespace {

template <class T>
Routine accumulate_routine() {
  return make_routine("runtime/routines/scan.hpp", "accumulate", onnx2cpp_runtime::accumulate<T>);
}

/// Integers wrap, so the widest of them serves all.
std::pair<DType, Routine> accumulator_for(DType type) {
  if (is_integer(type)) return {DType::int64, accumulate_routine<std::int64_t>()};
  if (type == DType::float64) return {DType::float64, accumulate_routine<double>()};
  return {DType::float32, accumulate_routine<float>()};
}

Tensors cumulative(const Node& node, Combine combine) {
  Builder& builder = node.builder();
  const Tensor data = node.input(0);
  require_number(data);
  const Ints axes = node.ints(1);
  if (axes.size() != 1) fail("there must be one axis");
  const std::size_t axis = normalize_axis(axes.front(), data.rank());
  const bool backward = node.int_or("reverse", 0) != 0;
  const bool exclusive = node.int_or("exclusive", 0) != 0;

  const Shape shape = data.shape();
  const Tensor totals = accumulated(builder, backward ? reversed(builder, data, axis) : data, axis, combine);
  if (!backward && !exclusive) return {converted(builder, totals, data.type())};
  return {builder.map(data.type(), shape, [&](const Index& index) {
    const Expr position = (backward ? shape[axis] - 1 - index[axis] : index[axis]) - (exclusive ? 1 : 0);
    return masked(position >= 0, totals(replaced(index, axis, position)),
                  identity_of(combine, totals.type()));
  })};
}

Tensors log_cumulative_sum_exp(const Node& node) {
  Builder& builder = node.builder();
  const Tensor data = node.input(0);
  require_float(data);
  const std::size_t axis = normalize_axis(node.int_or("axis", 0), data.rank());
  const Shape shape = data.shape();
  const Routine routine = make_routine("runtime/routines/scan.hpp", "accumulate_logarithms",
                                       onnx2cpp_runtime::accumulate_logarithms);
  const Tensors totals =
      builder.call(routine, product(slice(shape, 0, axis)), {converted(builder, data, DType::float64)},
                   {{DType::float64, shape}}, {shape[axis], product(slice(shape, axis + 1))});
  return {converted(builder, totals[0], data.type())};
}

}  // namespace

Tensor accumulated(Builder& builder, const Tensor& data, std::size_t axis, Combine combine) {
  const auto [type, routine] = accumulator_for(data.type());
  const Shape shape = data.shape();
  return builder.call(routine, product(slice(shape, 0, axis)), {converted(builder, data, type)},
                      {{type, shape}},
                      {shape[axis], product(slice(shape, axis + 1)), combine == Combine::product ? 1 : 0})[0];
}

void add_cumulative_operators(OperatorTable& table) {
  table.add("CumSum", {2, 2, "exclusive reverse"},
            [](const Node& node) { return cumulative(node, Combine::sum); });
  table.add("LogCumSumExp", {1, 1, "axis"}, log_cumulative_sum_exp);
  table.add("CumProd", {2, 2, "exclusive reverse"},
            [](const Node& node) { return cumulative(node, Combine::product); });
}

}  // namespace onnx2cpp::ops
