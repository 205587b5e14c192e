#pragma once

#include <set>
#include <string>

namespace onnx2cpp::codegen {

/// One device's part of a header.
struct DeviceText {
  /// Stands in the model's namespace. Before it, `namespace detail` has been given the runtime's names
  /// (`using namespace`), the fixed-width integers, `Signature`, and `const unsigned char* weights(const
  /// char* path)`: the WeightTable's bytes on the host, `cpu_weights_bytes` of them; a null or empty path is
  /// the default. `gpu_weights` gives the rest of the `weights_bytes`. The model's namespace has Error,
  /// float16, bfloat16, Type and the fixed-width integers.
  std::string code;
  /// Needed beyond runtime/model.hpp, which includes what the shared printing needs.
  std::set<std::string> runtime_headers;
  std::string custom_sources;  ///< Of the user's operators, for the global scope.
  /// Before each kernel, an entry point asks `onnx2cpp_mark(number)`, and ends if that is true.
  bool is_marked = false;
  bool may_call_blas = false;
  bool needs_blas = false;  ///< Whatever the macros say.
};

}  // namespace onnx2cpp::codegen
