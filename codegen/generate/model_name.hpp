#pragma once

#include <string>

// NAME: the header's namespace, and the prefix of the C interface.
namespace onnx2cpp::codegen {

/// A legal NAME that is close to any text, such as a file's stem.
std::string model_name_from(const std::string& text);

/// Throws Error unless the name can be used as it stands.
void check_model_name(const std::string& name);

}  // namespace onnx2cpp::codegen
