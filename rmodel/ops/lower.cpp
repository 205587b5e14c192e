#include "rmodel/ops/lower.hpp"

#include "rmodel/graph/limits.hpp"
#include "rmodel/ir/context.hpp"
#include "rmodel/ops/broadcast.hpp"
#include "rmodel/ops/movement.hpp"
#include "rmodel/ops/scope.hpp"
#include "rmodel/ops/strings.hpp"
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

/// In the order of `run`'s arguments. Gives the inputs' shapes.
std::vector<Shape> declare_dimensions(Builder& builder, const RModel& model) {
  std::map<std::string, Expr> named;
  std::vector<Shape> shapes;
  for (const ValueInfo& input : model.graph.inputs) {
    check_input(input);
    Shape& shape = shapes.emplace_back();
    const auto name_by_place = [&](Expr dim) {
      Context::current().name_dim(dim, fmt::format("{}.shape[{}]", input.name, shape.size()));
    };
    for (const Dimension& dimension : *input.shape) {
      const auto* size = std::get_if<std::int64_t>(&dimension);
      const auto* name = std::get_if<std::string>(&dimension);
      if (size != nullptr && *size >= 0) {
        shape.emplace_back(*size);
      } else if (name != nullptr && !name->empty() && *name != "?") {
        if (!named.contains(*name)) {
          named[*name] = builder.free_dim(*name);
          // tf2onnx numbers them, which tells a reader nothing.
          if (name->starts_with("unk__")) name_by_place(named[*name]);
        }
        shape.push_back(named[*name] * input.factor_of(shape.size()));
      } else {
        const Expr dim = builder.free_dim("");
        name_by_place(dim);
        shape.push_back(dim);
      }
    }
  }
  return shapes;
}

Value value_of_input(Builder& builder, const ValueInfo& declared, const Tensor& given,
                     const StringTable& strings) {
  if (declared.holds_strings) {
    const auto in_table = [&](Expr position) { return checked(position + 1, std::ssize(*strings) + 1) - 1; };
    return Strings{map_elements(builder, given, in_table), strings, true};
  }
  if (!declared.is_optional) return given;
  // A variable hides that presence is a size. No output's shape may depend on it, since no call states it.
  const Tensor is_present = builder.variable(DType::boolean, {});
  builder.assign(is_present, [&](const Index&) { return given.extent(0) > 0; });
  const Tensor element = builder.map(given.type(), slice(given.shape(), 1), [&](const Index& index) {
    const Expr value = given(join({{0}, index}));
    return masked(given.extent(0) > 0, value, constant(value.type(), 0));
  });
  return Maybe{element, is_present};
}

Tensor tensor_of_output(Builder& builder, const ValueInfo& declared, const Value& value) {
  if (const auto* tensor = std::get_if<Tensor>(&value)) return *tensor;
  if (const auto* maybe = std::get_if<Maybe>(&value)) {
    return builder.map(maybe->element.type(),
                       join({{builder.measure(maybe->is_present({}), 1)}, maybe->element.shape()}),
                       [&](const Index& index) { return maybe->element(slice(index, 1)); });
  }
  if (std::holds_alternative<std::monostate>(value) && declared.type)
    return filled(builder, *declared.type, {0}, 0);
  const auto* strings = std::get_if<Strings>(&value);
  if (strings == nullptr)
    fail("the output '{}' is {}; sequence outputs are out of scope", declared.name, describe(value));
  if (strings->is_open)
    fail("the output '{}' repeats an input's strings, which needn't be in the model's table", declared.name);
  return strings->positions;
}

Tensor checked_output(Builder& builder, const ValueInfo& declared, const Value& value) {
  const Tensor tensor = tensor_of_output(builder, declared, value);
  if (declared.type &&
      (declared.type != tensor.type() || declared.holds_strings != std::holds_alternative<Strings>(value))) {
    fail("the output '{}' is declared as {}, but the graph computes {}", declared.name,
         declared.holds_strings ? "string" : name_of(*declared.type), describe(value));
  }
  return tensor;
}

Values lower_values(Builder& builder, const Graph& graph, const NodeOrder& node_order, const Values& inputs,
                    const LowerOptions& options) {
  check_support(graph, node_order, options.custom_operators);
  Lowering lowering{builder, options, node_order, ChannelBlocks(graph, node_order, options.nchwc_block)};
  return Scope(lowering, graph, nullptr).lower(inputs);
}

}  // namespace

Tensors lower_graph(Builder& builder, const RModel& model, const Tensors& inputs,
                    const LowerOptions& options) {
  Tensors outputs;
  for (const Value& value :
       lower_values(builder, model.graph, NodeOrder(model.graph), {inputs.begin(), inputs.end()}, options))
    outputs.push_back(checked_output(builder, model.graph.outputs[outputs.size()], value));
  return outputs;
}

Program lower(const RModel& model, const LowerOptions& options, const PortConversions& conversions) {
  const Graph& graph = model.graph;
  Builder builder;
  const std::vector<Shape> shapes = declare_dimensions(builder, model);
  const NodeOrder node_order(graph);
  const StringTable strings = input_strings(graph, node_order);
  Values inputs;
  for (const ValueInfo& input : graph.inputs) {
    const auto declare = [&](DType type) {
      const Shape& shape = shapes[inputs.size()];
      return input.is_optional ? builder.optional_input(input.name, type, shape)
                               : builder.input(input.name, type, shape);
    };
    const Tensor given =
        conversions.input ? conversions.input(builder, input, declare) : declare(input.type.value());
    inputs.push_back(value_of_input(builder, input, given, strings));
  }
  const Values outputs = lower_values(builder, graph, node_order, inputs, options);
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    const ValueInfo& declared = graph.outputs[position];
    const Tensor result = checked_output(builder, declared, outputs[position]);
    builder.output(declared.name,
                   conversions.output ? conversions.output(builder, declared.name, result) : result);
  }

  Program program = builder.finish();
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    if (graph.inputs[position].holds_strings) program.inputs[position].strings = strings;
  }
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    const Value& value = outputs[position];
    if (const auto* labels = std::get_if<Strings>(&value)) program.outputs[position].strings = labels->table;
    program.outputs[position].is_optional =
        std::holds_alternative<Maybe>(value) || std::holds_alternative<std::monostate>(value);
  }
  return program;
}

}  // namespace onnx2cpp::ops
