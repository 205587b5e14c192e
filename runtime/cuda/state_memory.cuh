#pragma once

#include "runtime/cuda/engine.cuh"
#include "runtime/state/layout.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// New addresses would mean new arguments for a graph's nodes in every call.
inline StateMemory state_memory(Engine& engine) {
  const auto allocate = [](void* device, std::size_t bytes) {
    return static_cast<Engine*>(device)->allocate(bytes);
  };
  const auto copy = [](void* device, void* target, const void* source, std::size_t bytes) {
    static_cast<Engine*>(device)->copy(target, source, bytes);
  };
  return {&engine, allocate, nullptr, copy, true};
}

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
