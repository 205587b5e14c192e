#pragma once

#include "rmodel/graph/tensor_data.hpp"

namespace onnx2cpp::codegen {

/// The same numbers in another type. Floats are rounded; an integer type must hold every value exactly.
/// Throws Error otherwise, and for floats of 8 bits or fewer.
TensorData convert_data(const TensorData& data, DType type);

}  // namespace onnx2cpp::codegen
