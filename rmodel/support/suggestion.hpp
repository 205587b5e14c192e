#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace onnx2cpp {

/// The end of a message about a name that isn't known: "; did you mean 'x'?", or "; there are none".
std::string suggestion(std::string_view mistyped, const std::vector<std::string>& known);

}  // namespace onnx2cpp
