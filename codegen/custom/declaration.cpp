#include "codegen/custom/declaration.hpp"

#include <algorithm>
#include <map>

#include "codegen/custom/source.hpp"
#include "codegen/custom/triton.hpp"
#include "codegen/text/json_field.hpp"
#include "codegen/text/text.hpp"
#include "rmodel/graph/limits.hpp"
#include "rmodel/ops/table.hpp"
#include "rmodel/support/output_files.hpp"
#include "rmodel/support/suggestion.hpp"
#include "runtime/checksum.hpp"

namespace onnx2cpp::custom {
namespace {

constexpr std::int64_t format_version = 1;
constexpr std::size_t most_items = 256;
constexpr std::uint64_t largest_file = 64 << 20;
constexpr int most_block_threads = 1024;
constexpr int deepest_block = 64;

constexpr std::array tensor_types{DType::float32, DType::float64, DType::float16, DType::bfloat16,
                                  DType::int8,    DType::int16,   DType::int32,   DType::int64,
                                  DType::uint8,   DType::uint16,  DType::uint32,  DType::uint64,
                                  DType::boolean};

std::string read_file(const std::string& path, Declarations& all) {
  const InputFile file(path);
  if (file.size() > largest_file) fail("it is larger than {} MB", largest_file >> 20);
  std::string contents = file.contents();
  all.checksum = onnx2cpp_runtime::checksum(contents.data(), contents.size(), all.checksum);
  if (std::find(all.files.begin(), all.files.end(), path) == all.files.end()) all.files.push_back(path);
  return contents;
}

DType read_type(const Field& field) {
  std::vector<std::string> names;
  for (const DType type : tensor_types) {
    if (names.emplace_back(name_of(type)) == field.text()) return type;
  }
  field.refuse(fmt::format("the type '{}' is none of {}", field.text(), codegen::join(names)));
}

std::vector<Field> optional_items(const Field& object, const std::string& key) {
  const std::optional<Field> list = object.find(key);
  return list ? list->items(0, most_items) : std::vector<Field>{};
}

Formula parse_formula(const Field& field) {
  const std::string text = field.is_integer() ? std::to_string(field.integer()) : field.text();
  return field.within([&] { return Formula::value(text); });
}

bool is_qualified_name(std::string_view text) {
  for (std::size_t end = 0; (end = text.find("::")) != std::string_view::npos; text.remove_prefix(end + 2)) {
    if (!is_name(text.substr(0, end))) return false;
  }
  return is_name(text);
}

class OperatorReader {
 public:
  OperatorReader(const std::string& path, Declarations& all) : path_(path), all_(all) {}

  Operator read(const Field& field) {
    field.allow({"domain", "type", "inputs", "outputs", "attributes", "requires", "cpu", "cuda", "triton"});
    read_identity(field);
    for (const Field& setting : optional_items(field, "attributes")) read_setting(setting);
    read_inputs(field["inputs"].items(0, most_items));
    for (const Field& output : field["outputs"].items(1, most_items)) read_output(output);
    for (const Field& condition : optional_items(field, "requires")) {
      const std::string text = condition.text();
      result_.conditions.push_back(
          checked(condition.within([&] { return Formula::condition(text); }), condition));
    }
    if (field.find("cuda") && field.find("triton")) field.refuse("give 'cuda' or 'triton', but not both");
    if (const auto cpu = field.find("cpu")) read_cpu(*cpu);
    if (const auto cuda = field.find("cuda")) read_cuda(*cuda);
    if (const auto triton = field.find("triton")) read_triton(*triton);
    if (!result_.cpu && !result_.gpu)
      field.refuse("there is no implementation; give 'cpu', 'cuda' or 'triton'");
    return std::move(result_);
  }

 private:
  enum class Kind : std::uint8_t { tensor, integer, real };
  struct Meaning {
    Kind kind;
    std::size_t position = 0;  ///< Of a tensor, among the inputs and then the outputs.
  };

  void read_identity(const Field& field) {
    const std::string domain = field["domain"].text();
    const ROperator node{.type = field["type"].text(), .domain = domain == "ai.onnx" ? "" : domain};
    if (node.type.empty()) field["type"].refuse("it is empty");
    result_.name = ops::qualified_type(node);
    if (ops::operator_table().find(node) != nullptr)
      field.refuse(fmt::format("{} is built in; give your operator a domain of its own", result_.name));
    for (const auto& earlier : all_.operators) {
      if (earlier->name == result_.name) field.refuse(fmt::format("{} is declared twice", result_.name));
    }
    result_.identifier =
        "custom_" + codegen::identifier(fmt::format("{} {}", all_.operators.size(), node.type));
  }

  std::string define(const Field& field, Meaning meaning) {
    std::string name = field.text();
    if (!is_name(name))
      field.refuse(fmt::format("'{}' isn't a name: letters, digits and underscores, no digit first", name));
    if (!meanings_.emplace(name, meaning).second) field.refuse(fmt::format("the name '{}' is taken", name));
    return name;
  }

