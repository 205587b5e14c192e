#include "parser/graph_reader.hpp"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <unordered_set>

#include "parser/wire.hpp"
#include "rmodel/graph/limits.hpp"
#include "rmodel/support/input_file.hpp"
#include "rmodel/support/overloaded.hpp"

namespace onnx2cpp::parser {
namespace {

// Fields that ONNX gained after 1.12.
constexpr int function_defaults_field = 11;
constexpr int function_overload_field = 13;
constexpr int node_overload_field = 8;

/// What copies of function bodies may take in names and attributes.
constexpr std::size_t max_expanded_bytes = std::size_t{128} << 20;

using Opsets = std::map<std::string, std::int64_t>;
using Attributes = std::map<std::string, Attribute>;

std::string plain_domain(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

std::string overload_of(const google::protobuf::MessageLite& message, int field) {
  const auto values = field_values(message, field);
  return values.empty() ? "" : values.back();
}

template <class Proto>
Opsets imports_of(const Proto& proto) {
  Opsets opsets;
  for (const auto& import : proto.opset_import()) opsets[plain_domain(import.domain())] = import.version();
  return opsets;
}

std::string label_of(const onnx::NodeProto& node) {
  if (!node.name().empty() || node.output().empty())
    return fmt::format("node '{}' ({})", node.name(), node.op_type());
  return fmt::format("the {} node that makes '{}'", node.op_type(), node.output(0));
}

Dimension dimension_of(const onnx::TensorShapeProto::Dimension& axis) {
  if (axis.has_dim_value() && axis.dim_value() >= 0) return axis.dim_value();
  return axis.dim_param() == "?" || axis.dim_param() == "-1" ? std::string() : axis.dim_param();
}

const onnx::TypeProto& without_optional(const onnx::TypeProto& type) {
  return type.has_optional_type() ? type.optional_type().elem_type() : type;
}

bool holds_strings(const onnx::TensorProto& tensor) {
  return tensor.data_type() == onnx::TensorProto::STRING;
}

ValueInfo tensor_info(std::string name, const onnx::TypeProto& declared) {
  const onnx::TypeProto& type = without_optional(declared);
  ValueInfo info{std::move(name), dtype_from_onnx(type.tensor_type().elem_type())};
  info.is_optional = declared.has_optional_type();
  info.holds_strings = type.tensor_type().elem_type() == onnx::TensorProto::STRING;
  if (info.holds_strings) info.type = DType::int64;
  if (type.tensor_type().has_shape()) {
    info.shape.emplace();
    for (const auto& axis : type.tensor_type().shape().dim()) info.shape->push_back(dimension_of(axis));
  }
  return info;
}

/// An output is judged when it is lowered, since --outputs may leave it out. But a sparse one would come out
/// dense.
void check_port(const onnx::ValueInfoProto& port, bool is_input) {
  concerning(fmt::format("the {} '{}'", is_input ? "input" : "output", port.name()), [&] {
    const onnx::TypeProto& type = without_optional(port.type());
    if (!is_input && !type.has_sparse_tensor_type()) return;
    const char* kind = type.has_sequence_type()        ? "a sequence"
                       : type.has_optional_type()      ? "an optional of an optional"
                       : type.has_map_type()           ? "a map"
                       : type.has_sparse_tensor_type() ? "a sparse tensor"
                                                       : nullptr;
    if (kind != nullptr) fail("it is {}, which isn't supported; export the model with plain tensors", kind);
    const std::int32_t element = type.tensor_type().elem_type();
    if (element != onnx::TensorProto::STRING || port.type().has_optional_type()) element_type(element);
  });
}

/// The names that a graph itself defines.
std::vector<const std::string*> definitions_of(const onnx::GraphProto& graph) {
  std::vector<const std::string*> names;
  for (const auto& input : graph.input()) names.push_back(&input.name());
  for (const auto& tensor : graph.initializer()) names.push_back(&tensor.name());
  for (const auto& tensor : graph.sparse_initializer()) names.push_back(&tensor.values().name());
  for (const auto& node : graph.node()) {
    for (const std::string& output : node.output()) names.push_back(&output);
  }
  return names;
}

/// Files from before attributes had a type tell it by the field that is set.
onnx::AttributeProto::AttributeType type_of(const onnx::AttributeProto& proto) {
  using Proto = onnx::AttributeProto;
  if (proto.type() != Proto::UNDEFINED) return proto.type();
  if (proto.has_f()) return Proto::FLOAT;
  if (proto.has_i()) return Proto::INT;
  if (proto.has_s()) return Proto::STRING;
  if (proto.has_t()) return Proto::TENSOR;
  if (proto.has_g()) return Proto::GRAPH;
  if (!proto.floats().empty()) return Proto::FLOATS;
  if (!proto.strings().empty()) return Proto::STRINGS;
  return proto.ints().empty() ? Proto::UNDEFINED : Proto::INTS;
}

std::size_t bytes_of(const std::vector<std::string>& texts) {
  std::size_t bytes = 0;
  for (const std::string& text : texts) bytes += sizeof(std::string) + text.size();
  return bytes;
}

/// Tensors and graphs are shared between copies, and so count for little.
std::size_t bytes_of(const Attribute& attribute) {
  return std::visit(
             Overloaded{[](const std::string& text) { return text.size(); },
                        [](const std::vector<std::string>& texts) { return bytes_of(texts); },
                        []<class T>(const std::vector<T>& values) { return values.size() * sizeof(T); },
                        [](const auto&) { return std::size_t{0}; }},
             attribute) +
         2 * sizeof(Attribute);
}

Attributes constant_attributes(const onnx::TensorProto& strings) {
  StringTensor tensor = read_strings(strings);
  return {{"value_strings", std::move(tensor.strings)}, {string_shape_attribute, std::move(tensor.shape)}};
}

struct Function {
  const onnx::FunctionProto* proto;
  Opsets opsets;
  std::vector<onnx::AttributeProto> defaults;
  bool is_running = false;
};

/// One call of a local function, or the model itself.
struct Frame {
  const Function* function = nullptr;
  std::string prefix;
  Attributes attributes;
  std::unordered_map<std::string, std::string> names;  ///< From the body's names to the model's.
};

class GraphReader {
 public:
  GraphReader(const onnx::ModelProto& model, TensorReader& tensors)
      : tensors_(tensors), opsets_(imports_of(model)) {
    if (model.ir_version() < 3) opsets_.emplace("", 1);
    for (const auto& function : model.functions()) add_function(function);
    if (!functions_.empty()) reserve_names(model.graph());
  }

  Graph read_graph(const onnx::GraphProto& proto, Frame& frame, std::size_t depth) {
    // Inside a function a subgraph's own names hide those around it, and only until it ends.
    std::unordered_map<std::string, std::string> hidden;
    if (frame.function != nullptr) {
      for (const std::string* name : definitions_of(proto)) hidden.insert(frame.names.extract(*name));
    }
    Graph graph;
    std::unordered_set<std::string> string_constants;
    for (const auto& tensor : proto.initializer()) {
      if (holds_strings(tensor)) {
        string_constants.insert(add_strings(graph, tensor, frame));
      } else {
        add_initializer(graph, tensor.name(), tensor, frame);
      }
    }
    for (const auto& tensor : proto.sparse_initializer())
      add_initializer(graph, tensor.values().name(), tensor, frame);
    for (const auto& input : proto.input()) {
      std::string name = rename(input.name(), frame);
      if (graph.initializers.contains(name) || string_constants.contains(name)) continue;
      if (depth == 0) check_port(input, true);
      graph.inputs.push_back(depth == 0 ? tensor_info(std::move(name), input.type())
                                        : ValueInfo{std::move(name)});
    }
    for (const auto& output : proto.output()) {
      if (depth == 0) check_port(output, false);
      std::string name = rename(output.name(), frame);
      graph.outputs.push_back(depth == 0 ? tensor_info(std::move(name), output.type())
                                         : ValueInfo{std::move(name)});
    }
    for (const auto& node : proto.node()) add_node(graph, node, frame, depth);
    for (auto& [name, outer] : hidden) frame.names[name] = std::move(outer);
    return graph;
  }

 private:
  void add_function(const onnx::FunctionProto& proto) {
    Function function{&proto, imports_of(proto)};
    for (const std::string& bytes : field_values(proto, function_defaults_field)) {
      decode(bytes, function.defaults.emplace_back());
    }
    auto& overloads = functions_[{plain_domain(proto.domain()), proto.name()}];
    if (!overloads.emplace(overload_of(proto, function_overload_field), std::move(function)).second) {
      fail("the function '{}' is defined twice", proto.name());
    }
  }

  void reserve_names(const onnx::GraphProto& graph) {
    for (const std::string* name : definitions_of(graph)) taken_.insert(*name);
    for (const auto& node : graph.node()) {
      for (const auto& attribute : node.attribute()) {
        if (attribute.has_g()) reserve_names(attribute.g());
      }
    }
  }

  void spend(std::size_t bytes, const Frame& frame) {
    if (frame.function == nullptr) return;
    expanded_bytes_ += bytes;
    if (expanded_bytes_ > max_expanded_bytes) {
      fail("expanding the local functions takes more than the limit of {} bytes", max_expanded_bytes);
    }
  }

  /// A function's body sees nothing but its own names, so each that isn't a parameter gets a fresh one.
  std::string rename(const std::string& name, Frame& frame) {
    spend(sizeof(std::string) + name.size(), frame);
    if (frame.function == nullptr || name.empty()) return name;
    const auto [entry, is_new] = frame.names.try_emplace(name, frame.prefix + name);
    while (is_new && !taken_.insert(entry->second).second) {
      entry->second = fmt::format("{}{}_{}", frame.prefix, name, ++renamed_);
    }
    spend(2 * entry->second.size(), frame);
    return entry->second;
  }

  template <class Proto>
  void add_initializer(Graph& graph, const std::string& name, const Proto& proto, Frame& frame) {
    TensorData data =
        concerning(fmt::format("the initializer '{}'", name), [&] { return tensors_.read(proto); });
    if (!graph.initializers.emplace(rename(name, frame), std::move(data)).second) {
      fail("the initializer '{}' is defined twice", name);
    }
  }

  /// An initializer of strings becomes a Constant. Gives its name.
  std::string add_strings(Graph& graph, const onnx::TensorProto& proto, Frame& frame) {
    ROperator node{.type = "Constant", .outputs = {rename(proto.name(), frame)}};
    node.attributes = concerning(fmt::format("the initializer '{}'", proto.name()),
                                 [&] { return constant_attributes(proto); });
    spend(bytes_of(node.attributes.at("value_strings")), frame);
    graph.operators.push_back(std::move(node));
    return graph.operators.back().outputs.front();
  }

  int opset_of(const std::string& domain, const Frame& frame) const {
    const bool is_own = frame.function != nullptr && frame.function->opsets.contains(domain);
    const Opsets& opsets = is_own ? frame.function->opsets : opsets_;
    const auto found = opsets.find(domain);
    if (found == opsets.end() && !domain.empty()) return 1;
    if (found == opsets.end())
      fail("it imports no opset of ONNX, so it may be cut off; download or export it again");
    const std::int64_t newest = domain.empty()           ? limits::opset
                                : domain == "ai.onnx.ml" ? limits::ml_opset
                                                         : INT32_MAX;
    if (found->second < 1 || found->second > newest) {
      fail("it uses opset {} of {}, and the newest supported is {}; export it with a supported opset",
           found->second, domain.empty() ? "ONNX" : domain, newest);
    }
    return static_cast<int>(found->second);
  }

  Attribute read_attribute(const onnx::AttributeProto& proto, const std::string& owner, Frame& frame,
                           std::size_t depth) {
    using Proto = onnx::AttributeProto;
    const auto tensor = [&](const auto& value) {
      return concerning(fmt::format("the attribute '{}' of {}", proto.name(), owner),
                        [&] { return tensors_.read(value); });
    };
    switch (type_of(proto)) {
      case Proto::FLOAT: return proto.f();
      case Proto::INT: return proto.i();
      case Proto::STRING: return proto.s();
      case Proto::TENSOR:
        if (holds_strings(proto.t())) return read_strings(proto.t()).strings;
        return tensor(proto.t());
      case Proto::SPARSE_TENSOR: return tensor(proto.sparse_tensor());
      case Proto::GRAPH: return std::make_shared<const Graph>(read_graph(proto.g(), frame, deeper(depth)));
      case Proto::FLOATS: return std::vector<float>(proto.floats().begin(), proto.floats().end());
      case Proto::INTS: return std::vector<std::int64_t>(proto.ints().begin(), proto.ints().end());
      case Proto::STRINGS: return std::vector<std::string>(proto.strings().begin(), proto.strings().end());
      // Only an empty Optional has one, and its value never needs the type.
      case Proto::TYPE_PROTO: return std::int64_t{proto.tp().tensor_type().elem_type()};
      default:
        fail("the attribute '{}' of {} has no type, or one that no supported operator takes", proto.name(),
             owner);
    }
  }

  Attributes read_attributes(const onnx::NodeProto& node, Frame& frame, std::size_t depth) {
    Attributes attributes;
    const std::string label = label_of(node);
    for (const auto& proto : node.attribute()) {
      const std::string& name = proto.name();
      if (attributes.contains(name)) fail("{} has the attribute '{}' twice", label, name);
      spend(sizeof(std::string) + name.size() + proto.ref_attr_name().size(), frame);
      if (node.op_type() == "Constant" && holds_strings(proto.t())) {
        attributes.merge(constant_attributes(proto.t()));
        spend(bytes_of(attributes.at("value_strings")), frame);
      } else if (proto.ref_attr_name().empty()) {
        attributes.emplace(name, read_attribute(proto, label, frame, depth));
      } else if (frame.function == nullptr) {
        fail("the attribute '{}' of {} refers to a function's attribute, outside any function", name, label);
      } else if (const auto given = frame.attributes.find(proto.ref_attr_name());
                 given != frame.attributes.end()) {
        attributes.emplace(name, given->second);
      }
      if (attributes.contains(name)) spend(bytes_of(attributes.at(name)), frame);
    }
    return attributes;
  }

  static std::size_t deeper(std::size_t depth) {
    if (depth == limits::nesting)
      fail("subgraphs and functions are nested deeper than the limit of {}", limits::nesting);
    return depth + 1;
  }

  Function* function_called_by(const onnx::NodeProto& node) {
    const auto overloads = functions_.find({plain_domain(node.domain()), node.op_type()});
    if (overloads == functions_.end()) return nullptr;
    const auto [known, is_new] = callees_.try_emplace(&node);
    if (is_new) {
      const std::string overload = overload_of(node, node_overload_field);
      const auto found = overloads->second.find(overload);
      if (found == overloads->second.end())
        fail("{} calls the overload '{}', which isn't defined", label_of(node), overload);
      known->second = &found->second;
    }
    return known->second;
  }

  void add_node(Graph& graph, const onnx::NodeProto& proto, Frame& frame, std::size_t depth) {
    if (++nodes_ > limits::nodes) {
      fail("with its functions expanded, the model has more nodes than the limit of {}", limits::nodes);
    }
    spend(proto.op_type().size() + proto.name().size() + proto.domain().size(), frame);
    ROperator node{.type = proto.op_type(), .domain = plain_domain(proto.domain())};
    if (!proto.name().empty()) node.name = frame.prefix + proto.name();
    for (const std::string& input : proto.input()) node.inputs.push_back(rename(input, frame));
    for (const std::string& output : proto.output()) node.outputs.push_back(rename(output, frame));
    node.attributes = read_attributes(proto, frame, depth);
    if (Function* function = function_called_by(proto)) {
      expand(graph, std::move(node), *function, deeper(depth));
    } else {
      node.opset = opset_of(node.domain, frame);
      graph.operators.push_back(std::move(node));
    }
  }

  void expand(Graph& graph, ROperator call, Function& function, std::size_t depth) {
    constexpr std::size_t max_prefix = 64;
    const onnx::FunctionProto& proto = *function.proto;
    if (function.is_running) fail("the function '{}' calls itself", proto.name());
    if (std::cmp_greater(call.inputs.size(), proto.input_size()) ||
        std::cmp_greater(call.outputs.size(), proto.output_size())) {
      fail("node '{}' has {} inputs and {} outputs, but its function '{}' has {} and {}", call.name,
           call.inputs.size(), call.outputs.size(), proto.name(), proto.input_size(), proto.output_size());
    }
    function.is_running = true;
    Frame frame{&function, (call.name.empty() ? call.type : call.name).substr(0, max_prefix) + "/",
                std::move(call.attributes)};
    for (const auto& fallback : function.defaults) {
      spend(fallback.name().size() + sizeof(Attribute), frame);
      if (frame.attributes.contains(fallback.name())) continue;
      Attribute value =
          read_attribute(fallback, fmt::format("the function '{}'", proto.name()), frame, depth);
      spend(bytes_of(value), frame);
      frame.attributes.emplace(fallback.name(), std::move(value));
    }
    bind_parameters(graph, call, frame);
    for (const auto& node : proto.node()) add_node(graph, node, frame, depth);
    function.is_running = false;
  }

  void bind_parameters(Graph& graph, const ROperator& call, Frame& frame) {
    const onnx::FunctionProto& proto = *frame.function->proto;
    std::size_t position = 0;
    for (const std::string& input : proto.input()) {
      spend(sizeof(std::string) + input.size(), frame);
      frame.names[input] = position < call.inputs.size() ? call.inputs[position++] : "";
    }
    for (position = 0; position < call.outputs.size(); ++position) {
      const std::string& actual = call.outputs[position];
      if (actual.empty()) continue;
      const auto [entry, is_new] = frame.names.try_emplace(proto.output(static_cast<int>(position)), actual);
      spend(entry->first.size() + entry->second.size(), frame);
      // The function returns one of its inputs, or one value twice.
      if (!is_new)
        graph.operators.push_back({.type = "Identity", .inputs = {entry->second}, .outputs = {actual}});
    }
  }

  TensorReader& tensors_;
  Opsets opsets_;
  /// By domain and name, and then by overload.
  std::map<std::pair<std::string, std::string>, std::map<std::string, Function>> functions_;
  std::unordered_map<const onnx::NodeProto*, Function*> callees_;
  std::unordered_set<std::string> taken_;
  std::size_t nodes_ = 0;
  std::size_t renamed_ = 0;
  std::size_t expanded_bytes_ = 0;
};

}  // namespace

Graph read_main_graph(const onnx::ModelProto& model, TensorReader& tensors) {
  Frame frame;
  return GraphReader(model, tensors).read_graph(model.graph(), frame, 0);
}

}  // namespace onnx2cpp::parser
