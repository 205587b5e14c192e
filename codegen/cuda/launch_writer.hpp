#pragma once

#include "codegen/cuda/device_function.hpp"

namespace onnx2cpp::codegen::cuda {

struct WrittenLaunches {
  explicit WrittenLaunches(Names& names) : host(names, Code::Mode::size) {}

  Statements kernels;  ///< Their structs.
  /// Hands them to a `launcher`. It needs `frame`, `sizes`, `weights`, the dimensions and the ports.
  Code host;
  bool reads_back = false;
  bool calls_library = false;  ///< With --gemm auto, only where the macro is defined.
};

/// `space` is the namespace that the kernels will stand in.
void write_launches(Entry& entry, const std::string& space, WrittenLaunches& result);

}  // namespace onnx2cpp::codegen::cuda
