#pragma once

#include <cstdint>
#include <string>

#include "runtime/owner.hpp"

// The types that users hold. They may cross files, so they stand outside the target's namespace.
namespace onnx2cpp_runtime {

enum class GpuLaunch {
  stream,    ///< One launch for each kernel.
  graph,     ///< One launch of a CUDA graph.
  resident,  ///< A kernel waits on the GPU for the call.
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
  int timeout_ms = 10000;        ///< The longest that a call waits for the GPU.
  std::string weights{};         ///< The side file's path, if the header has one. Empty: its bare name.
  std::uint64_t seed = 0;        ///< Of random operators. Sessions with one seed draw the same numbers.
  std::size_t state_length = 0;  ///< The longest that `reserve` expects a growing state to be before a call.
  int staging_threads = 0;  ///< That copy a resident call's large inputs, the caller included. 0: automatic.
};

}  // namespace onnx2cpp_runtime
