#pragma once

#include <string_view>

namespace onnx2cpp::codegen {

/// Whether C, C++, POSIX or CUDA uses the name as a keyword, as a macro or at global scope.
bool is_reserved_name(std::string_view name);

}  // namespace onnx2cpp::codegen
