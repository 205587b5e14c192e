#include "codegen/header/description.hpp"

#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "codegen/model/specialize.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::codegen {
namespace {

using Axis = Description::Axis;
using Json = nlohmann::ordered_json;

std::string dump(const Json& json) { return json.dump(-1, ' ', true, Json::error_handler_t::replace); }

void describe_inputs(const Graph& graph, const ir::Program& program, Description& description) {
  std::map<std::string, std::size_t> named;
  std::set<std::string> labels;
  const auto dimension_of = [&](const ValueInfo& input, std::size_t axis, const std::string& name) {
    if (const auto found = named.find(name); found != named.end()) return found->second;
    std::string label = axis_label(input, axis);
    if (labels.contains(dump(label))) label += fmt::format("#{}", labels.size());
    while (!labels.insert(dump(label)).second) label += '#';
    if (!name.empty()) named[name] = description.dimensions.size();
    description.dimensions.push_back(label);
    return description.dimensions.size() - 1;
  };
  for (const ValueInfo& input : graph.inputs) {
    if (description.inputs.size() == program.inputs.size()) break;  // The rest are state.
    const ir::Port& port = program.inputs[description.inputs.size()];
    Description::Tensor tensor{port.name, port.type, {}, port.strings, port.is_optional};
    for (const Dimension& declared : input.shape.value()) {
      if (const auto* extent = std::get_if<std::int64_t>(&declared)) {
        tensor.shape.push_back({Axis::Kind::fixed, *extent, std::to_string(*extent)});
      } else {
        const std::size_t position =
            dimension_of(input, tensor.shape.size(), std::get<std::string>(declared));
        tensor.shape.push_back({Axis::Kind::dimension, static_cast<std::int64_t>(position),
                                description.dimensions[position], input.factor_of(tensor.shape.size())});
      }
    }
    description.inputs.push_back(std::move(tensor));
  }
  ensure(description.dimensions.size() == stated_dim_count(program),
         "the inputs declare the free dimensions");
}

Axis output_axis(ir::Expr extent, const ir::Program& program, const Description& description) {
  if (const auto fixed = extent.as_int()) return {Axis::Kind::fixed, *fixed, std::to_string(*fixed)};
  for (std::size_t position = 0; position < program.free_dims.size(); ++position) {
    if (program.free_dims[position].dim != extent) continue;
    return {Axis::Kind::dimension, static_cast<std::int64_t>(position), description.dimensions[position]};
  }
  for (std::size_t position = 0; position < program.counts.size(); ++position) {
    if (program.counts[position].extent != extent) continue;
    return {Axis::Kind::count, static_cast<std::int64_t>(position), fmt::format("count_{}", position)};
  }
  return {Axis::Kind::computed, 0, ir::to_string(extent)};
}

Json to_json(const Axis& axis) {
  switch (axis.kind) {
    case Axis::Kind::fixed: return axis.value;
    case Axis::Kind::dimension:
      return axis.factor == 1 ? Json(axis.text)
                              : Json::object({{"dimension", axis.text}, {"times", axis.factor}});
    case Axis::Kind::count: return Json::object({{"count", axis.value}});
    default: return nullptr;
  }
}

Json to_json(const std::vector<Description::Tensor>& tensors) {
  Json list = Json::array();
  for (const Description::Tensor& tensor : tensors) {
    Json shape = Json::array();
    for (const Axis& axis : tensor.shape) shape.push_back(to_json(axis));
    list.push_back({{"name", tensor.name}, {"type", name_of(tensor.type)}, {"shape", shape}});
    if (tensor.strings) list.back()["strings"] = *tensor.strings;
    if (tensor.is_optional) list.back()["optional"] = true;
  }
  return list;
}

}  // namespace

Description describe(const RModel& model, const Compilation& compilation) {
  const ir::Program& program = compilation.reference;
  Description description{.name = compilation.options.name,
                          .counts = program.counts.size(),
                          .bits_per_symbol = compilation.bits_per_symbol,
                          .demap_needs_scale = compilation.demap_mismatch.has_value(),
                          .has_cpu = compilation.has(Device::cpu),
                          .has_cuda = compilation.has(Device::cuda),
                          .is_swappable = compilation.options.swappable};
  describe_inputs(model.graph, program, description);
  for (const ir::Port& port : program.outputs) {
    Description::Tensor tensor{port.name, port.type, {}, port.strings, port.is_optional};
    for (const ir::Expr extent : port.shape)
      tensor.shape.push_back(output_axis(extent, program, description));
    description.outputs.push_back(std::move(tensor));
  }
  for (const KeptTensor& kept : compilation.state.tensors) {
    Description::Tensor tensor{kept.input.name, kept.input.type, {}};
    for (const ir::Expr extent : kept.input.shape)
      tensor.shape.push_back(output_axis(extent, program, description));
    description.states.push_back(std::move(tensor));
  }
  return description;
}

std::vector<std::string> dimension_names(const Graph& graph, const ir::Program& program) {
  Description description;
  describe_inputs(graph, program, description);
  return description.dimensions;
}

std::string type_text(const Description::Tensor& tensor) {
  std::string text;
  for (const Axis& axis : tensor.shape)
    text +=
        (text.empty() ? "" : ", ") + (axis.factor == 1 ? "" : fmt::format("{}*", axis.factor)) + axis.text;
  return fmt::format("{}[{}]{}{}", name_of(tensor.type), text, tensor.strings ? ", positions of strings" : "",
                     tensor.is_optional ? ", optional" : "");
}

std::string json_string(const std::string& text) { return dump(text); }

std::string to_json(const Description& description, const std::string& fingerprint) {
  return dump({{"name", description.name},
               {"fingerprint", fingerprint},
               {"dimensions", description.dimensions},
               {"inputs", to_json(description.inputs)},
               {"outputs", to_json(description.outputs)},
               {"states", to_json(description.states)},
               {"counts", description.counts},
               {"bits_per_symbol", description.bits_per_symbol}});
}

}  // namespace onnx2cpp::codegen
