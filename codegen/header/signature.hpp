#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "codegen/header/compilation.hpp"
#include "codegen/loops/parameters.hpp"

// What the sessions of both devices have in common.
namespace onnx2cpp::codegen {

/// `struct Signature`, the base of both sessions: descriptors, shape functions and bits_per_symbol.
std::string signature_struct(const Compilation& compilation);

/// The members that only call the session's own `run`: `infer` and `run_untyped`.
std::string forwarding_members(const ir::Program& program);

/// Comment lines that show the inputs and outputs.
std::string signature_comment(const ir::Program& program);

}  // namespace onnx2cpp::codegen
