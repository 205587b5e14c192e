#pragma once

#include <string>

#include "codegen/custom/declaration.hpp"
#include "codegen/text/json_field.hpp"

// What Triton's compiler leaves behind. All of these throw Error.
namespace onnx2cpp::custom {

using codegen::Field;

/// The kernel with its block and shared memory, but without its code, arguments and grid.
GpuCode read_triton_metadata(const Field& metadata);

/// CUDA is given no length with the code, so a file that was cut short must be caught here.
void check_triton_code(const TritonBinary& binary);

/// Gives an argument the type and divisor of an entry of Triton's signature, such as "*fp32:16".
void apply_triton_type(const std::string& entry, Argument& argument);

/// Where the metadata records the signature that was compiled, its hints hold whatever the declaration says.
void apply_recorded_hints(const Field& metadata, GpuCode& code);

}  // namespace onnx2cpp::custom
