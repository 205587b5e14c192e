#pragma once

#include <cstddef>
#include <unordered_map>

#include "rmodel/ir/program.hpp"

namespace onnx2cpp::codegen {

/// By buffer, the axis that should be innermost in memory.
using ChannelAxes = std::unordered_map<const ir::Buffer*, std::size_t>;

/// Finds the axis along which each tensor is read into a product, directly or through other Maps. Where a
/// window reads a tensor whose layout is given, such as an input, a copy is put in between.
ChannelAxes request_channels_last(ir::Program& program);

}  // namespace onnx2cpp::codegen
