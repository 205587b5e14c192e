#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace onnx2cpp {

/// The end of a message about a name that isn't known: "; did you mean 'x'?", or "; there are none".
std::string suggestion(std::string_view mistyped, const std::vector<std::string>& known);
/// Likewise, but empty unless a known name is about a slip of the keys away.
std::string suggestion_if_near(std::string_view mistyped, const std::vector<std::string>& known);

}  // namespace onnx2cpp
