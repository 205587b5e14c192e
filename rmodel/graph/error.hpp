#pragma once

#include <stdexcept>

namespace onnx2cpp {

/// A fault in the user's model, files or options. The message names the cause.
/// Faults of the generator itself are std::logic_error.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace onnx2cpp
