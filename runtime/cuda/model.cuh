#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/cuda/launcher.cuh"
#include "runtime/cuda/row_transfer.hpp"

// What a generated header tells the runtime about its model.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

inline void require_countable(std::int64_t count) {
  if (count > INT32_MAX)
    fail("the sizes are too large for the GPU, where a step has fewer than 2^31 elements or rows");
}

/// All that a call's launches depend on. Ports are the inputs, the outputs and then the counts.
struct Frame {
  const std::int64_t* dims;
  void* const* ports;
  float scalar;
  Byte* arena;
  const Byte* weights;
  Control* control;
  std::uint64_t* random_state;  ///< The seed, and the number of calls that have begun.
  bool may_alias;               ///< Another call through the same graph may pass an input as an output.
};

struct Needs {
  std::size_t arena_bytes;
  std::int64_t rows;  ///< Of a RowKernel.
};

class Device;
class HostPath;

/// An entry point that is one kernel over rows, in the form that serves host calls.
struct RowKernel {
  const void* function;  ///< Null where there is none.
  int threads;
  int shared_bytes;
  RowLayout layout;
  int cluster_blocks;  ///< That serve a request together.
  /// Null where the GPU can't run it.
  HostPath* (*make_path)(Device& device, const RowKernel& kernel, bool is_resident);
};

enum class Flow {
  one_kernel,
  kernels,
  library,   ///< Some launches are cuBLAS's.
  branches,  ///< The host reads values that kernels compute.
};

struct EntryPoint {
  int dims;
  int inputs;
  int ports;
  Flow flow;
  /// Throws for sizes that the model can't take. Under `up_to`, the bytes suffice for any smaller call too.
  Needs (*measure)(const std::int64_t* dims, std::size_t* port_bytes, bool up_to);
  void (*describe)(Launcher& launcher, const Frame& frame);
  /// Where sizes depend on data: reads the counts, and cuts the outputs' bytes down to what they hold.
  void (*trim)(const std::int64_t* dims, void* const* ports, std::size_t* port_bytes);
  RowKernel row_kernel;
  const char* obstacle;  ///< Why it can't be resident, or null.
  /// So many of the last inputs, and of the outputs before the counts, are state: in the GPU's memory in any
  /// call.
  int states = 0;
  int counts = 0;

  bool is_state(int port) const {
    const int end = port < inputs ? inputs : ports - counts;
    return port >= end - states && port < end;
  }
};

struct Model {
  const void* weights;  ///< The first `shared_bytes`, which the CPU has too.
  std::size_t shared_bytes;
  const void* own_weights;  ///< The rest.
  std::size_t weight_bytes;
  std::size_t repacked_bytes;  ///< Room after the weights, which `repack` fills.
  bool has_boards;             ///< Teams write to that room too, and need it cleared.
  bool is_swappable;
  int measured_dims;
  const char* (*message)(Word failure);
  void (*load_kernels)(Processors& processors);
  void (*repack)(Launcher& launcher, Byte* weights);
  Library* (*make_library)(const Processors& processors);
  int entry_count;
  EntryPoint entries[2];
};

/// The arguments of one call, and the sizes that follow from them.
struct Call {
  const std::int64_t* dims;
  void* const* ports;
  float scalar;
  std::size_t* port_bytes;
  Needs needs;
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
