#include "codegen/model/specialize.hpp"

#include <algorithm>
#include <map>
#include <regex>

#include "codegen/model/chosen_outputs.hpp"
#include "codegen/model/conversion.hpp"
#include "codegen/state/state.hpp"
#include "rmodel/graph/limits.hpp"
#include "rmodel/ops/node_order.hpp"
#include "rmodel/support/input_file.hpp"
#include "rmodel/support/suggestion.hpp"

namespace onnx2cpp::codegen {
namespace {

using Names = std::vector<std::string>;
using Shape = std::vector<Dimension>;

Names names_of(const std::vector<ValueInfo>& ports) {
  Names names;
  for (const ValueInfo& port : ports) names.push_back(port.name);
  return names;
}

template <class Value>
void check_names(const char* option, const std::map<std::string, Value>& given, const char* kind,
                 const Names& known) {
  for (const auto& [name, value] : given) {
    if (std::find(known.begin(), known.end(), name) != known.end()) continue;
    fail("{}: the model has no {} '{}'{}", option, kind, name, suggestion(name, known));
  }
}

void add_computed_names(const Graph& graph, Names& names) {
  for (const ROperator& node : graph.operators) {
    names.insert(names.end(), node.outputs.begin(), node.outputs.end());
    for (const Graph* subgraph : ops::subgraphs_of(node)) add_computed_names(*subgraph, names);
  }
}

void add_axis_labels(const Graph& graph, Names& labels) {
  for (const ValueInfo& input : graph.inputs) {
    for (std::size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
      if (std::holds_alternative<std::string>((*input.shape)[axis]))
        labels.push_back(axis_label(input, axis));
    }
  }
}

/// A model built by hand may mark its unnamed axes as files do.
void unify_unnamed_axes(Shape& shape) {
  for (Dimension& dimension : shape) {
    const auto* extent = std::get_if<std::int64_t>(&dimension);
    if (extent != nullptr ? *extent < 0 : std::get<std::string>(dimension) == "?") dimension = std::string();
  }
}

bool refines(const Shape& given, const Shape& declared) {
  return std::equal(given.begin(), given.end(), declared.begin(), declared.end(),
                    [](const Dimension& mine, const Dimension& theirs) {
                      return std::holds_alternative<std::string>(theirs) || mine == theirs;
                    });
}

/// Takes the factor out of each "12*P", unless the model has a dimension of that name.
void take_factors(ValueInfo& input, Shape& shape, const Names& declared) {
  constexpr std::int64_t largest_factor = 1 << 20;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    auto* const text = std::get_if<std::string>(&shape[axis]);
    if (text == nullptr || text->find('*') == std::string::npos || std::ranges::count(declared, *text) != 0)
      continue;
    static const std::regex multiple(
        R"((\d{1,7}) *\* *([^*\d ?][^*]{0,200})|([^*\d ?][^*]{0,200}?) *\* *(\d{1,7}))");
    std::smatch parts;
    const std::int64_t factor =
        std::regex_match(*text, parts, multiple) ? std::stoll(parts.str(1) + parts.str(4)) : 0;
    if (factor < 1 || factor > largest_factor)
      fail("--shape: '{}' must be a number from 1 to {} times a name, such as 12*P", *text, largest_factor);
    input.factors[axis] = factor;
    *text = parts.str(2) + parts.str(3);
  }
}

void apply_shape(ValueInfo& input, Shape shape, const Names& declared) {
  unify_unnamed_axes(shape);
  take_factors(input, shape, declared);
  if (input.shape && !refines(shape, *input.shape)) {
    fail("--shape: the input '{}' is declared as {}, which {} contradicts; only free axes can be set",
         input.name, shape_text(*input.shape), shape_text(shape));
  }
  input.shape = std::move(shape);
}

void apply_dims(ValueInfo& input, const std::map<std::string, std::int64_t>& dims) {
  for (std::size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
    Dimension& dimension = (*input.shape)[axis];
    if (!std::holds_alternative<std::string>(dimension)) continue;
    if (const auto found = dims.find(axis_label(input, axis)); found != dims.end())
      dimension = found->second * input.factor_of(axis);
  }
}

/// A flat list takes the declared shape, where that leaves at most one axis to work out.
std::vector<std::int64_t> shape_for(const TensorData& data, const Shape& declared) {
  if (refines({data.shape().begin(), data.shape().end()}, declared)) return data.shape();
  std::vector<std::int64_t> shape;
  std::vector<std::size_t> free_axes;
  for (const Dimension& dimension : declared) {
    const auto* extent = std::get_if<std::int64_t>(&dimension);
    if (extent == nullptr) free_axes.push_back(shape.size());
    shape.push_back(extent != nullptr ? *extent : 1);
  }
  const std::int64_t fixed = element_count(shape);
  if (free_axes.size() == 1 && fixed != 0) shape[free_axes.front()] = data.size() / fixed;
  if (data.shape().size() > 1 || element_count(shape) != data.size()) {
    fail("values of shape {} don't fit the declared {}{}",
         shape_text({data.shape().begin(), data.shape().end()}), shape_text(declared),
         free_axes.size() > 1 ? "; settle its free axes with --shape" : "");
  }
  return shape;
}

TensorData constant_for(const ValueInfo& input, const TensorData& given) {
  return concerning(fmt::format("--const: the input '{}'", input.name), [&] {
    if (input.holds_strings) fail("it holds strings, and only numbers can be made constant");
    const TensorData data = convert_data(given, input.type.value_or(given.type()));
    return input.shape ? data.viewed_as(data.type(), shape_for(data, *input.shape)) : data;
  });
}

void check_ranges(const Options& options) {
  for (const auto& [option, sizes] : {std::pair{"--dim", &options.dims}, {"--max", &options.max_sizes}}) {
    for (const auto& [name, size] : *sizes) {
      if (size < 0 || size > limits::elements)
        fail("{}: '{}' must be from 0 to {}, not {}", option, name, limits::elements, size);
    }
  }
}

void check_tensor_names(const Graph& graph, const Options& options) {
  Names names = names_of(graph.inputs);
  check_names("--shape", options.shapes, "input", names);
  check_names("--const", options.constants, "input", names);
  std::erase_if(names, [&](const std::string& name) { return options.constants.contains(name); });
  for (const ValueInfo& output : graph.outputs) names.push_back(output.name);
  check_names("--int16", options.int16, "input or output", names);
  if (!options.max_sizes.empty()) add_computed_names(graph, names);
  check_names("--max", options.max_sizes, "tensor", names);
}

}  // namespace

