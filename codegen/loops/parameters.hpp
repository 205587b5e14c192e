#pragma once

#include <algorithm>

#include "codegen/loops/names.hpp"

namespace onnx2cpp::codegen {

/// A parameter list, and the arguments that pass it on.
struct Parameters {
  std::vector<std::string> declarations;
  std::vector<std::string> names;

  Parameters& add(const std::string& type, const std::string& name);
  Parameters& add(const Parameters& more);
};

/// `std::size_t dim_n, ...`
Parameters dimension_parameters(const ir::Program& program, Names& names);
enum class Presence : std::uint8_t { all, by_pointer };
/// A value for each free dimension, those that tell whether optional inputs are present among them.
std::vector<std::string> size_arguments(const ir::Program& program, Names& names, Presence presence);
/// `const float* in_x, ...`; an argument comes by value.
Parameters input_parameters(const ir::Program& program, Names& names);
/// `float* out_y, ...`
Parameters output_parameters(const ir::Program& program, Names& names);
/// One per Count, of the given type.
Parameters count_parameters(const ir::Program& program, Names& names, const std::string& type);
/// Those of a session's `run`.
Parameters run_parameters(const ir::Program& program, Names& names);

/// The name of the std::size_t parameter for a free dimension. Names::of gives the checked int64_t.
std::string given_name(ir::Expr free_dim, Names& names);

/// Of the port or count that has the buffer; their number if none has.
template <class Ports>
std::size_t position_of(const Ports& ports, const ir::Buffer* buffer) {
  return static_cast<std::size_t>(std::ranges::find(ports, buffer, &Ports::value_type::buffer) -
                                  ports.begin());
}

}  // namespace onnx2cpp::codegen
