#pragma once

#include <string>

#include "codegen/header/description.hpp"

namespace onnx2cpp::codegen {

/// NAME.h
std::string c_header(const Description& description);

/// NAME.cpp, which includes the C++ header by its file name.
std::string c_source(const Description& description, const std::string& fingerprint,
                     const std::string& header_file);

/// Throws Error unless the name can stand, as it is, between the quotes of an #include.
void check_includable(const std::string& file_name);

}  // namespace onnx2cpp::codegen
