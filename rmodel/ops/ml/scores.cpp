#include "rmodel/ops/ml/scores.hpp"

#include <bit>
#include <numbers>

#include "rmodel/ops/broadcast.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/softmax.hpp"
#include "rmodel/ops/strings.hpp"
#include "rmodel/ops/weights.hpp"

namespace onnx2cpp::ops {
namespace {

bool has_string_labels(const Node& node) {
  return node.has("classlabels_strings") && !node.attribute<Texts>("classlabels_strings").empty();
}

/// Through Winitzki's approximation of the inverse error function, which ONNX's reference prescribes.
Expr probit(Expr probability) {
  constexpr double shape = 0.147;
  const Expr centered = probability * 2.0 - 1.0;
  const Expr logarithm = log((1.0 - centered) * (1.0 + centered));
  const Expr middle = logarithm * 0.5 + 2 / (std::numbers::pi * shape);
  const Expr magnitude = sqrt(sqrt(middle * middle - logarithm / shape) - middle) * std::numbers::sqrt2;
  return select(centered < 0.0, -magnitude, magnitude);
}

/// A softmax in which a score of zero stays zero.
Tensor softmax_zero(Builder& builder, const Tensor& scores) {
  const Tensor present = map_elements(
      builder, scores, [](Expr score) { return select(abs(score) > 1e-7, score, lowest(score.type())); });
  return softmax(builder, present, {1});
}

}  // namespace

std::vector<double> to_reals(const TensorData& data) {
  if (!is_float(data.type()) || storage_type(data.type()) != data.type()) {
    fail("an attribute has the type {}, but must hold floats", name_of(data.type()));
  }
  std::vector<double> values;
  for (std::int64_t position = 0; position < data.size(); ++position) {
    const Bits element = read_element(data.type(), data.bytes().data(), position);
    const Bits* operand = &element;
    Bits wide = 0;
    evaluate(Op::cast, DType::float64, data.type(), {&operand, 1}, &wide, 1);
    values.push_back(std::bit_cast<double>(wide));
  }
  return values;
}

std::vector<double> reals_attribute(const Node& node, const std::string& name) {
  if (node.has(name + "_as_tensor")) return to_reals(node.attribute<TensorData>(name + "_as_tensor"));
  if (!node.has(name)) return {};
  const auto& values = node.attribute<std::vector<float>>(name);
  return {values.begin(), values.end()};
}

TensorData real_data(DType type, const Ints& shape, const std::vector<double>& values) {
  if (type == DType::float64) return TensorData::of(type, shape, values);
  return TensorData::of(type, shape, std::vector<float>(values.begin(), values.end()));
}

Tensor attribute_constant(const Node& node, const std::string& name, DType type, const Ints& shape) {
  const std::vector<double> values = reals_attribute(node, name);
  if (static_cast<std::int64_t>(values.size()) != element_count(shape)) {
    fail("the attribute '{}' has {} values, but must have {}", name, values.size(), element_count(shape));
  }
  return stored_constant(node.scope().lowering(), real_data(type, shape, values), &node.source(), name);
}

Tensor feature_rows(const Node& node) {
  const Tensor input = node.input(0);
  require_number(input);
  const Tensor rows = input.rank() == 1 ? viewed(node.builder(), input, {1, input.size()}) : input;
  require_rank(rows, 2, "the input");
  return converted(node.builder(), rows, input.type() == DType::float64 ? DType::float64 : DType::float32);
}

Transform transform_attribute(const Node& node) {
  return choice_attribute<Transform>(node, "post_transform",
                                     {{"NONE", Transform::none},
                                      {"SOFTMAX", Transform::softmax},
                                      {"LOGISTIC", Transform::logistic},
                                      {"SOFTMAX_ZERO", Transform::softmax_zero},
                                      {"PROBIT", Transform::probit}});
}

Tensor transformed(Builder& builder, const Tensor& scores, Transform transform) {
  switch (transform) {
    case Transform::softmax: return softmax(builder, scores, {1});
    case Transform::softmax_zero: return softmax_zero(builder, scores);
    case Transform::logistic: return map_elements(builder, scores, [](Expr score) { return sigmoid(score); });
    case Transform::probit: return map_elements(builder, scores, probit);
    case Transform::none: break;
  }
  return scores;
}

Tensor floats_attribute(const Node& node, const std::string& name) {
  const auto& values = node.attribute<std::vector<float>>(name);
  return stored_constant(node.scope().lowering(),
                         TensorData::of(DType::float32, {std::ssize(values)}, values), &node.source(), name);
}

Tensor ints_attribute(const Node& node, const std::string& name) {
  const auto& values = node.attribute<Ints>(name);
  return node.builder().constant(TensorData::of(DType::int64, {std::ssize(values)}, values));
}

ValueDefinition classifier(Tensors (*definition)(const Node&)) {
  return [definition](const Node& node) {
    const Tensors results = definition(node);
    Values values(results.begin(), results.end());
    if (has_string_labels(node))
      values[0] = Strings{results[0],
                          string_list(node.builder(), node.attribute<Texts>("classlabels_strings")).table};
    return values;
  };
}

Ints class_labels(const Node& node, const std::string& name) {
  if (has_string_labels(node)) {
    const Strings labels = string_list(node.builder(), node.attribute<Texts>("classlabels_strings"));
    const TensorData data = node.builder().data(labels.positions).value();
    Ints positions;
    for (std::int64_t at = 0; at < data.size(); ++at) positions.push_back(data.at<std::int64_t>(at));
    return positions;
  }
  const auto& labels = node.attribute<Ints>(name);
  if (labels.empty()) fail("the attribute '{}' is empty", name);
  return labels;
}

Tensor best_labels(Builder& builder, const Tensor& scores, const Ints& labels) {
  builder.require_equal(scores.extent(1), labels.size(), "there must be one label per class");
  const Tensor best = builder.reduce(Combine::arg_max, {scores.extent(0)}, {scores.extent(1)},
                                     [&](const Index& row, const Index& column) {
                                       return scores({row[0], column[0]});
                                     });
  const Tensor table =
      builder.constant(TensorData::of(DType::int64, {static_cast<std::int64_t>(labels.size())}, labels));
  return map_elements(builder, best, [&](Expr position) { return table({position}); });
}

Tensor both_classes(Builder& builder, const Tensor& scores, bool is_probability) {
  return builder.map(scores.type(), {scores.extent(0), 2}, [&](const Index& index) {
    const Expr score = scores({index[0], 0});
    return select(index[1] < 1, is_probability ? 1.0 - score : -score, score);
  });
}

}  // namespace onnx2cpp::ops