  const Meaning& meaning_of(const std::string& name, const Field& field) const {
    if (const auto found = meanings_.find(name); found != meanings_.end()) return found->second;
    std::vector<std::string> known;
    for (const auto& entry : meanings_) known.push_back(entry.first);
    field.refuse(fmt::format("the name '{}' is unknown{}", name, suggestion(name, known)));
  }

  std::size_t input_named(const std::string& name, const Field& field) const {
    const Meaning& meaning = meaning_of(name, field);
    if (meaning.kind != Kind::tensor || meaning.position >= result_.inputs.size())
      field.refuse(fmt::format("'{}' isn't an input", name));
    return meaning.position;
  }

  Formula checked(Formula formula, const Field& field) const {
    for (const std::string& name : formula.numbers()) {
      if (meaning_of(name, field).kind != Kind::integer)
        field.refuse(fmt::format("'{}' is no extent and no integer attribute", name));
    }
    for (const std::string& name : formula.tensors()) input_named(name, field);
    for (const std::string& name : formula.lists()) {
      const std::size_t position =
          meaning_of(name, field).kind == Kind::tensor ? meanings_.at(name).position : SIZE_MAX;
      if (position >= result_.lists.size() || result_.lists[position].type != DType::int64)
        field.refuse(fmt::format("'{}' is no int64[] attribute, so a formula can't take its elements", name));
    }
    return formula;
  }

  std::vector<Formula> read_shape(const Field& field) const {
    std::vector<Formula> shape;
    for (const Field& axis : field.items(0, limits::rank))
      shape.push_back(checked(parse_formula(axis), axis));
    return shape;
  }

  void read_list(const Field& field, DType type) {
    ListSetting list{define(field["name"], {Kind::tensor, result_.inputs.size()}), type};
    if (const auto given = field.find("default")) {
      const std::vector<Field> items = given->items(0, SIZE_MAX);
      std::vector<std::int64_t> integers;
      std::vector<float> reals;
      for (const Field& item : items) {
        if (type == DType::int64) integers.push_back(item.integer());
        if (type == DType::float32) reals.push_back(item.real());
      }
      list.fallback = type == DType::int64 ? TensorData::of(type, {std::ssize(items)}, integers)
                                           : TensorData::of(type, {std::ssize(items)}, reals);
    }
    result_.inputs.push_back({list.name, type});
    result_.lists.push_back(std::move(list));
  }

  void read_setting(const Field& field) {
    field.allow({"name", "type", "default"});
    const std::string type = field["type"].text();
    if (type == "int64[]" || type == "float32[]")
      return read_list(field, type == "int64[]" ? DType::int64 : DType::float32);
    if (type != "int64" && type != "float32")
      field["type"].refuse("an attribute is an int64 or a float32, or a list: int64[] or float32[]");
    Setting setting{.is_real = type == "float32"};
    setting.name = define(field["name"], {setting.is_real ? Kind::real : Kind::integer});
    if (const auto value = field.find("default"); value && setting.is_real) {
      setting.fallback = value->real();
    } else if (value) {
      setting.fallback = value->integer();
    }
    result_.settings.push_back(std::move(setting));
  }

  Operand read_operand(const Field& field) {
    field.allow({"name", "type", "shape"});
    const std::size_t position = result_.inputs.size() + result_.outputs.size();
    return {define(field["name"], {Kind::tensor, position}), read_type(field["type"])};
  }

  // A new name that stands alone for an axis is that axis's extent, in any input's shape.
  void read_inputs(const std::vector<Field>& fields) {
    for (const Field& field : fields) result_.inputs.push_back(read_operand(field));
    for (const Field& field : fields) {
      for (const Field& axis : optional_items(field, "shape")) {
        if (const std::string name = parse_formula(axis).lone_name(); !name.empty())
          meanings_.emplace(name, Meaning{Kind::integer});
      }
    }
    for (std::size_t position = 0; position < fields.size(); ++position) {
      if (const auto shape = fields[position].find("shape"))
        result_.inputs[result_.lists.size() + position].shape = read_shape(*shape);
    }
  }

  void read_output(const Field& field) {
    Operand output = read_operand(field);
    if (const Field shape = field["shape"]; shape.is_text()) {
      output.like = input_named(shape.text(), shape);
    } else {
      output.shape = read_shape(shape);
    }
    result_.outputs.push_back(std::move(output));
  }

  std::size_t add_scalar(Formula formula) {
    result_.scalars.push_back(std::move(formula));
    return result_.scalars.size() - 1;
  }

  Argument read_argument(const Field& field) {
    Formula formula = parse_formula(field);
    const std::string name = formula.lone_name();
    const Meaning meaning = name.empty() ? Meaning{Kind::integer} : meaning_of(name, field);
    if (meaning.kind == Kind::real) return {false, add_scalar(std::move(formula)), DType::float32};
    if (meaning.kind == Kind::integer) return {false, add_scalar(checked(std::move(formula), field))};
    const std::size_t inputs = result_.inputs.size();
    const Operand& operand = meaning.position < inputs ? result_.inputs[meaning.position]
                                                       : result_.outputs[meaning.position - inputs];
    return {true, meaning.position, operand.type};
  }

