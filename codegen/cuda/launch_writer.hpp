#pragma once

#include <string>

#include "codegen/cuda/device_function.hpp"

namespace onnx2cpp::codegen::cuda {

struct WrittenLaunches {
  std::string kernels;  ///< Their structs.
  /// Host code that hands them to a `launcher`. It needs `frame`, `sizes`, `weights`, the dimensions and the
  /// ports.
  std::string host_code;
  bool reads_back = false;
  bool calls_library = false;  ///< With --gemm auto, only where the macro is defined.
};

/// `space` is the namespace that the kernels will stand in.
WrittenLaunches write_launches(Entry& entry, const std::string& space);

}  // namespace onnx2cpp::codegen::cuda
