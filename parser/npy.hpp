#pragma once

#include <string_view>

#include "rmodel/graph/tensor_data.hpp"

namespace onnx2cpp::parser {

bool is_npy(std::string_view bytes);

/// NumPy's .npy format, versions 1 to 3, in either byte order and either axis order.
TensorData read_npy(std::string_view bytes);

}  // namespace onnx2cpp::parser
