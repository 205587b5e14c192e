// The operators of ai.onnx.ml that prepare features or pass results on.
#include <cmath>

#include "rmodel/ops/broadcast.hpp"
#include "rmodel/ops/ml/scores.hpp"
#include "rmodel/ops/movement.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/positions.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {
namespace {

Tensor number_input(const Node& node) {
  require_number(node.input(0));
  return node.input(0);
}

Tensors scaler(const Node& node) {
  Builder& builder = node.builder();
  const Tensor input = number_input(node);
  const DType type = input.type() == DType::float64 ? DType::float64 : DType::float32;
  const auto per_feature = [&](const std::string& name, double fallback) {
    return node.has(name) ? broadcast_to(builder, floats_attribute(node, name), input.shape())
                          : filled(builder, type, {}, fallback);
  };
  return {elementwise(
      builder, DType::float32, {input, per_feature("offset", 0), per_feature("scale", 1)},
      [&](const std::vector<Expr>& x) { return (cast(type, x[0]) - cast(type, x[1])) * cast(type, x[2]); })};
}

Tensors normalizer(const Node& node) {
  enum class Norm : std::uint8_t { largest, absolute, euclidean };
  const auto norm = choice_attribute<Norm>(
      node, "norm", {{"MAX", Norm::largest}, {"L1", Norm::absolute}, {"L2", Norm::euclidean}});
  Builder& builder = node.builder();
  const Tensor input = converted(builder, number_input(node), DType::float32);
  require_least_rank(input, 1, "the input");
  const std::size_t last = input.rank() - 1;
  const Tensor totals = builder.reduce(
      norm == Norm::largest ? Combine::max : Combine::sum, erased(input.shape(), last), {input.extent(-1)},
      [&](const Index& row, const Index& column) {
        const Expr value = input(join({row, column}));
        return norm == Norm::largest ? value : norm == Norm::absolute ? abs(value) : value * value;
      });
  return {builder.map(DType::float32, input.shape(), [&](const Index& index) {
    const Expr total = totals(erased(index, last));
    return input(index) / select(equal(total, 0), 1, norm == Norm::euclidean ? sqrt(total) : total);
  })};
}

Tensors binarizer(const Node& node) {
  const Tensor input = number_input(node);
  const DType type = is_float(input.type()) ? compute_type(input.type()) : DType::float64;
  return {map_elements(node.builder(), input, [&](Expr value) {
    return cast(type, value) > double{node.float_or("threshold", 0)};
  })};
}

Tensors imputer(const Node& node) {
  Builder& builder = node.builder();
  const Tensor input = number_input(node);
  const bool real = is_float(input.type());
  const Tensor listed =
      real ? floats_attribute(node, "imputed_value_floats") : ints_attribute(node, "imputed_value_int64s");
  const Tensor substitutes = broadcast_to(builder, converted(builder, listed, input.type()), input.shape());
  const double missing = node.float_or("replaced_value_float", 0);
  return {elementwise(builder, input.type(), {input, substitutes}, [&](const std::vector<Expr>& x) {
    if (!real)
      return select(equal(cast(DType::int64, x[0]), node.int_or("replaced_value_int64", 0)), x[1], x[0]);
    return select(std::isnan(missing) ? is_nan(x[0]) : equal(x[0], missing), x[1], x[0]);
  })};
}

Tensors array_feature_extractor(const Node& node) {
  Builder& builder = node.builder();
  require_least_rank(node.input(0), 1, "the input");
  const Tensor input =
      node.input(0).rank() == 1 ? viewed(builder, node.input(0), {1, node.input(0).size()}) : node.input(0);
  const Tensor columns = viewed(builder, node.input(1), {node.input(1).size()});
  const auto column = position_reader(builder, columns, input.extent(-1));
  const std::size_t last = input.rank() - 1;
  return {builder.map(input.type(), replaced(input.shape(), last, columns.size()), [&](const Index& index) {
    return input(replaced(index, last, column({index[last]})));
  })};
}

/// Each input is cut, or padded with zeros, to its stated number of features.
Tensors feature_vectorizer(const Node& node) {
  Builder& builder = node.builder();
  const auto& widths = node.attribute<Ints>("inputdimensions");
  if (widths.size() != node.input_count()) fail("'inputdimensions' must have one entry per input");
  Tensors parts;
  for (const Tensor& input : node.inputs()) {
    require_number(input);
    const Shape shape = input.shape();
    const Tensor rows =
        viewed(builder, input,
               shape.size() < 2 ? Shape{1, input.size()} : Shape{shape[0], product(slice(shape, 1))});
    parts.push_back(
        builder.map(DType::float32, {rows.extent(0), widths[parts.size()]},
                    [&](const Index& index) { return masked(index[1] < rows.extent(1), rows(index), 0); }));
  }
  return {concatenated(builder, parts, 1)};
}

}  // namespace

void add_feature_operators(OperatorTable& table) {
  table.add("ai.onnx.ml.ArrayFeatureExtractor", {2, 2}, array_feature_extractor);
  table.add("ai.onnx.ml.Binarizer", {1, 1, "threshold"}, binarizer);
  table.add("ai.onnx.ml.FeatureVectorizer", {1, variadic, "inputdimensions"}, feature_vectorizer);
  table.add("ai.onnx.ml.Imputer",
            {1, 1, "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64"},
            imputer);
  table.add("ai.onnx.ml.Normalizer", {1, 1, "norm"}, normalizer);
  table.add("ai.onnx.ml.Scaler", {1, 1, "offset scale"}, scaler);
  // No supported operator reads a map, so it can only be an output, which holds the probabilities themselves.
  table.add("ai.onnx.ml.ZipMap", {1, 1, "classlabels_int64s classlabels_strings"},
            [](const Node& node) -> Tensors { return {node.input(0)}; });
}

}  // namespace onnx2cpp::ops