  std::vector<Argument> read_arguments(const Field& field) {
    std::vector<Argument> arguments;
    for (const Field& item : field.items(1, most_items)) arguments.push_back(read_argument(item));
    for (const Operand& output : result_.outputs) {
      const auto is_it = [&](const Argument& argument) {
        return argument.is_pointer && argument.position == meanings_.at(output.name).position;
      };
      if (std::none_of(arguments.begin(), arguments.end(), is_it))
        field.refuse(fmt::format("the output '{}' isn't among them, so nothing would write it", output.name));
    }
    return arguments;
  }

  /// Hands over the contents of the file that a field names, and names both in any Error.
  template <class Use>
  auto with_file(const Field& field, const Use& use) {
    const std::string name = field.text();
    const std::string path = name.starts_with('/') ? name : beside(path_, name);
    return field.within([&] { return concerning(path, [&] { return use(read_file(path, all_)); }); });
  }

  Function read_function(const Field& field) {
    const std::string name = field["function"].text();
    if (!is_qualified_name(name))
      field["function"].refuse(
          fmt::format("'{}' isn't a function's name, such as scale or mine::scale", name));
    return with_file(field["source"], [&](std::string source) {
      check_source(source);
      const std::string unqualified = name.substr(name.find_last_of(':') + 1);
      if (source.find(unqualified) == std::string::npos) fail("it doesn't mention '{}'", unqualified);
      return Function{std::move(source), name};
    });
  }

  void read_cpu(const Field& field) {
    field.allow({"source", "function", "arguments"});
    result_.cpu = CpuCode{read_function(field), read_arguments(field["arguments"])};
  }

  void read_launch(const Field& field, GpuCode& code) {
    code.arguments = read_arguments(field["arguments"]);
    for (const Field& axis : field["grid"].items(1, 3))
      code.grid.push_back(add_scalar(checked(parse_formula(axis), axis)));
  }

  void read_cuda(const Field& field) {
    field.allow({"source", "function", "arguments", "grid", "block", "shared_bytes"});
    GpuCode& code = result_.gpu.emplace(GpuCode{read_function(field)});
    read_launch(field, code);
    const std::vector<Field> block = field["block"].items(1, 3);
    for (std::size_t axis = 0; axis < block.size(); ++axis)
      code.block[axis] =
          static_cast<int>(block[axis].integer(1, axis == 2 ? deepest_block : most_block_threads));
    if (code.block[0] * code.block[1] * code.block[2] > most_block_threads)
      field["block"].refuse(fmt::format("a block has at most {} threads", most_block_threads));
    if (const auto bytes = field.find("shared_bytes"))
      code.shared_bytes = static_cast<int>(bytes->integer(0, INT32_MAX));
  }

  void read_triton(const Field& field) {
    field.allow({"binary", "metadata", "arguments", "signature", "grid"});
    GpuCode& code = result_.gpu.emplace(with_file(
        field["metadata"], [](const std::string& text) { return read_triton_metadata(Field::parse(text)); }));
    with_file(field["binary"], [&binary = std::get<TritonBinary>(code.kernel)](std::string contents) {
      binary.code = std::move(contents);
      check_triton_code(binary);
    });
    read_launch(field, code);
    const std::vector<Field> types = field["signature"].items(0, most_items);
    if (types.size() != code.arguments.size())
      field["signature"].refuse(
          fmt::format("it has {} types for {} arguments", types.size(), code.arguments.size()));
    for (std::size_t position = 0; position < types.size(); ++position) {
      const std::string entry = types[position].text();
      types[position].within([&] { apply_triton_type(entry, code.arguments[position]); });
    }
    with_file(field["metadata"],
              [&](const std::string& text) { apply_recorded_hints(Field::parse(text), code); });
  }

  const std::string& path_;
  Declarations& all_;
  std::map<std::string, Meaning> meanings_;
  Operator result_;
};

void read_document(const std::string& path, Declarations& all) {
  const Field document = Field::parse(read_file(path, all));
  if (const std::int64_t version = document["version"].integer(); version != format_version)
    fail("it has the version {}, and this onnx2cpp reads version {}", version, format_version);
  document.allow({"version", "operators"});
  for (const Field& field : document["operators"].items(0, SIZE_MAX))
    all.operators.push_back(std::make_shared<const Operator>(OperatorReader(path, all).read(field)));
}

}  // namespace

Declarations read_declarations(const std::vector<std::string>& paths) {
  Declarations all;
  for (const std::string& path : paths) concerning("--custom-ops " + path, [&] { read_document(path, all); });
  return all;
}

}  // namespace onnx2cpp::custom
