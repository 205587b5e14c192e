#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "codegen/compile.hpp"
#include "codegen/emit/names.hpp"

// What the sessions of both devices have in common.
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

/// `struct Signature`, the base of both sessions: descriptors, shape functions and bits_per_symbol.
std::string signature_struct(const Compilation& compilation);

/// The members that only call the session's own `run`: `infer` and `run_untyped`.
std::string forwarding_members(const ir::Program& program);

/// The first statement of `demap`, where the model has no weighting: it refuses a call without a scale.
std::string demap_scale_check(const Compilation& compilation);

/// Comment lines that show the inputs and outputs.
std::string signature_comment(const ir::Program& program);

}  // namespace onnx2cpp::codegen
