#include "codegen/custom/emit.hpp"

#include <algorithm>

#include "codegen/custom/declaration.hpp"
#include "codegen/custom/source.hpp"
#include "codegen/loops/code.hpp"
#include "codegen/loops/weights.hpp"
#include "codegen/text/text.hpp"
#include "rmodel/ir/custom_call.hpp"

namespace onnx2cpp::custom {
namespace {

using codegen::cpp_type;
using codegen::join;
using codegen::Statements;

std::vector<const Operator*> operators_in(const Programs& programs) {
  std::vector<const Operator*> found;
  const auto add = [&](const ir::Step& step) {
    const ir::Call* call = ir::custom_call_of(step);
    if (call != nullptr && std::find(found.begin(), found.end(), ir::declaration_of(*call)) == found.end())
      found.push_back(ir::declaration_of(*call));
  };
  for (const ir::Program* program : programs) ir::for_each_step(program->body, add);
  return found;
}

std::string parameter_types(const Operator& declared, const std::vector<Argument>& arguments) {
  std::vector<std::string> types;
  for (const Argument& argument : arguments) {
    const bool is_input = argument.is_pointer && argument.position < declared.inputs.size();
    types.push_back((is_input ? "const " : "") + cpp_type(argument.type) + (argument.is_pointer ? "*" : ""));
  }
  return join(types);
}

std::string argument_values(const ir::Call& call, const std::vector<Argument>& arguments,
                            const Spelling& spelling) {
  std::vector<const ir::Buffer*> buffers = call.inputs;
  buffers.insert(buffers.end(), call.outputs.begin(), call.outputs.end());
  std::vector<std::string> values;
  for (const Argument& argument : arguments) {
    if (argument.is_pointer) {
      values.push_back(spelling.pointer(buffers[argument.position]));
      continue;
    }
    const ir::Expr value = call.sizes[argument.position];
    const std::string text = value.is_constant() ? codegen::literal(value) : spelling.scalar(value);
    values.push_back(fmt::format("static_cast<{}>({})", cpp_type(argument.type), text));
  }
  return join(values);
}

/// Pastes the function's source if it is new, and returns the function's address.
std::string address_of(const Function& function, Support& support) {
  const std::string space = source_namespace(function.source);
  if (support.sources.find(space) == std::string::npos) support.sources += pasted_source(function.source);
  return fmt::format("&::{}::{}", space, function.name);
}

void define_triton_kernel(const Operator& declared, const TritonBinary& binary, Statements& out) {
  const GpuCode& code = declared.gpu.value();
  const std::span<const std::byte> bytes = std::as_bytes(std::span(binary.code));
  out.line("alignas(16) static const char code[] =\n{};", codegen::byte_string(bytes));
  out.line("static const cuda::TritonKernel<{}> kernel({{{}, code, {}, {}, {}}}, {}, {});",
           parameter_types(declared, code.arguments), codegen::string_literal(declared.name),
           codegen::string_literal(binary.name), binary.architecture, binary.scratch_pointers, code.block[0],
           code.shared_bytes);
}

}  // namespace

// Taking the address as a pointer of the exact type makes the compiler check the declared arguments.
Support cpu_support(const Programs& programs) {
  Support support;
  for (const Operator* declared : operators_in(programs)) {
    const CpuCode& cpu = declared->cpu.value();
    support.definitions += fmt::format(
        "// {}\nconstexpr void (*{})({}) = {};\n\n", codegen::comment_text(declared->name),
        declared->identifier, parameter_types(*declared, cpu.arguments), address_of(cpu.function, support));
  }
  return support;
}

Support gpu_support(const Programs& programs) {
  Support support;
  Statements out;
  for (const Operator* declared : operators_in(programs)) {
    const GpuCode& gpu = declared->gpu.value();
    out.line("// {}", codegen::comment_text(declared->name));
    out.function(fmt::format("inline const auto& {}()", declared->identifier), [&] {
      if (const auto* function = std::get_if<Function>(&gpu.kernel)) {
        support.runtime_headers.insert("runtime/cuda/custom_kernel.cuh");
        out.line("static const cuda::CustomKernel<{}> kernel({}, dim3({}, {}, {}), {});",
                 parameter_types(*declared, gpu.arguments), address_of(*function, support), gpu.block[0],
                 gpu.block[1], gpu.block[2], gpu.shared_bytes);
      } else {
        support.runtime_headers.insert("runtime/cuda/triton_kernel.cuh");
        define_triton_kernel(*declared, std::get<TritonBinary>(gpu.kernel), out);
      }
      out.line("return kernel;");
    });
    support.loads += fmt::format("{}().load();\n", declared->identifier);
  }
  support.definitions = out.printed();
  return support;
}

std::string cpu_call(const ir::Call& call, const Spelling& spelling) {
  const Operator& declared = *ir::declaration_of(call);
  return fmt::format("{}({});", declared.identifier,
                     argument_values(call, declared.cpu.value().arguments, spelling));
}

std::string gpu_launch(const ir::Call& call, const Spelling& spelling) {
  const Operator& declared = *ir::declaration_of(call);
  const GpuCode& code = declared.gpu.value();
  std::vector<std::string> grid;
  for (const std::size_t scalar : code.grid)
    grid.push_back(fmt::format("static_cast<unsigned>({})", spelling.scalar(call.sizes[scalar])));
  return fmt::format("{}().launch(launcher, dim3({}), {});", declared.identifier, join(grid),
                     argument_values(call, code.arguments, spelling));
}

}  // namespace onnx2cpp::custom
