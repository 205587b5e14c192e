// Operators that make a tensor from a few numbers.
#include "rmodel/ops/movement.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/sizes.hpp"
#include "rmodel/ops/strings.hpp"
#include "rmodel/ops/table.hpp"
#include "rmodel/ops/weights.hpp"

namespace onnx2cpp::ops {
namespace {

template <class T>
TensorData vector_data(DType type, const std::vector<T>& values) {
  return TensorData::of(type, {static_cast<std::int64_t>(values.size())}, values);
}

TensorData constant_data(const Node& node) {
  if (node.source().attributes.size() != 1)
    fail("there must be exactly one attribute, which holds the value");
  if (node.has("value_float"))
    return TensorData::of<float>(DType::float32, {}, {node.float_or("value_float", 0)});
  if (node.has("value_int")) return TensorData::of(DType::int64, {}, Ints{node.int_or("value_int", 0)});
  if (node.has("value_floats"))
    return vector_data(DType::float32, node.attribute<std::vector<float>>("value_floats"));
  if (node.has("value_ints")) return vector_data(DType::int64, node.attribute<Ints>("value_ints"));
  return node.attribute<TensorData>(node.has("sparse_value") ? "sparse_value" : "value");
}

Values constant_value(const Node& node) {
  Builder& builder = node.builder();
  if (!node.has("value_string") && !node.has("value_strings"))
    return {stored_constant(node.scope().lowering(), constant_data(node), &node.source())};
  const bool is_list = node.has("value_strings");
  Strings strings = string_list(
      builder, is_list ? node.attribute<Texts>("value_strings") : Texts{node.string_or("value_string", "")});
  const Ints shape =
      node.ints_or(string_shape_attribute, is_list ? Ints{*strings.positions.size().as_int()} : Ints{});
  builder.require_equal(element_count(shape), strings.positions.size(), "the strings must fill their shape");
  strings.positions = viewed(builder, strings.positions, to_shape(shape));
  return {strings};
}

Tensors constant_of_shape(const Node& node) {
  const Shape shape = extents_from(node, 0);
  if (!node.has("value")) return {filled(node.builder(), DType::float32, shape, 0)};
  const auto& value = node.attribute<TensorData>("value");
  if (value.size() != 1) fail("the attribute 'value' must have one element");
  const DType stored = storage_type(value.type());
  const Expr element = Expr::from_bits(stored, read_element(stored, value.bytes().data(), 0));
  return {filled(node.builder(), value.type(), shape, element)};
}

Expr range_length(Builder& builder, Expr start, Expr limit, Expr delta) {
  const auto first = whole_number(builder, start);
  const auto last = whole_number(builder, limit);
  const auto step = whole_number(builder, delta);
  if (!first || !last || !step) {
    return max(cast(DType::int64, ceil(cast(DType::float64, limit - start) / cast(DType::float64, delta))),
               0);
  }
  if (step->as_int() > 0 && !is_endless(*step) && !is_endless(*last - *first))
    return max(ceil_div(*last - *first, *step), 0);
  return max(-floor_div(*first - *last, *step), 0);
}

Tensors range(const Node& node) {
  Builder& builder = node.builder();
  require_same_type(node.inputs());
  require_number(node.input(0));
  const Expr start = scalar_element(builder, node.input(0), "the start");
  const Expr limit = scalar_element(builder, node.input(1), "the limit");
  const Expr delta = scalar_element(builder, node.input(2), "the step");
  if (delta.is_size()) builder.require(!equal(delta, 0), "the step must not be 0");
  // A step of 0 that comes from data gives a length of -1, which the measurement refuses.
  const Expr steps = range_length(builder, start, limit, delta);
  const Expr length =
      as_bounded_size(node, delta.is_size() ? steps : select(equal(delta, 0), -1, steps), node.inputs());
  return {builder.map(node.input(0).type(), {length},
                      [&](const Index& index) { return start + cast(start.type(), index[0]) * delta; })};
}

Tensors eye_like(const Node& node) {
  const Tensor model = node.input(0);
  require_rank(model, 2, "the input");
  const DType type = node.has("dtype") ? type_attribute(node, "dtype") : model.type();
  if (storage_type(type) != type) fail("the type {} isn't supported here", name_of(type));
  const Expr diagonal = clamp(node.int_or("k", 0), -max_dimension, max_dimension);
  return {node.builder().map(type, model.shape(),
                             [&](const Index& index) { return equal(index[1], index[0] + diagonal); })};
}

Tensors one_hot(const Node& node) {
  Builder& builder = node.builder();
  const Tensor classes = node.input(0);
  const Tensor values = node.input(2);
  require_number(classes);
  require_number(node.input(1));
  builder.require_equal(values.size(), 2, "there must be two values, off and on");
  const Expr given = cast(DType::int64, scalar_element(builder, node.input(1), "the depth"));
  const Expr depth = as_bounded_size(node, given, {node.input(1)});
  builder.require(depth >= 0, "the depth must not be negative");
  const std::size_t axis = normalize_axis(node.int_or("axis", -1), classes.rank() + 1);
  return {builder.map(values.type(), inserted(classes.shape(), axis, depth), [&](const Index& index) {
    const Expr hot = cast(DType::int64, classes(erased(index, axis)));
    return select(equal(select(hot < 0, hot + depth, hot), index[axis]), values.flat(1), values.flat(0));
  })};
}

}  // namespace

void add_generator_operators(OperatorTable& table) {
  table.add_general("Constant",
                    {0, 0,
                     "sparse_value strings_shape value value_float value_floats value_int value_ints "
                     "value_string value_strings"},
                    constant_value);
  table.add("ConstantOfShape", {1, 1, "value"}, constant_of_shape);
  table.add("Range", {3, 3, "stash_type"}, range);
  table.add("EyeLike", {1, 1, "dtype k"}, eye_like);
  table.add("OneHot", {3, 3, "axis"}, one_hot);
}

}  // namespace onnx2cpp::ops
