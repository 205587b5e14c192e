#pragma once

#include "codegen/cpu/kernel_writer.hpp"
#include "codegen/cpu/nest.hpp"

namespace onnx2cpp::codegen::cpu {

/// Neighbouring outputs of a stencil are computed this many at a time, where an axis is sure to have as many.
constexpr std::int64_t group_size = 4;

/// Whether outputs that are neighbours along an axis share most of many loads.
bool shares_loads(const Nest& nest, std::size_t axis);

/// Writes a nest's loops, with the best axis in the lanes.
void write_loops(KernelWriter& writer, const Nest& nest);

/// Writes a nest whose last kept axis is a whole number of vectors, and goes in the lanes.
void write_padded_loops(KernelWriter& writer, const Nest& nest);

}  // namespace onnx2cpp::codegen::cpu