std::string axis_label(const ValueInfo& input, std::size_t axis) {
  const auto& name = std::get<std::string>(input.shape.value()[axis]);
  return name.empty() ? fmt::format("{}.shape[{}]", input.name, axis) : name;
}

std::string shape_text(const std::vector<Dimension>& shape) {
  std::string text;
  for (const Dimension& dimension : shape) {
    if (!text.empty()) text += ", ";
    const auto* name = std::get_if<std::string>(&dimension);
    text += name == nullptr ? std::to_string(std::get<std::int64_t>(dimension)) : name->empty() ? "?" : *name;
  }
  return "[" + text + "]";
}

RModel specialize(const RModel& model, const Options& options) {
  RModel result = model;
  Graph& graph = result.graph;
  for (ValueInfo& input : graph.inputs) {
    if (input.shape) unify_unnamed_axes(*input.shape);
  }
  check_limits(graph);
  check_ranges(options);
  Names outputs = options.outputs;
  for (const auto& [input, output] : options.states) {
    if (options.constants.contains(input)) fail("--const and --state both name '{}'", input);
    if (!outputs.empty() && std::ranges::count(outputs, output) == 0) outputs.push_back(output);
  }
  choose_outputs(graph, outputs);
  move_state_last(graph, options);
  check_tensor_names(graph, options);

  Names labels;
  add_axis_labels(graph, labels);
  for (ValueInfo& input : graph.inputs) {
    if (const auto found = options.shapes.find(input.name); found != options.shapes.end())
      apply_shape(input, found->second, labels);
  }
  add_axis_labels(graph, labels);
  check_names("--dim", options.dims, "free dimension", labels);

  for (ValueInfo& input : graph.inputs) {
    apply_dims(input, options.dims);
    if (const auto found = options.constants.find(input.name); found != options.constants.end()) {
      graph.initializers[input.name] = constant_for(input, found->second);
    }
  }
  std::erase_if(graph.inputs, [&](const ValueInfo& input) { return options.constants.contains(input.name); });
  check_limits(graph);
  return result;
}

}  // namespace onnx2cpp::codegen
