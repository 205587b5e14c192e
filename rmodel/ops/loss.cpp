// The two classification losses.
#include "rmodel/ops/broadcast.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/reduction.hpp"
#include "rmodel/ops/softmax.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {
namespace {

enum class Total : std::uint8_t { mean, sum, none };

Tensor negative_log_likelihood(const Node& node, const Tensor& log_probabilities) {
  Builder& builder = node.builder();
  const Tensor labels = node.input(1);
  const Tensor weights = node.optional_input(2);
  const Expr classes = log_probabilities.extent(1);
  require_integer(labels);
  require_same_type({node.input(0), weights});
  require_shape(builder, labels, erased(log_probabilities.shape(), 1), "the labels");
  if (weights.defined()) require_shape(builder, weights, {classes}, "the weights");

  const Expr zero = constant(compute_type(log_probabilities.type()), 0);
  // A function of a sample's label, and zero for a sample that is ignored.
  const auto of_label = [&](const Index& index, const std::function<Expr(Expr)>& function) {
    const Expr label = cast(DType::int64, labels(index));
    const Expr counts = node.has("ignore_index") ? !equal(label, node.int_or("ignore_index", 0)) : Expr(true);
    return masked(counts, function(checked(label, classes)), zero);
  };
  const auto class_weight = [&](Expr label) { return weights.defined() ? weights({label}) : like(zero, 1); };
  const auto loss = [&](const Index& index) {
    return of_label(index, [&](Expr label) {
      return -log_probabilities(inserted(index, 1, label)) * class_weight(label);
    });
  };

  const DType type = node.input(0).type();
  const auto total = choice_attribute<Total>(
      node, "reduction", {{"mean", Total::mean}, {"sum", Total::sum}, {"none", Total::none}});
  if (total == Total::none) return builder.map(type, labels.shape(), loss);
  const Reduction samples(builder, labels.shape(), axis_range(0, labels.rank()));
  const Tensor sum = samples.sum(loss);
  if (total == Total::sum) return converted(builder, sum, type);
  const Tensor weight = samples.sum([&](const Index& index) { return of_label(index, class_weight); });
  return map_elements(builder, type, sum, [&](Expr value) { return value / weight({}); });
}

Tensor scores_of(const Node& node) {
  const Tensor scores = node.input(0);
  require_float(scores);
  require_least_rank(scores, 2, "the scores");
  return converted(node.builder(), scores, compute_type(scores.type()));
}

Tensors softmax_cross_entropy(const Node& node) {
  const Tensor log_probabilities = log_softmax(node.builder(), scores_of(node), {1});
  return {negative_log_likelihood(node, log_probabilities),
          converted(node.builder(), log_probabilities, node.input(0).type())};
}

}  // namespace

void add_loss_operators(OperatorTable& table) {
  table.add("NegativeLogLikelihoodLoss", {2, 3, "ignore_index reduction"},
            [](const Node& node) -> Tensors { return {negative_log_likelihood(node, scores_of(node))}; });
  table.add("SoftmaxCrossEntropyLoss", {2, 3, "ignore_index reduction"}, softmax_cross_entropy);
}

}  // namespace onnx2cpp::ops
