// Einsum, as a chain of contractions of two tensors each, from left to right.
#include <algorithm>
#include <cctype>
#include <map>
#include <string>
#include <string_view>

#include "rmodel/ops/axes.hpp"
#include "rmodel/ops/broadcast.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {
namespace {

/// A letter, or a negative number for an axis of the ellipsis, counted from its end. So the order of labels
/// is that of an implicit output.
using Label = int;
using Labels = std::vector<Label>;
using Extents = std::map<Label, Expr>;

constexpr std::string_view ellipsis = "...";

struct Operand {
  Tensor tensor;
  Labels labels;
};

bool contains(const Labels& labels, Label label) {
  return std::find(labels.begin(), labels.end(), label) != labels.end();
}

Labels parse_term(std::string_view term, std::size_t ellipsis_rank) {
  Labels labels;
  const std::size_t dots = term.find(ellipsis);
  for (std::size_t at = 0; at < term.size(); ++at) {
    if (at == dots) {
      for (auto axis = -static_cast<Label>(ellipsis_rank); axis < 0; ++axis) labels.push_back(axis);
      at += ellipsis.size() - 1;
    } else if (const auto letter = static_cast<unsigned char>(term[at]); std::isalpha(letter) != 0) {
      labels.push_back(letter);
    } else {
      fail("the equation's term '{}' must hold only letters and at most one ellipsis", term);
    }
  }
  return labels;
}

std::vector<Operand> parse_operands(std::string_view terms, const Tensors& tensors) {
  const auto count = static_cast<std::size_t>(std::count(terms.begin(), terms.end(), ',')) + 1;
  if (count != tensors.size()) fail("the equation has {} terms for {} inputs", count, tensors.size());
  std::vector<Operand> operands;
  for (const Tensor& tensor : tensors) {
    const std::string_view term = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(terms.size(), term.size() + 1));
    const std::size_t letters = parse_term(term, 0).size();
    const Labels labels = parse_term(term, tensor.rank() - std::min(letters, tensor.rank()));
    if (labels.size() != tensor.rank())
      fail("the equation's term '{}' doesn't fit rank {}", term, tensor.rank());
    operands.push_back({tensor, labels});
  }
  return operands;
}

Extents extents_of(Builder& builder, const std::vector<Operand>& operands) {
  Extents extents;
  for (const Operand& operand : operands) {
    Extents own;
    for (std::size_t axis = 0; axis < operand.labels.size(); ++axis) {
      const Expr extent = operand.tensor.shape()[axis];
      const auto [entry, added] = own.emplace(operand.labels[axis], extent);
      if (!added) builder.require_equal(entry->second, extent, "the axes of a diagonal must have one size");
    }
    for (const auto& [label, extent] : own) {
      Expr& common = extents.emplace(label, extent).first->second;
      common = broadcast_shapes(builder, {{common}, {extent}}).front();
    }
  }
  for (auto& [label, extent] : extents) extent = builder.resolve(extent);
  return extents;
}

Labels implicit_output(const std::vector<Operand>& operands) {
  std::map<Label, int> uses;
  for (const Operand& operand : operands) {
    for (const Label label : operand.labels) ++uses[label];
  }
  Labels output;
  for (const auto& [label, count] : uses) {
    if (label < 0 || count == 1) output.push_back(label);
  }
  return output;
}

Labels explicit_output(std::string_view term, const Extents& extents) {
  const Label least = extents.empty() ? 0 : std::min(extents.begin()->first, 0);
  Labels output = parse_term(term, static_cast<std::size_t>(-least));
  for (const Label label : output) {
    if (!extents.contains(label) || std::count(output.begin(), output.end(), label) > 1) {
      fail("each letter of the equation's output '{}' must be one of the inputs', and appear once", term);
    }
  }
  return output;
}

/// The labels of the factors that pass a test, each once, in order of appearance.
Labels labels_where(const std::vector<Operand>& factors, const std::function<bool(Label)>& test) {
  Labels labels;
  for (const Operand& factor : factors) {
    for (const Label label : factor.labels) {
      if (test(label) && !contains(labels, label)) labels.push_back(label);
    }
  }
  return labels;
}

Index looked_up(const Labels& labels, const std::map<Label, Expr>& values) {
  Index result;
  for (const Label label : labels) result.push_back(values.at(label));
  return result;
}

/// Multiplies the factors, and sums over their labels that aren't kept.
Operand contract(Builder& builder, const std::vector<Operand>& factors, const Labels& kept,
                 const Extents& extents) {
  const Labels summed = labels_where(factors, [&](Label label) { return !contains(kept, label); });
  const auto term = [&](const Index& index, const Index& reduced) {
    std::map<Label, Expr> positions;
    for (std::size_t axis = 0; axis < kept.size(); ++axis) positions[kept[axis]] = index[axis];
    for (std::size_t axis = 0; axis < summed.size(); ++axis) positions[summed[axis]] = reduced[axis];
    Expr result;
    for (const auto& [tensor, labels] : factors) {
      const Expr value = read_broadcast(tensor, looked_up(labels, positions), looked_up(labels, extents));
      result = result.defined() ? result * value : value;
    }
    return result;
  };
  return {builder.reduce(Combine::sum, looked_up(kept, extents), looked_up(summed, extents), term), kept};
}

Tensors einsum(const Node& node) {
  Builder& builder = node.builder();
  require_number(node.input(0));
  require_same_type(node.inputs());
  std::string equation = node.attribute<std::string>("equation");
  std::erase(equation, ' ');
  const std::size_t arrow = equation.find("->");
  std::vector<Operand> operands = parse_operands(std::string_view(equation).substr(0, arrow), node.inputs());
  const Extents extents = extents_of(builder, operands);
  const Labels output = arrow == std::string::npos ? implicit_output(operands)
                                                   : explicit_output(equation.substr(arrow + 2), extents);

  while (operands.size() > 2) {
    const std::vector<Operand> pair(operands.begin(), operands.begin() + 2);
    operands.erase(operands.begin(), operands.begin() + 2);
    const Labels later = labels_where(operands, [](Label) { return true; });
    const Labels kept =
        labels_where(pair, [&](Label label) { return contains(output, label) || contains(later, label); });
    operands.insert(operands.begin(), contract(builder, pair, kept, extents));
  }
  return {converted(builder, contract(builder, operands, output, extents).tensor, node.input(0).type())};
}

}  // namespace

void add_einsum_operators(OperatorTable& table) { table.add("Einsum", {1, variadic, "equation"}, einsum); }

}  // namespace onnx2cpp::ops
