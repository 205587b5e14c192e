#include "codegen/custom/lowering.hpp"

#include <algorithm>

#include "rmodel/ir/custom_call.hpp"
#include "rmodel/ir/op.hpp"
#include "rmodel/ops/scope.hpp"
#include "rmodel/support/suggestion.hpp"

namespace onnx2cpp::custom {
namespace {

using namespace ir;  // NOLINT(google-build-using-namespace)

void require_implementations(const Operator& declared, Backend backend) {
  if (backend != Backend::cuda && !declared.cpu)
    throw ops::Refusal(
        "it has no 'cpu' implementation; declare one, or leave the CPU out with --backend cuda");
  if (backend != Backend::cpu && !declared.gpu) {
    throw ops::Refusal(
        "it has no 'cuda' or 'triton' implementation; declare one, or leave the GPU out with --backend cpu");
  }
}

Expr value_of(const Setting& setting, const ops::Node& node) {
  const bool is_given = node.has(setting.name) || !setting.fallback;
  if (setting.is_real) {
    return constant(DType::float32,
                    is_given ? node.attribute<float>(setting.name) : std::get<float>(*setting.fallback));
  }
  return is_given ? node.attribute<std::int64_t>(setting.name) : std::get<std::int64_t>(*setting.fallback);
}

template <class Element>
TensorData list_in(const ListSetting& list, const ops::Node& node) {
  const auto& elements = node.attribute<std::vector<Element>>(list.name);
  return TensorData::of(list.type, {std::ssize(elements)}, elements);
}

Tensor bind_list(const ListSetting& list, const ops::Node& node, Formula::Values& values) {
  const TensorData data = !node.has(list.name) && list.fallback ? *list.fallback
                          : list.type == DType::int64           ? list_in<std::int64_t>(list, node)
                                                                : list_in<float>(list, node);
  for (std::int64_t at = 0; list.type == DType::int64 && at < data.size(); ++at) {
    values.emplace(fmt::format("{}[{}]", list.name, at),
                   static_cast<std::int64_t>(read_element(list.type, data.bytes().data(), at)));
  }
  return node.builder().constant(data);
}

// An attribute that the code never sees might change what the node means.
Formula::Values attribute_values(const Operator& declared, const ops::Node& node) {
  Formula::Values values;
  std::vector<std::string> names;
  for (const Setting& setting : declared.settings) names.push_back(setting.name);
  for (const ListSetting& list : declared.lists) names.push_back(list.name);
  for (const auto& [name, value] : node.source().attributes) {
    if (std::find(names.begin(), names.end(), name) == names.end())
      fail("the attribute '{}' isn't declared{}", name, suggestion(name, names));
  }
  for (const Setting& setting : declared.settings) values.emplace(setting.name, value_of(setting, node));
  return values;
}

void bind_input(const Operand& declared, const Tensor& input, Formula::Values& values) {
  if (input.type() != declared.type) fail("the input '{}' must be {}", declared.name, name_of(declared.type));
  values.emplace(declared.name, input.size());
  if (!declared.shape) return;
  if (input.rank() != declared.shape->size())
    fail("the input '{}' must have rank {}", declared.name, declared.shape->size());
  for (std::size_t axis = 0; axis < input.rank(); ++axis) {
    if (const std::string name = (*declared.shape)[axis].lone_name(); !name.empty())
      values.emplace(name, input.shape()[axis]);
  }
}

void require_shape(const Operand& declared, const Tensor& input, const Formula::Values& values,
                   Builder& builder) {
  for (std::size_t axis = 0; declared.shape && axis < input.rank(); ++axis) {
    const Formula& extent = (*declared.shape)[axis];
    builder.require_equal(
        input.shape()[axis], extent.evaluate(values, builder),
        fmt::format("axis {} of the input '{}' must be {}", axis, declared.name, extent.text()));
  }
}

std::vector<Expr> evaluate(const std::vector<Formula>& formulas, const Formula::Values& values,
                           Builder& builder) {
  std::vector<Expr> results;
  results.reserve(formulas.size());
  for (const Formula& formula : formulas) results.push_back(formula.evaluate(values, builder));
  return results;
}

ops::Tensors lower(const std::shared_ptr<const Operator>& declaration, const ops::Node& node) {
  const Operator& declared = *declaration;
  Builder& builder = node.builder();
  Formula::Values values = attribute_values(declared, node);
  ops::Tensors inputs;
  for (const Operand& input : declared.inputs) {
    const std::size_t lists = declared.lists.size();
    inputs.push_back(inputs.size() < lists ? bind_list(declared.lists[inputs.size()], node, values)
                                           : node.input(inputs.size() - lists));
    bind_input(input, inputs.back(), values);
  }
  for (std::size_t position = 0; position < inputs.size(); ++position)
    require_shape(declared.inputs[position], inputs[position], values, builder);
  for (const Formula& condition : declared.conditions)
    builder.require(condition.evaluate(values, builder), fmt::format("it requires {}", condition.text()));

  std::vector<Builder::ResultType> results;
  for (const Operand& output : declared.outputs) {
    results.push_back(
        {output.type, output.like ? inputs[*output.like].shape() : evaluate(*output.shape, values, builder)});
  }
  const Routine routine{.function = declared.identifier,
                        .invoke = CustomFunction{declaration, declared.name}};
  return builder.call(routine, 1, inputs, results, evaluate(declared.scalars, values, builder));
}

}  // namespace

ops::OperatorTable definitions_of(const Declarations& declarations, Backend backend) {
  ops::OperatorTable table;
  for (const auto& declared : declarations.operators) {
    const std::size_t inputs = declared->inputs.size() - declared->lists.size();
    table.add(declared->name, {inputs, inputs}, [declared, backend](const ops::Node& node) {
      require_implementations(*declared, backend);
      return lower(declared, node);
    });
  }
  return table;
}

}  // namespace onnx2cpp::custom
