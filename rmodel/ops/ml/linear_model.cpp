// Linear models and support vector machines.
#include <cstdint>

#include "rmodel/ops/broadcast.hpp"
#include "rmodel/ops/matmul.hpp"
#include "rmodel/ops/ml/scores.hpp"
#include "rmodel/ops/movement.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/routine.hpp"
#include "rmodel/ops/table.hpp"
#include "rmodel/ops/weights.hpp"
#include "runtime/routines/coupling.hpp"

namespace onnx2cpp::ops {
namespace {

constexpr DType real = DType::float32;

Tensor float_rows(const Node& node) { return converted(node.builder(), feature_rows(node), real); }

std::int64_t length_of(const Node& node, const std::string& name) {
  return static_cast<std::int64_t>(reals_attribute(node, name).size());
}

/// An attribute as a matrix of so many rows.
Tensor matrix_attribute(const Node& node, const std::string& name, std::int64_t rows) {
  if (rows < 1) fail("the attribute '{}' has no rows", name);
  return attribute_constant(node, name, real, {rows, length_of(node, name) / rows});
}

Tensor times_transposed(Builder& builder, const Tensor& left, const Tensor& right,
                        const Tensor& addend = {}) {
  return gemm(builder, left, right, addend, {.transpose_right = true});
}

Tensor linear_scores(const Node& node, std::int64_t targets) {
  const Tensor intercepts =
      length_of(node, "intercepts") > 0 ? attribute_constant(node, "intercepts", real, {targets}) : Tensor();
  return times_transposed(node.builder(), float_rows(node), matrix_attribute(node, "coefficients", targets),
                          intercepts);
}

Tensors linear_regressor(const Node& node) {
  return {transformed(node.builder(), linear_scores(node, positive_attribute(node, "targets", 1)),
                      transform_attribute(node))};
}

Tensors linear_classifier(const Node& node) {
  Builder& builder = node.builder();
  const Ints labels = class_labels(node, "classlabels_ints");
  const auto features = feature_rows(node).extent(1).as_int();
  std::int64_t targets = length_of(node, "intercepts");
  if (targets == 0)
    targets =
        features > 0 ? length_of(node, "coefficients") / *features : static_cast<std::int64_t>(labels.size());
  const Transform transform = transform_attribute(node);
  const Tensor scores = linear_scores(node, targets);
  if (targets > 1) return {best_labels(builder, scores, labels), transformed(builder, scores, transform)};
  const Tensor margins = both_classes(builder, scores, false);
  if (labels.size() == 2)
    return {best_labels(builder, margins, labels), transformed(builder, margins, transform)};
  if (node.has("classlabels_strings")) fail("one score needs two labels, if they are strings");
  return {best_labels(builder, margins, {0, 1}), transformed(builder, scores, transform)};
}

/// The kernel of each row and each support vector.
Tensor kernel_matrix(const Node& node, std::int64_t vector_count) {
  enum class Kernel : std::uint8_t { linear, polynomial, radial, sigmoid };
  const auto kernel = choice_attribute<Kernel>(node, "kernel_type",
                                               {{"LINEAR", Kernel::linear},
                                                {"POLY", Kernel::polynomial},
                                                {"RBF", Kernel::radial},
                                                {"SIGMOID", Kernel::sigmoid}});
  std::vector<double> parameters = reals_attribute(node, "kernel_params");
  parameters.resize(3);
  const double gamma = parameters[0];
  const double offset = parameters[1];
  const double degree = parameters[2];

  Builder& builder = node.builder();
  const Tensor rows = float_rows(node);
  const Tensor vectors = matrix_attribute(node, "support_vectors", vector_count);
  if (kernel != Kernel::radial) {
    return map_elements(builder, times_transposed(builder, rows, vectors), [&](Expr dot) {
      if (kernel == Kernel::linear) return dot;
      return kernel == Kernel::sigmoid ? tanh(dot * gamma + offset) : pow(dot * gamma + offset, degree);
    });
  }
  const Expr features = builder.require_equal(rows.extent(1), vectors.extent(1),
                                              "the support vectors must have the input's features");
  const Tensor columns = transposed(builder, vectors, {1, 0});
  const Tensor distances = builder.reduce(
      Combine::sum, {rows.extent(0), vector_count}, {features}, [&](const Index& kept, const Index& feature) {
        const Expr difference = rows({kept[0], feature[0]}) - columns({feature[0], kept[1]});
        return difference * difference;
      });
  return map_elements(builder, distances, [&](Expr distance) { return exp(distance * -gamma); });
}

Tensor first_rho(const Node& node) {
  std::vector<double> rho = reals_attribute(node, "rho");
  if (rho.empty()) fail("the attribute 'rho' is missing");
  return stored_constant(node.scope().lowering(), real_data(real, {}, {rho.front()}), &node.source(), "rho");
}

Tensors svm_regressor(const Node& node) {
  Builder& builder = node.builder();
  const std::int64_t vector_count = node.int_or("n_supports", 0);
  const Tensor basis = vector_count > 0 ? kernel_matrix(node, vector_count) : float_rows(node);
  const Tensor scores =
      times_transposed(builder, basis, matrix_attribute(node, "coefficients", 1), first_rho(node));
  if (node.int_or("one_class", 0) == 0) return {transformed(builder, scores, transform_attribute(node))};
  return {map_elements(builder, scores, [](Expr score) { return select(score > 0.0, 1, -1); })};
}

/// Where the pair of two distinct classes stands in (0, 1), (0, 2), ..., (1, 2), ...
Expr pair_of(Expr own, Expr other, std::int64_t classes) {
  const Expr first = min(own, other);
  return floor_div(first * (classes * 2 - 1 - first), 2) + max(own, other) - first - 1;
}

/// The decision of each pair of classes, which is positive for the first of the two: [rows, pairs].
Tensor pair_decisions(const Node& node, const Ints& vector_counts) {
  Builder& builder = node.builder();
  const auto classes = static_cast<std::int64_t>(vector_counts.size());
  const Tensor rho = attribute_constant(node, "rho", real, {classes * (classes - 1) / 2});
  const Tensor coefficients = matrix_attribute(node, "coefficients", classes - 1);
  const Shape lengths(vector_counts.begin(), vector_counts.end());
  const Tensors weights = split(builder, coefficients, 1, lengths);
  Tensors shares = split(builder, kernel_matrix(node, coefficients.extent(1).as_int().value()), 1, lengths);
  for (std::size_t own = 0; own < shares.size(); ++own)
    shares[own] = times_transposed(builder, shares[own], weights[own]);
  // What each class's vectors say against each other class: [rows, classes * (classes - 1)].
  const Tensor against = concatenated(builder, shares, 1);

  Ints columns;
  for (std::int64_t first = 0; first < classes; ++first) {
    for (std::int64_t second = first + 1; second < classes; ++second) {
      columns.insert(columns.end(), {first * (classes - 1) + second - 1, second * (classes - 1) + first});
    }
  }
  const Tensor column =
      builder.constant(TensorData::of(DType::int64, {classes * (classes - 1) / 2, 2}, columns));
  return builder.map(real, {against.extent(0), rho.size()}, [&](const Index& index) {
    return against({index[0], column({index[1], 0})}) + against({index[0], column({index[1], 1})}) +
           rho({index[1]});
  });
}

/// For each row and class, the sum over the other classes of a function of their pair's entry.
Tensor sum_over_rivals(Builder& builder, const Tensor& pairs, std::int64_t classes,
                       const std::function<Expr(Expr entry, Expr own_is_first)>& term) {
  return builder.reduce(
      Combine::sum, {pairs.extent(0), classes}, {classes - 1}, [&](const Index& kept, const Index& rival) {
        const Expr own_is_first = kept[1] <= rival[0];
        return term(pairs({kept[0], pair_of(kept[1], select(own_is_first, rival[0] + 1, rival[0]), classes)}),
                    own_is_first);
      });
}

Tensor class_probabilities(const Node& node, const Tensor& decisions, std::int64_t classes) {
  Builder& builder = node.builder();
  const Ints per_pair{classes * (classes - 1) / 2};
  const Tensor slopes = attribute_constant(node, "prob_a", real, per_pair);
  const Tensor offsets = attribute_constant(node, "prob_b", real, per_pair);
  const Tensor wins = builder.map(real, decisions.shape(), [&](const Index& index) {
    return clamp(sigmoid(-(decisions(index) * slopes({index[1]}) + offsets({index[1]}))), 1e-7, 1 - 1e-7);
  });
  const Tensor diagonal = sum_over_rivals(builder, wins, classes, [](Expr win, Expr own_is_first) {
    const Expr loss = select(own_is_first, 1.0 - win, win);
    return loss * loss;
  });
  const Shape shape = diagonal.shape();
  const Tensor form = builder.map(real, join({shape, {classes}}), [&](const Index& index) {
    const Expr win = wins({index[0], pair_of(index[1], index[2], classes)});
    return masked(!equal(index[1], index[2]), win * (win - 1.0), diagonal({index[0], index[1]}));
  });
  const Routine routine =
      make_routine("runtime/routines/coupling.hpp", "couple_pairs", onnx2cpp_runtime::couple_pairs);
  return builder.call(routine, shape[0], {form}, {{real, shape}, {real, shape}}, {classes})[0];
}

Tensors svm_classifier(const Node& node) {
  Builder& builder = node.builder();
  const Ints labels = class_labels(node, "classlabels_ints");
  const auto classes = static_cast<std::int64_t>(labels.size());
  const Transform transform = transform_attribute(node);
  const Ints vector_counts = node.ints_or("vectors_per_class", {});
  if (vector_counts.empty()) {
    const Tensor scores = times_transposed(builder, float_rows(node),
                                           matrix_attribute(node, "coefficients", classes), first_rho(node));
    return {best_labels(builder, scores, labels), transformed(builder, scores, transform)};
  }
  if (vector_counts.size() != labels.size()) fail("'vectors_per_class' must have one entry per class");
  Tensor scores = pair_decisions(node, vector_counts);
  const Tensor votes = sum_over_rivals(builder, scores, classes, [](Expr decision, Expr own_is_first) {
    return cast(real, select(own_is_first, decision > 0.0, !(decision > 0.0)));
  });
  if (length_of(node, "prob_a") > 0) {
    scores = class_probabilities(node, scores, classes);
  } else if (classes == 2) {
    scores = both_classes(builder, scores, false);
  }
  return {best_labels(builder, votes, labels), transformed(builder, scores, transform)};
}

}  // namespace

void add_linear_model_operators(OperatorTable& table) {
  table.add_general(
      "ai.onnx.ml.LinearClassifier",
      {1, 1, "classlabels_ints classlabels_strings coefficients intercepts multi_class post_transform"},
      classifier(linear_classifier));
  table.add("ai.onnx.ml.LinearRegressor", {1, 1, "coefficients intercepts post_transform targets"},
            linear_regressor);
  table.add_general(
      "ai.onnx.ml.SVMClassifier",
      {1, 1,
       "classlabels_ints classlabels_strings coefficients kernel_params kernel_type post_transform "
       "prob_a prob_b rho support_vectors vectors_per_class"},
      classifier(svm_classifier));
  table.add(
      "ai.onnx.ml.SVMRegressor",
      {1, 1,
       "coefficients kernel_params kernel_type n_supports one_class post_transform rho support_vectors"},
      svm_regressor);
}

}  // namespace onnx2cpp::ops
