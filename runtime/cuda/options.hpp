#pragma once

#include <cstdint>
#include <string>

#include "runtime/config.hpp"

// The types that users hold. They may cross files, so they stand outside the target's namespace.
namespace onnx2cpp_runtime {

enum class GpuLaunch {
  stream,    ///< One launch for each kernel.
  graph,     ///< One launch of a CUDA graph.
  resident,  ///< No launch: a kernel waits on the GPU. Models of several kernels use `graph`.
};

enum class GpuMemory {
  automatic,
  mapped,  ///< Kernels read and write the host's memory.
  copy,    ///< Inputs and outputs pass through the GPU's memory.
};

struct GpuOptions {
  GpuLaunch launch = GpuLaunch::graph;
  GpuMemory memory = GpuMemory::automatic;
  int device = 0;
  int timeout_ms = 10000;  ///< The longest that a call waits for the GPU.
  std::string weights{};   ///< The side file's path, if the header has one. Empty: its bare name.
  std::uint64_t seed = 0;  ///< Of random operators. Sessions with one seed draw the same numbers.
};

/// Sole ownership of an object whose type depends on the compiler's flags.
class GpuHandle {
 public:
  ONNX2CPP_TAGGED GpuHandle() {}  // NOLINT(modernize-use-equals-default): a defaulted one takes no tag
  ONNX2CPP_TAGGED GpuHandle(void* object, void (*destroy)(void*)) : object_(object), destroy_(destroy) {}
  ONNX2CPP_TAGGED GpuHandle(GpuHandle&& other) noexcept : object_(other.object_), destroy_(other.destroy_) {
    other.object_ = nullptr;
  }
  ONNX2CPP_TAGGED GpuHandle& operator=(GpuHandle&& other) noexcept {
    if (this == &other) return *this;
    if (object_ != nullptr) destroy_(object_);
    object_ = other.object_;
    destroy_ = other.destroy_;
    other.object_ = nullptr;
    return *this;
  }
  GpuHandle(const GpuHandle&) = delete;
  GpuHandle& operator=(const GpuHandle&) = delete;
  ONNX2CPP_TAGGED ~GpuHandle() {
    if (object_ != nullptr) destroy_(object_);
  }

  ONNX2CPP_TAGGED void* get() const { return object_; }

 private:
  void* object_ = nullptr;
  void (*destroy_)(void*) = nullptr;
};

}  // namespace onnx2cpp_runtime
