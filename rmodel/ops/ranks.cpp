#include "rmodel/ops/ranks.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "rmodel/ir/equivalence.hpp"
#include "rmodel/ops/branch.hpp"
#include "rmodel/ops/operands.hpp"

namespace onnx2cpp::ops {
namespace {

/// Replaces each choice that `decide` answers by that side.
ShapeChoice pruned(ShapeChoice shapes, const std::function<std::optional<bool>(Expr)>& decide) {
  if (shapes.sides.empty()) return shapes;
  if (const auto holds = decide(shapes.condition)) return pruned(shapes.sides[*holds ? 0 : 1], decide);
  for (ShapeChoice& side : shapes.sides) side = pruned(side, decide);
  return shapes.sides[0] == shapes.sides[1] ? shapes.sides[0] : shapes;
}

Value pruned(Builder& builder, Value value, const std::function<std::optional<bool>(Expr)>& decide) {
  const auto* varying = std::get_if<VaryingRank>(&value);
  return varying == nullptr ? value
                            : with_shapes(builder, varying->elements, pruned(varying->shapes, decide));
}

/// Empty unless the value is a tensor, of one rank or not.
std::optional<VaryingRank> as_varying(const Value& value) {
  if (const auto* varying = std::get_if<VaryingRank>(&value)) return *varying;
  const auto* tensor = std::get_if<Tensor>(&value);
  if (tensor == nullptr || !tensor->defined()) return std::nullopt;
  return VaryingRank{*tensor, {tensor->shape()}};
}

/// One path, lowered for comparison. A result that is no tensor has no shapes.
struct Trial {
  Computation computation;
  std::vector<std::optional<ShapeChoice>> shapes;
  bool gives_only_tensors = true;
};

Trial try_out(Builder& builder, const std::function<Values()>& path) {
  Trial trial;
  trial.computation.block = builder.block([&] {
    for (const Value& result : path()) {
      const std::optional<VaryingRank> varying = as_varying(result);
      if (varying) trial.computation.results.push_back(varying->elements);
      trial.shapes.push_back(varying ? std::optional(varying->shapes) : std::nullopt);
      // An undefined tensor is an output that the node omits.
      if (!varying && !std::holds_alternative<Tensor>(result)) trial.gives_only_tensors = false;
    }
  });
  return trial;
}

}  // namespace

Value with_shapes(Builder& builder, const Tensor& elements, const ShapeChoice& shapes) {
  if (!shapes.sides.empty()) return VaryingRank{elements, shapes};
  Shape shape = shapes.shape;
  for (Expr& extent : shape) extent = builder.resolve(extent);
  return viewed(builder, elements, shape);
}

Value settled(Lowering& lowering, Value value) {
  return pruned(lowering.builder, std::move(value),
                [&](Expr condition) { return decided(lowering, condition); });
}

Value settled_for_exit(Lowering& lowering, const Value& value) {
  return pruned(lowering.builder, value, [&](Expr condition) -> std::optional<bool> {
    const std::optional<bool> holds = decided(lowering, condition);
    if (holds || condition.is_entry_size()) return holds;
    lowering.builder.require(!condition,
                             "a size that depends on data would change the rank of a subgraph's output");
    return false;
  });
}

std::optional<Values> lower_as_one_path(Builder& builder, Expr condition,
                                        const std::function<Values(bool)>& path) {
  Trial special;
  Trial general;
  bool alike = false;
  try {
    builder.block([&] {
      builder.suppose(condition);
      special = try_out(builder, [&] { return path(true); });
      general = try_out(builder, [&] { return path(false); });
      alike = special.gives_only_tensors && general.gives_only_tensors &&
              special.shapes.size() == general.shapes.size() &&
              compute_alike(builder, special.computation, general.computation);
    });
  } catch (const Error&) {
    return std::nullopt;  // The paths are lowered again, and report it then.
  }
  if (!alike) return std::nullopt;
  Values results = path(false);
  for (std::size_t position = 0; position < results.size(); ++position) {
    const std::optional<VaryingRank> result = as_varying(results[position]);
    const std::optional<ShapeChoice>& shapes = special.shapes.at(position);
    if (!result || !shapes || shapes == general.shapes[position]) continue;
    results[position] = VaryingRank{result->elements, {{}, condition, {*shapes, result->shapes}}};
  }
  return results;
}

Values lower_for_each_rank(Lowering& lowering, const ROperator& source, Values operands,
                           const std::function<Values(Values)>& definition) {
  Expr condition;
  for (Value& operand : operands) {
    operand = settled(lowering, std::move(operand));
    if (const auto* varying = std::get_if<VaryingRank>(&operand)) condition = varying->shapes.condition;
  }
  if (!condition.defined()) return definition(std::move(operands));
  // What is computed from a shape needs a list of a fixed length.
  if (source.type == "Shape") throw Fork(condition, "a rank depends on sizes; fix them with --shape");

  const auto path = [&](bool holds) {
    Values chosen;
    for (const Value& operand : operands) {
      chosen.push_back(pruned(lowering.builder, operand, [&](Expr tested) {
        return tested == condition ? std::optional(holds) : std::nullopt;
      }));
    }
    return lower_for_each_rank(lowering, source, std::move(chosen), definition);
  };
  if (auto results = lower_as_one_path(lowering.builder, condition, path)) return *results;
  return lower_branches(lowering, condition, path);
}

std::optional<Tensor> with_unit_axes(Builder& builder, const Tensor& tensor, const Shape& pattern) {
  Shape own = tensor.shape();
  std::erase(own, Expr(1));
  if (own.size() + static_cast<std::size_t>(std::ranges::count(pattern, Expr(1))) != pattern.size())
    return std::nullopt;
  Shape shape;
  auto next = own.begin();
  for (const Expr extent : pattern) shape.push_back(extent.is(1) ? extent : *next++);
  return viewed(builder, tensor, shape);
}

}  // namespace onnx2cpp::ops
