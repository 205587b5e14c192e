#pragma once

#include "codegen/cpu/kernel_writer.hpp"
#include "codegen/schedule/nest.hpp"

namespace onnx2cpp::codegen::cpu {

/// Writes a nest's loops, with the best axis in the lanes.
void write_loops(KernelWriter& writer, const Nest& nest);

/// Writes a nest whose last kept axis is a whole number of vectors, and goes in the lanes.
void write_padded_loops(KernelWriter& writer, const Nest& nest);

}  // namespace onnx2cpp::codegen::cpu
