#pragma once

#include <string>

#include "codegen/header/compilation.hpp"

namespace onnx2cpp::codegen {

/// NAME_oai.cpp, which includes the C++ header by its file name. Throws Error if a gNB can't use the model.
std::string oai_plugin_source(const Compilation& compilation, const std::string& header_file);

}  // namespace onnx2cpp::codegen
