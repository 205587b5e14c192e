#pragma once

#include <string>

// The user's source files in a header. Each stands in a namespace named after its contents, with internal
// linkage. So its functions needn't be inline, and no two versions of one are ever taken for each other.
namespace onnx2cpp::custom {

/// Throws Error if the text can't be made part of a self-contained header.
void check_source(const std::string& source);

std::string source_namespace(const std::string& source);

/// For the global scope, after the runtime.
std::string pasted_source(const std::string& source);

}  // namespace onnx2cpp::custom
