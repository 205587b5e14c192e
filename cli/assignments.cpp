#include "cli/assignments.hpp"

#include <algorithm>
#include <functional>
#include <set>

#include "cli/number.hpp"
#include "codegen/model/chosen_outputs.hpp"
#include "parser/parser.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::cli {
namespace {

using Text = std::string_view;
constexpr std::size_t none = Text::npos;

[[noreturn]] void wrong_form(Text option, Text form, Text given) {
  throw UsageError(fmt::format("{} takes {}, not '{}'", option, form, given));
}

Text trimmed(Text text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

/// As Python prints a name, and as trtexec wants one that holds a colon.
Text unquoted(Text text) {
  const bool is_quoted = text.size() > 2 && (text[0] == '\'' || text[0] == '"') && text.back() == text[0];
  return is_quoted ? text.substr(1, text.size() - 2) : text;
}

bool is_bracketed(Text text) {
  return (text.starts_with('[') && text.ends_with(']')) || (text.starts_with('(') && text.ends_with(')'));
}

/// "1,2", "[1, 2]" or "(1,)".
std::vector<Text> items_of(Text list) {
  if (is_bracketed(list)) list = trimmed(list.substr(1, list.size() - 2));
  std::vector<Text> items;
  while (!list.empty()) {
    const std::size_t comma = std::min(list.find(','), list.size());
    items.push_back(trimmed(list.substr(0, comma)));
    list.remove_prefix(std::min(comma + 1, list.size()));
  }
  return items;
}

/// The position of the separator after the longest input name that starts the text.
std::size_t end_of_input_name(Text text, const Graph& graph, Text separators) {
  std::size_t end = none;
  for (const ValueInfo& input : graph.inputs) {
    const std::size_t size = input.name.size();
    const bool matches =
        text.size() > size && text.starts_with(input.name) && separators.find(text[size]) != none;
    if (matches && (end == none || size > end)) end = size;
  }
  return end;
}

/// "1x2xN". A name that the model declares is kept whole even if it holds an x.
std::vector<Text> factors_of(Text product, const Graph& graph) {
  std::vector<Text> factors;
  for (;;) {
    std::size_t end = std::min(product.find_first_of("xX"), product.size());
    for (const ValueInfo& input : graph.inputs) {
      for (const Dimension& dimension : input.shape.value_or(std::vector<Dimension>{})) {
        const auto* name = std::get_if<std::string>(&dimension);
        if (name == nullptr || !product.starts_with(*name)) continue;
        if (name->size() == std::min(product.find_first_of("xX", name->size()), product.size()))
          end = std::max(end, name->size());
      }
    }
    factors.push_back(trimmed(product.substr(0, end)));
    if (end == product.size()) return factors;
    product.remove_prefix(end + 1);
  }
}

bool declares(const Graph& graph, Text name) {
  return std::any_of(graph.inputs.begin(), graph.inputs.end(), [&](const ValueInfo& input) {
    return input.shape &&
           std::count(input.shape->begin(), input.shape->end(), Dimension(std::string(name))) > 0;
  });
}

std::optional<std::vector<Dimension>> shape_in(Text text, const Graph& graph) {
  const bool is_list = text.empty() || is_bracketed(text) || text.find(',') != none;
  std::vector<Dimension> shape;
  for (const Text item : is_list ? items_of(text) : factors_of(text, graph)) {
    if (item == "-1" || item == "?" || (item == "None" && !declares(graph, item))) {
      shape.emplace_back("");
    } else if (const auto extent = number_in<std::int64_t>(item); extent && *extent >= 0) {
      shape.emplace_back(*extent);
    } else if (item.empty() || (item.find_first_of("0123456789+-.[(") == 0 && item.find('*') == none)) {
      return std::nullopt;
    } else {
      shape.emplace_back(std::string(unquoted(item)));
    }
  }
  return shape;
}

/// Where "1,2" ends in "1,2,b:3x4": at a comma that another assignment follows.
std::size_t end_of_shape(Text text, const Graph& graph) {
  for (std::size_t comma = text.find(','); comma != none; comma = text.find(',', comma + 1)) {
    const Text rest = trimmed(text.substr(comma + 1));
    if (end_of_input_name(rest, graph, "=:") != none || rest.find_first_of("=:") < rest.find(','))
      return comma;
  }
  return text.size();
}

template <class Value>
void assign(Text option, std::map<std::string, Value>& values, Text name, Value value) {
  if (!values.emplace(name, std::move(value)).second)
    throw UsageError(fmt::format("{} names '{}' twice", option, name));
}

void read_shapes(Text given, const Graph& graph, Options& options) {
  constexpr Text form = "INPUT=SHAPE, with a shape such as 1x288xN or [1, 288, N]";
  for (Text rest = given; !rest.empty();) {
    // "input:0=1x2" is no shape for "input", so the separator is the last one before the next comma.
    const std::size_t known = end_of_input_name(rest, graph, "=:");
    const std::size_t separator = rest.find_last_of("=:", rest.find(',', known == none ? 0 : known));
    if (separator == none) wrong_form("--shape", form, given);
    const Text typed = rest.substr(0, separator);
    const Text name = separator == known ? typed : unquoted(trimmed(typed));
    rest.remove_prefix(separator + 1);
    const std::size_t end = end_of_shape(rest, graph);
    const auto shape = shape_in(trimmed(rest.substr(0, end)), graph);
    if (!shape) wrong_form("--shape", form, given);
    assign("--shape", options.shapes, name, *shape);
    rest = trimmed(rest.substr(std::min(end + 1, rest.size())));
  }
}

template <class Number>
std::optional<TensorData> vector_of(DType type, const std::vector<Text>& items) {
  std::vector<Number> values;
  for (const Text item : items) {
    const bool is_true = item == "true" || item == "True";
    const auto value = number_in<Number>(is_true ? "1" : item == "false" || item == "False" ? "0" : item);
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  return TensorData::of(type, {static_cast<std::int64_t>(values.size())}, values);
}

void read_constant(Text given, const Graph& graph, Options& options, std::vector<std::string>& files) {
  constexpr Text form = "INPUT=2,7,11 or INPUT=@FILE";
  std::size_t separator = end_of_input_name(given, graph, "=");
  if (separator == none) separator = given.rfind('=', given.find("=@"));
  if (separator == none || separator + 1 == given.size()) wrong_form("--const", form, given);
  const Text values = trimmed(given.substr(separator + 1));
  std::optional<TensorData> data;
  if (values.starts_with('@')) data = read_tensor_file(files.emplace_back(values.substr(1)));
  // Integers stay integers, since a double would round those above 2^53. Only a float has a negative zero.
  const std::vector<Text> items = items_of(values);
  if (!data && std::find(items.begin(), items.end(), "-0") == items.end())
    data = vector_of<std::int64_t>(DType::int64, items);
  if (!data) data = vector_of<std::uint64_t>(DType::uint64, items);
  if (!data) data = vector_of<double>(DType::float64, items);
  if (!data) wrong_form("--const", form, given);
  assign("--const", options.constants, given.substr(0, separator), *data);
}

void read_int16(Text given, const Graph& graph, Options& options) {
  constexpr int default_bits = 8;
  const auto has_name = [&](const ValueInfo& port) { return port.name == given; };
  const std::size_t colon = given.rfind(':');
  if (colon == none || std::any_of(graph.inputs.begin(), graph.inputs.end(), has_name) ||
      std::any_of(graph.outputs.begin(), graph.outputs.end(), has_name) ||
      std::find(options.outputs.begin(), options.outputs.end(), given) != options.outputs.end()) {
    return assign("--int16", options.int16, given, default_bits);
  }
  const auto bits = number_in<int>(given.substr(colon + 1));
  if (!bits || *bits < 0) wrong_form("--int16", "TENSOR or TENSOR:BITS", given);
  assign("--int16", options.int16, given.substr(0, colon), *bits);
}

/// "a=b" or "a=b,c=d". A comma that no input follows is part of a name.
void read_states(Text given, const Graph& graph, Options& options) {
  for (Text rest = given; !rest.empty();) {
    const std::size_t known = end_of_input_name(rest, graph, "=");
    const std::size_t separator = known != none ? known : rest.find('=');
    if (separator == none) wrong_form("--state", "INPUT=OUTPUT", given);
    const Text input =
        separator == known ? rest.substr(0, separator) : unquoted(trimmed(rest.substr(0, separator)));
    rest.remove_prefix(separator + 1);
    std::size_t end = rest.find(',');
    while (end != none && end_of_input_name(trimmed(rest.substr(end + 1)), graph, "= ") == none)
      end = rest.find(',', end + 1);
    const Text output = rest.substr(0, end);
    const bool is_exact = std::ranges::count(graph.outputs, output, &ValueInfo::name) != 0;
    options.states.emplace_back(input, is_exact ? output : unquoted(trimmed(output)));
    rest = end == none ? "" : trimmed(rest.substr(end + 1));
  }
}

/// A name may hold commas, so each is the longest one that the graph has.
std::vector<std::string> read_outputs(const std::vector<std::string>& texts, const Graph& graph) {
  if (texts.empty()) return {};
  const std::vector<std::string> all = codegen::tensor_names(graph);
  const std::set<std::string, std::less<>> known(all.begin(), all.end());
  std::vector<std::string> names;
  for (const Text given : texts) {
    for (Text rest = given; !rest.empty();) {
      const std::size_t first_end = std::min(rest.find(','), rest.size());
      std::size_t end = rest.size();
      while (end > first_end && !known.contains(rest.substr(0, end))) end = rest.rfind(',', end - 1);
      const Text name = rest.substr(0, end);
      names.emplace_back(known.contains(name) ? name : unquoted(trimmed(name)));
      if (names.back().empty()) wrong_form("--outputs", "the names of tensors, with commas between", given);
      rest.remove_prefix(std::min(end + 1, rest.size()));
    }
  }
  return names;
}

}  // namespace

std::map<std::string, std::int64_t> read_sizes(const char* option, const std::vector<std::string>& texts) {
  std::map<std::string, std::int64_t> sizes;
  for (const Text given : texts) {
    for (std::size_t first = 0, end = 0; end <= given.size(); ++end) {
      if (end < given.size() && given[end] != ',') continue;
      const Text item = given.substr(first, end - first);
      const std::size_t equals = item.rfind('=');
      const auto size =
          equals == none ? std::nullopt : number_in<std::int64_t>(trimmed(item.substr(equals + 1)));
      if (!size && end < given.size()) continue;  // This comma is in a name.
      if (!size || *size < 0) wrong_form(option, "NAME=N, with a whole number that isn't negative", given);
      assign(option, sizes, trimmed(item.substr(0, equals)), *size);
      first = end + 1;
    }
  }
  return sizes;
}

std::vector<std::string> apply_assignments(const Assignments& assignments, const Graph& graph,
                                           Options& options) {
  std::vector<std::string> files;
  for (const std::string& text : assignments.shapes) read_shapes(text, graph, options);
  for (const std::string& text : assignments.constants) read_constant(text, graph, options, files);
  for (const std::string& text : assignments.states) read_states(text, graph, options);
  options.outputs = read_outputs(assignments.outputs, graph);
  for (const std::string& text : assignments.int16) read_int16(text, graph, options);
  options.dims = read_sizes("--dim", assignments.dims);
  options.sizes = read_sizes("--size", assignments.sizes);
  options.max_sizes = read_sizes("--max", assignments.max_sizes);
  return files;
}

}  // namespace onnx2cpp::cli
