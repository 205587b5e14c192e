#include "codegen/header/c_interface.hpp"

#include <algorithm>
#include <set>

#include "codegen/text/templates.hpp"
#include "codegen/text/text.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::codegen {
namespace {

/// C has no portable 16-bit float, so those go by any pointer.
std::string c_type_of(DType type) {
  switch (type) {
    case DType::float32: return "float";
    case DType::float64: return "double";
    case DType::boolean: return "bool";
    case DType::float16:
    case DType::bfloat16: return "void";
    default: return bit_width(type) < 8 ? "uint8_t" : fmt::format("{}_t", name_of(storage_type(type)));
  }
}

void append(std::string& list, const std::string& item) { list += (list.empty() ? "" : ", ") + item; }
std::string continued(const std::string& list) { return list.empty() ? "" : ", " + list; }

/// One group of `run`'s arguments, as each place in the templates needs it.
struct Arguments {
  std::string parameters;
  std::string names;
  std::string from_array;  ///< Out of the array that run_untyped takes.
};

class Signature {
 public:
  explicit Signature(const Description& description) {
    for (std::size_t at = 0; at < description.dimensions.size(); ++at) {
      add(dims, "size_t", "dim_" + identifier(description.dimensions[at]), fmt::format("dims[{}]", at));
    }
    for (std::size_t at = 0; at < description.inputs.size(); ++at) {
      add_tensor(inputs, description.inputs[at], "const ", "in_", fmt::format("Pointer{{inputs[{}]}}", at));
    }
    for (std::size_t at = 0; at < description.outputs.size(); ++at) {
      add_tensor(outputs, description.outputs[at], "", "out_", fmt::format("Pointer{{outputs[{}]}}", at));
    }
    for (std::size_t at = 0; at < description.counts; ++at) {
      add(counts, "size_t*", fmt::format("count_{}", at), fmt::format("counts + {}", at));
    }
  }

  std::string all(std::string Arguments::*list) const {
    return continued(dims.*list) + continued(inputs.*list) + continued(outputs.*list) +
           continued(counts.*list);
  }

  Arguments dims;
  Arguments inputs;
  Arguments outputs;
  Arguments counts;
  std::string legend;

 private:
  /// The prefixes keep names clear of keywords, macros and the templates' own.
  std::string add(Arguments& group, const std::string& type, std::string name, const std::string& element) {
    while (!taken_.insert(name).second) name += fmt::format("_{}", taken_.size());
    append(group.parameters, type + " " + name);
    append(group.names, name);
    append(group.from_array, element);
    return name;
  }

  void add_tensor(Arguments& group, const Description::Tensor& tensor, const std::string& qualifier,
                  const std::string& prefix, const std::string& element) {
    const std::string name =
        add(group, qualifier + c_type_of(tensor.type) + "*", prefix + identifier(tensor.name), element);
    legend += fmt::format("\n *   {}: {}", name, comment_text(type_text(tensor)));
  }

  std::set<std::string> taken_;
};

/// In pieces, since compilers need not take one long literal.
std::string long_literal(const std::string& text) {
  constexpr std::size_t piece = 80;
  std::string literal;
  for (std::size_t start = 0; start < text.size(); start += piece) {
    literal += "\n      " + string_literal(text.substr(start, piece));
  }
  return literal;
}

std::string shape_cases(const Description& description, const Signature& signature) {
  std::string cases;
  for (std::size_t output = 0; output < description.outputs.size(); ++output) {
    cases += fmt::format("case {0}: return copy_shape(AnySession::output_shape<{0}>({1}), shape);\n", output,
                         signature.dims.from_array);
  }
  return cases;
}

std::string count_stores(const Description& description) {
  std::string stores;
  for (std::size_t at = 0; at < description.counts; ++at) {
    stores += fmt::format("if (status == 0 && count_{0} != nullptr) *count_{0} = counts[{0}];\n", at);
  }
  return stores;
}

/// What --swappable and --state add to the file with that extension.
std::string additions(const Description& description, const std::string& extension) {
  std::string states;
  for (std::size_t at = 0; at < description.states.size(); ++at) {
    const Description::Tensor& tensor = description.states[at];
    states += fmt::format("\n *   {}, {}: {}", at, identifier(tensor.name), comment_text(type_text(tensor)));
  }
  const auto part = [&](const std::string& stem) {
    return fill_template(stem + extension + ".in", {{"name", description.name}, {"states", states}});
  };
  return (description.is_swappable ? part("c_swapping") : "") + (states.empty() ? "" : part("c_state"));
}

}  // namespace

std::string c_header(const Description& description) {
  const Signature signature(description);
  const std::string demap = fill_template(
      "c_demap.h.in", {{"name", description.name}, {"bits", std::to_string(description.bits_per_symbol)}});
  return fill_template("c_interface.h.in", {{"name", description.name},
                                            {"NAME", upper_case(description.name)},
                                            {"legend", signature.legend},
                                            {"additions", additions(description, ".h")},
                                            {"dim_parameters", continued(signature.dims.parameters)},
                                            {"run_parameters", signature.all(&Arguments::parameters)},
                                            {"demap", description.bits_per_symbol != 0 ? demap : ""}});
}

std::string c_source(const Description& description, const std::string& fingerprint,
                     const std::string& header_file) {
  check_includable(header_file);
  const Signature signature(description);
  const auto flag = [](bool holds) { return std::string(holds ? "1" : "0"); };
  return fill_template("c_interface.cpp.in",
                       {{"name", description.name},
                        {"NAME", upper_case(description.name)},
                        {"header", header_file},
                        {"additions", additions(description, ".cpp")},
                        {"has_cpu", flag(description.has_cpu)},
                        {"has_cuda", flag(description.has_cuda)},
                        {"has_demap", flag(description.bits_per_symbol != 0)},
                        {"dim_parameters", continued(signature.dims.parameters)},
                        {"run_parameters", signature.all(&Arguments::parameters)},
                        {"enqueue_arguments", signature.all(&Arguments::from_array)},
                        {"dims", signature.dims.names},
                        {"inputs", signature.inputs.names},
                        {"outputs", signature.outputs.names},
                        {"dim_count", std::to_string(description.dimensions.size())},
                        {"input_count", std::to_string(description.inputs.size())},
                        {"output_count", std::to_string(description.outputs.size())},
                        {"count_count", std::to_string(description.counts)},
                        {"count_stores", count_stores(description)},
                        {"shape_cases", shape_cases(description, signature)},
                        {"fingerprint", fingerprint},
                        {"description", long_literal(to_json(description, fingerprint))}});
}

void check_includable(const std::string& file_name) {
  const bool has_control =
      std::any_of(file_name.begin(), file_name.end(), [](unsigned char byte) { return byte < ' '; });
  if (has_control || file_name.find_first_of("\"\\") != std::string::npos ||
      file_name.find("??") != std::string::npos) {
    fail(
        "no #include can name the header '{}'; choose a name without quotes, backslashes, '?\?' or control "
        "characters",
        file_name);
  }
}

}  // namespace onnx2cpp::codegen
