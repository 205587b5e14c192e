// The operators of ai.onnx.ml that look values up among fixed keys.
#include <bit>
#include <map>
#include <numeric>

#include "rmodel/ops/axes.hpp"
#include "rmodel/ops/broadcast.hpp"
#include "rmodel/ops/ml/scores.hpp"
#include "rmodel/ops/movement.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/sort_key.hpp"
#include "rmodel/ops/strings.hpp"

namespace onnx2cpp::ops {
namespace {

/// A constant vector of keys or values.
using List = std::variant<Tensor, Texts>;

Expr length_of(const List& list) {
  const auto* texts = std::get_if<Texts>(&list);
  return texts != nullptr ? Expr(texts->size()) : std::get<Tensor>(list).size();
}

/// The position of a value among constant keys, or -1, by binary search. The last of equal keys wins.
std::function<Expr(Expr)> key_finder(Builder& builder, const Tensor& keys) {
  const auto wide_key = [](Expr value) {
    return cast(DType::int64, sort_key(is_integer(value.type()) ? cast(DType::int64, value) : value));
  };
  std::map<std::int64_t, std::int64_t> positions;
  std::int64_t next = 0;
  for (const Expr key : builder.elements(keys).value_or(std::vector<Expr>()))
    positions[wide_key(key).as_int().value()] = next++;
  if (positions.empty()) return [](Expr) { return Expr(-1); };
  Ints entries;
  for (const auto& [key, position] : positions) entries.insert(entries.end(), {key, position});
  const auto count = static_cast<std::int64_t>(positions.size());
  const Tensor table = builder.constant(TensorData::of(DType::int64, {count, 2}, entries));
  return [=, first_step = static_cast<std::int64_t>(std::bit_ceil(positions.size()) / 2)](Expr value) {
    Expr found = 0;
    for (std::int64_t step = first_step; step > 0; step /= 2) {
      const Expr probe = min(found + step, count - 1);
      found = select(table({probe, 0}) <= wide_key(value), probe, found);
    }
    return select(equal(table({found, 0}), wide_key(value)), table({found, 1}), -1);
  };
}

/// For each element of the node's input, its position among the keys, or -1.
Tensor key_positions(const Node& node, const List& keys) {
  if (const auto* texts = std::get_if<Texts>(&keys))
    return positions_among(node.builder(), string_input(node, 0), *texts);
  require_same_type({node.input(0), std::get<Tensor>(keys)});
  return map_elements(node.builder(), DType::int64, node.input(0),
                      key_finder(node.builder(), std::get<Tensor>(keys)));
}

/// The value of each input element's key. `fallback` has one element, for unknown keys.
Value translated(const Node& node, const List& keys, const List& values, const List& fallback) {
  Builder& builder = node.builder();
  builder.require_equal(length_of(keys), length_of(values), "there must be one value per key");
  if (values.index() != fallback.index() || !length_of(fallback).is(1))
    fail("the default must be one element of the values' type");
  const Tensor positions = key_positions(node, keys);
  const auto chosen_from = [&](const Tensor& choices) {
    return map_elements(builder, choices.type(), positions, [&](Expr position) {
      return choices({select(position < 0, length_of(values), position)});
    });
  };
  if (const auto* numbers = std::get_if<Tensor>(&values))
    return chosen_from(concatenated(
        builder, {*numbers, converted(builder, std::get<Tensor>(fallback), numbers->type())}, 0));
  Texts texts = std::get<Texts>(values);
  texts.push_back(std::get<Texts>(fallback).front());
  const Strings choices = string_list(builder, texts);
  return Strings{chosen_from(choices.positions), choices.table};
}

/// The parser gives a tensor of strings as a list.
List tensor_attribute(const Node& node, const std::string& name) {
  if (node.has(name) && std::holds_alternative<Texts>(node.source().attributes.at(name)))
    return node.attribute<Texts>(name);
  const Tensor list = node.builder().constant(node.attribute<TensorData>(name));
  require_number(list);
  return viewed(node.builder(), list, {list.size()});
}

/// A LabelEncoder's "keys" or "values", in whichever attribute holds them.
List encoder_list(const Node& node, const std::string& role) {
  if (node.has(role + "_int64s")) return ints_attribute(node, role + "_int64s");
  if (node.has(role + "_floats")) return floats_attribute(node, role + "_floats");
  if (node.has(role + "_strings")) return node.attribute<Texts>(role + "_strings");
  return tensor_attribute(node, role + "_tensor");
}

List default_for(const Node& node, const List& values) {
  if (node.has("default_tensor")) return tensor_attribute(node, "default_tensor");
  const auto* numbers = std::get_if<Tensor>(&values);
  if (numbers == nullptr) return Texts{node.string_or("default_string", "_Unused")};
  return filled(node.builder(), numbers->type(), {1},
                is_float(numbers->type()) ? Expr(double{node.float_or("default_float", -0.0F)})
                                          : node.int_or("default_int64", -1));
}

/// From strings to their numbers or back, whichever the input holds.
Value either_way(const Node& node, const List& texts, const List& numbers) {
  const bool reads_strings = std::holds_alternative<Strings>(node.value(0));
  const List& values = reads_strings ? numbers : texts;
  return translated(node, reads_strings ? texts : numbers, values, default_for(node, values));
}

Values label_encoder(const Node& node) {
  if (node.has("classes_strings")) {
    const auto& classes = node.attribute<Texts>("classes_strings");
    Ints numbers(classes.size());
    std::iota(numbers.begin(), numbers.end(), 0);
    return {
        either_way(node, classes,
                   node.builder().constant(TensorData::of(DType::int64, {std::ssize(numbers)}, numbers)))};
  }
  const List values = encoder_list(node, "values");
  return {translated(node, encoder_list(node, "keys"), values, default_for(node, values))};
}

Values category_mapper(const Node& node) {
  return {either_way(node, node.attribute<Texts>("cats_strings"), ints_attribute(node, "cats_int64s"))};
}

Tensors one_hot_encoder(const Node& node) {
  Builder& builder = node.builder();
  Tensor found;
  Expr count;
  if (node.ints_or("cats_int64s", {}).empty()) {
    const auto& categories = node.attribute<Texts>("cats_strings");
    found = key_positions(node, categories);
    count = categories.size();
  } else {
    require_number(node.input(0));
    const Tensor categories = ints_attribute(node, "cats_int64s");
    found = map_elements(builder, converted(builder, node.input(0), DType::int64),
                         key_finder(builder, categories));
    count = categories.size();
  }
  const Tensor positions = map_elements(builder, found, [&](Expr position) {
    return node.int_or("zeros", 1) != 0 ? position : checked(position, count);
  });
  return {builder.map(DType::float32, join({positions.shape(), {count}}), [&](const Index& index) {
    return equal(positions(erased(index, positions.rank())), index.back());
  })};
}

}  // namespace

void add_encoder_operators(OperatorTable& table) {
  table.add_general("ai.onnx.ml.CategoryMapper",
                    {1, 1, "cats_int64s cats_strings default_int64 default_string"}, category_mapper);
  table.add_general(
      "ai.onnx.ml.LabelEncoder",
      {1, 1,
       "classes_strings default_float default_int64 default_string default_tensor keys_floats "
       "keys_int64s keys_strings keys_tensor values_floats values_int64s values_strings values_tensor"},
      label_encoder);
  table.add("ai.onnx.ml.OneHotEncoder", {1, 1, "cats_int64s cats_strings zeros"}, one_hot_encoder);
}

}  // namespace onnx2cpp::ops
