#pragma once

#include <string>
#include <string_view>

#include "rmodel/graph/tensor_data.hpp"

namespace onnx2cpp::parser {

bool is_npy(std::string_view bytes);

/// NumPy's .npy format, versions 1 to 3, in either byte order and either axis order.
TensorData read_npy(std::string_view bytes);

/// A comment in the header of each file that `npy_of` makes.
constexpr std::string_view npy_mark = "# written by onnx2cpp";

/// The bytes of a .npy file. NumPy must have the type.
std::string npy_of(const TensorData& data);

}  // namespace onnx2cpp::parser
