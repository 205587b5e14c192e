#include "rmodel/ops/lower.hpp"

#include "rmodel/graph/limits.hpp"
#include "rmodel/ir/context.hpp"
#include "rmodel/ops/scope.hpp"
#include "rmodel/ops/support.hpp"

namespace onnx2cpp::ops {
namespace {

void check_input(const ValueInfo& input) {
  if (!input.type) fail("the input '{}' isn't a tensor of numbers", input.name);
  if (!input.shape)
    fail("the input '{}' declares no shape; give it one with --shape {}=", input.name, input.name);
  if (input.shape->size() > limits::rank) {
    fail("the input '{}' has rank {}, above the limit of {}", input.name, input.shape->size(), limits::rank);
  }
}

Tensor checked_output(const ValueInfo& declared, const Value& value) {
  const auto* tensor = std::get_if<Tensor>(&value);
  if (tensor == nullptr) {
    fail("the output '{}' is {}; sequence and optional outputs are out of scope", declared.name,
         describe(value));
  }
  if (declared.type && declared.type != tensor->type()) {
    fail("the output '{}' is declared as {}, but the graph computes {}", declared.name,
         name_of(*declared.type), describe(value));
  }
  return *tensor;
}

}  // namespace

std::vector<Shape> declare_dimensions(Builder& builder, const RModel& model) {
  std::map<std::string, Expr> named;
  std::vector<Shape> shapes;
  for (const ValueInfo& input : model.graph.inputs) {
    check_input(input);
    Shape& shape = shapes.emplace_back();
    for (const Dimension& dimension : *input.shape) {
      const auto* size = std::get_if<std::int64_t>(&dimension);
      const auto* name = std::get_if<std::string>(&dimension);
      if (size != nullptr && *size >= 0) {
        shape.emplace_back(*size);
      } else if (name != nullptr && !name->empty() && *name != "?") {
        if (!named.contains(*name)) named[*name] = builder.free_dim(*name);
        shape.push_back(named[*name]);
      } else {
        const Expr dim = builder.free_dim("");
        Context::current().name_dim(dim, fmt::format("{}.shape[{}]", input.name, shape.size()));
        shape.push_back(dim);
      }
    }
  }
  return shapes;
}

Tensors lower_graph(Builder& builder, const RModel& model, const Tensors& inputs,
                    const LowerOptions& options) {
  const Schedule schedule(model.graph);
  check_support(model.graph, schedule, options.custom_operators);
  Lowering lowering{builder, options, schedule};
  const Values values = Scope(lowering, model.graph, nullptr).lower({inputs.begin(), inputs.end()});
  Tensors outputs;
  for (std::size_t position = 0; position < values.size(); ++position) {
    outputs.push_back(checked_output(model.graph.outputs[position], values[position]));
  }
  return outputs;
}

Program lower(const RModel& model, const LowerOptions& options) {
  Builder builder;
  const std::vector<Shape> shapes = declare_dimensions(builder, model);
  Tensors inputs;
  for (std::size_t position = 0; position < shapes.size(); ++position) {
    const ValueInfo& input = model.graph.inputs[position];
    inputs.push_back(builder.input(input.name, input.type.value(), shapes[position]));
  }
  const Tensors outputs = lower_graph(builder, model, inputs, options);
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    builder.output(model.graph.outputs[position].name, outputs[position]);
  }
  return builder.finish();
}

}  // namespace onnx2cpp::ops
