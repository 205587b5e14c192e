#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <utility>

#include "rmodel/graph/error.hpp"

namespace onnx2cpp {

/// Refuses the user's input.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

/// States an invariant of the generator, which no input should be able to break.
inline void ensure(bool holds, const char* invariant) {
  if (!holds) throw std::logic_error(std::string("internal error: expected that ") + invariant);
}

}  // namespace onnx2cpp
