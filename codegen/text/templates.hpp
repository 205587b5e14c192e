#pragma once

#include <map>
#include <string>

namespace onnx2cpp::codegen {

/// The file of that name in templates/, with each {{hole}} filled. What fills a hole is never searched for
/// more. A hole that is alone on its line has its text indented alike, and takes the line away if it is
/// empty.
std::string fill_template(const std::string& name, const std::map<std::string, std::string>& holes);

}  // namespace onnx2cpp::codegen
