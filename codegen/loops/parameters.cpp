#include "codegen/loops/parameters.hpp"

namespace onnx2cpp::codegen {

std::string given_name(ir::Expr free_dim, Names& names) {
  return "n" + names.of(free_dim).substr(std::string("dim").size());
}

Parameters& Parameters::add(const std::string& type, const std::string& name) {
  declarations.push_back(type + " " + name);
  names.push_back(name);
  return *this;
}

Parameters& Parameters::add(const Parameters& more) {
  declarations.insert(declarations.end(), more.declarations.begin(), more.declarations.end());
  names.insert(names.end(), more.names.begin(), more.names.end());
  return *this;
}

Parameters dimension_parameters(const ir::Program& program, Names& names) {
  Parameters parameters;
  for (const ir::FreeDim& free : program.free_dims) {
    if (free.presence_of == nullptr) parameters.add("std::size_t", given_name(free.dim, names));
  }
  return parameters;
}

std::vector<std::string> size_arguments(const ir::Program& program, Names& names, Presence presence) {
  std::vector<std::string> arguments = dimension_parameters(program, names).names;
  for (const ir::FreeDim& free : program.free_dims) {
    if (free.presence_of != nullptr)
      arguments.push_back(presence == Presence::all ? "1" : names.of(free.presence_of) + " != nullptr");
  }
  return arguments;
}

Parameters input_parameters(const ir::Program& program, Names& names) {
  Parameters parameters;
  for (const ir::Port& port : program.inputs) {
    const std::string type = cpp_type(port.type);
    parameters.add(port.buffer->role == ir::Role::argument ? type : "const " + type + "*",
                   names.of(port.buffer));
  }
  return parameters;
}

Parameters output_parameters(const ir::Program& program, Names& names) {
  Parameters parameters;
  for (const ir::Port& port : program.outputs)
    parameters.add(cpp_type(port.type) + "*", names.of(port.buffer));
  return parameters;
}

Parameters count_parameters(const ir::Program& program, Names& names, const std::string& type) {
  Parameters parameters;
  for (const ir::Count& count : program.counts) parameters.add(type, names.of(count.buffer));
  return parameters;
}

Parameters run_parameters(const ir::Program& program, Names& names) {
  return dimension_parameters(program, names)
      .add(input_parameters(program, names))
      .add(output_parameters(program, names))
      .add(count_parameters(program, names, "std::size_t&"));
}

}  // namespace onnx2cpp::codegen
