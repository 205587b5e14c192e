#include "codegen/header/signature.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "codegen/loops/code.hpp"
#include "codegen/loops/sizes.hpp"
#include "codegen/text/templates.hpp"
#include "codegen/text/text.hpp"
#include "rmodel/ir/index_math.hpp"

namespace onnx2cpp::codegen {
namespace {

/// Defines the tables of strings, each once.
class StringTables {
 public:
  /// An initializer of StringTable.
  std::string reference(const ir::StringTable& table) {
    if (table == nullptr || table->empty()) return "{}";
    const auto [entry, is_new] = names_.try_emplace(table.get(), fmt::format("strings_{}", names_.size()));
    if (is_new) {
      out_.line("inline constexpr std::string_view {}[] = {{", entry->second);
      for (const std::string& text : *table) out_.line("    {{{}, {}}},", string_literal(text), text.size());
      out_.line("}};");
    }
    return fmt::format("{{{}, {}}}", entry->second, table->size());
  }
  std::string definitions() const { return out_.printed(); }

 private:
  std::map<const void*, std::string> names_;
  Statements out_;
};

std::string descriptors(const std::vector<ir::Port>& ports, StringTables& tables) {
  std::vector<std::string> entries;
  entries.reserve(ports.size());
  for (const ir::Port& port : ports) {
    const std::string type = port.type == DType::boolean ? "boolean" : std::string(name_of(port.type));
    entries.push_back(fmt::format("TensorInfo{{{}, Type::{}, {}, {}, {}}}", string_literal(port.name), type,
                                  port.shape.size(), port.is_optional, tables.reference(port.strings)));
  }
  return join(entries);
}

std::string shape_function_body(const ir::Program& program, const std::vector<ir::Port>& ports,
                                Names& names) {
  std::string text;
  for (std::size_t position = 0; position < ports.size(); ++position) {
    Code out(names, Code::Mode::size);
    out.block(fmt::format("if constexpr (K == {})", position), [&] {
      ir::Shape bounds;
      for (const ir::Expr extent : ports[position].shape) bounds.push_back(ir::upper_bound(extent).value());
      declare_dims_of(bounds, program, out);
      std::vector<std::string> extents;
      for (const ir::Expr bound : bounds)
        extents.push_back(bound.is_constant() ? literal(bound) : out.format("size::extent({})", bound));
      out.line("return std::array<std::size_t, {}>{{{}}};", extents.size(), join(extents));
    });
    text += out.printed();
  }
  return text;
}

// The elements of an output's vector, in terms of `infer`'s own variables.
std::string true_size(const ir::Program& program, std::size_t output, Names& names) {
  const ir::Port& port = program.outputs[output];
  const std::string dims = join(dimension_parameters(program, names).names);
  std::vector<std::string> factors;
  for (const ir::Expr extent : port.shape) {
    const auto count = std::find_if(program.counts.begin(), program.counts.end(),
                                    [&](const ir::Count& c) { return c.extent == extent; });
    factors.push_back(count != program.counts.end()
                          ? names.of(count->buffer)
                          : fmt::format("output_shape<{}>({})[{}]", output, dims, factors.size()));
  }
  return join(factors, " * ");
}

std::string stored_size(DType type, const std::string& elements) {
  return bit_width(type) < 8 ? fmt::format("({} * {} + 7) / 8", elements, bit_width(type)) : elements;
}

void write_infer(const ir::Program& program, Names& names, Statements& out) {
  const Parameters dims = dimension_parameters(program, names);
  const Parameters given = Parameters(dims).add(input_parameters(program, names));
  const Parameters counts = count_parameters(program, names, "std::size_t");
  std::vector<std::string> vectors;
  for (const ir::Port& port : program.outputs) vectors.push_back("std::vector<" + cpp_type(port.type) + ">");
  out.line("/// Like `run`, but allocates the outputs.");
  std::string type = vectors.size() == 1 ? vectors[0] : "std::tuple<" + join(vectors) + ">";
  // A long tuple takes seconds to compile, which only a caller should pay.
  constexpr std::size_t longest_plain_tuple = 16;
  if (vectors.size() > longest_plain_tuple)
    out.line("template <class Outputs = {}>", std::exchange(type, "Outputs"));
  out.function(fmt::format("ONNX2CPP_TAGGED {} infer({})", type, join(given.declarations)), [&] {
    std::vector<std::string> arguments = given.names;
    std::vector<std::string> results;
    for (std::size_t position = 0; position < program.outputs.size(); ++position) {
      const ir::Port& port = program.outputs[position];
      const std::string& name = names.of(port.buffer);
      const std::string bound = fmt::format("output_size<{}>({})", position, join(dims.names));
      out.line("detail::Result<{}> {}({});", cpp_type(port.type), name, stored_size(port.type, bound));
      arguments.push_back(name + ".data()");
      const bool is_known =
          std::all_of(port.shape.begin(), port.shape.end(), [](ir::Expr e) { return e.is_entry_size(); });
      results.push_back(fmt::format(
          "{}.take({})", name, is_known ? "" : stored_size(port.type, true_size(program, position, names))));
    }
    for (const std::string& declaration : counts.declarations) out.line("{} = 0;", declaration);
    arguments.insert(arguments.end(), counts.names.begin(), counts.names.end());
    out.line("run({});", join(arguments));
    out.line("return {};", results.size() == 1 ? results[0] : "{" + join(results) + "}");
  });
}

void write_run_untyped(const ir::Program& program, Statements& out) {
  std::vector<std::string> arguments;
  for (std::size_t position = 0; position < stated_dim_count(program); ++position)
    arguments.push_back(fmt::format("dims[{}]", position));
  for (std::size_t position = 0; position < program.inputs.size(); ++position) {
    arguments.push_back(fmt::format("static_cast<const {}*>(input_data[{}])",
                                    cpp_type(program.inputs[position].type), position));
  }
  for (std::size_t position = 0; position < program.outputs.size(); ++position) {
    arguments.push_back(
        fmt::format("static_cast<{}*>(output_data[{}])", cpp_type(program.outputs[position].type), position));
  }
  for (std::size_t position = 0; position < program.counts.size(); ++position)
    arguments.push_back(fmt::format("counts[{}]", position));
  out.line("/// Like `run`, with each kind of argument in an array.");
  out.line("ONNX2CPP_TAGGED void run_untyped([[maybe_unused]] const std::size_t* dims,");
  out.line("    [[maybe_unused]] const void* const* input_data, [[maybe_unused]] void* const* output_data,");
  out.block("    [[maybe_unused]] std::size_t* counts = nullptr)", [&] {
    if (!program.counts.empty()) {
      out.line("std::size_t unwanted[{}];", program.counts.size());
      out.line("if (counts == nullptr) counts = unwanted;");
    }
    out.line("run({});", join(arguments));
  });
}

}  // namespace

std::string signature_struct(const Compilation& compilation) {
  const ir::Program& program = compilation.reference;
  Names names(program);
  const Parameters dims = dimension_parameters(program, names);
  std::vector<std::string> optional_dims;
  for (const std::string& declaration : dims.declarations)
    optional_dims.push_back("[[maybe_unused]] " + declaration);
  std::vector<std::string> dim_names;
  for (std::size_t position = 0; position < dims.names.size(); ++position)
    dim_names.push_back(string_literal(program.free_dims[position].name));
  StringTables tables;
  const std::string inputs = descriptors(program.inputs, tables);
  const std::string outputs = descriptors(program.outputs, tables);
  std::vector<ir::Port> kept;
  for (const KeptTensor& tensor : compilation.state.tensors) kept.push_back(tensor.input);
  const int bits = compilation.bits_per_symbol;
  return tables.definitions() +
         fill_template(
             "signature.hxx.in",
             {{"dimension_count", std::to_string(dim_names.size())},
              {"dimensions", join(dim_names)},
              {"input_count", std::to_string(program.inputs.size())},
              {"inputs", inputs},
              {"output_count", std::to_string(program.outputs.size())},
              {"outputs", outputs},
              {"state_count", std::to_string(kept.size())},
              {"states", descriptors(kept, tables)},
              {"bits_per_symbol",
               bits == 0 ? "" : fmt::format("static constexpr std::size_t bits_per_symbol = {};", bits)},
              {"parameters", join(optional_dims)},
              {"arguments", join(dims.names)},
              {"input_shapes", shape_function_body(program, program.inputs, names)},
              {"output_shapes", shape_function_body(program, program.outputs, names)}});
}

std::string forwarding_members(const ir::Program& program) {
  Names names(program);
  Statements out;
  write_infer(program, names, out);
  write_run_untyped(program, out);
  return out.printed();
}

std::string signature_comment(const ir::Program& program) {
  std::string text;
  for (const auto& [kind, ports] :
       {std::pair{"input ", &program.inputs}, std::pair{"output", &program.outputs}}) {
    for (const ir::Port& port : *ports) {
      text += fmt::format("//   {} {}: {}{}{}{}\n", kind, comment_text(port.name), name_of(port.type),
                          comment_text(to_string(port.shape)), port.strings ? ", positions of strings" : "",
                          port.is_optional ? ", optional" : "");
    }
  }
  return text;
}

}  // namespace onnx2cpp::codegen
