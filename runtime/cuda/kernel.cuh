#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/cuda/byte_copy.hpp"
#include "runtime/cuda/system_memory.hpp"
#include "runtime/index.hpp"

// What generated kernels are made of. A kernel is a struct of its arguments, each 8 bytes long, with the
// constants `threads` and `shared_bytes` and a call operator.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// A session's few words in the GPU's memory. The measured dimensions follow it.
struct alignas(8) Control {
  Word* failure;  ///< In the host's memory: 0, or the code of what failed.
  unsigned barrier;
  unsigned arrivals;
  unsigned is_running;  ///< 0 once a check on sizes has failed: the rest of the call must do nothing.

  __host__ __device__ static std::int64_t* measured(Control* control) {
    return reinterpret_cast<std::int64_t*>(control + 1);
  }
};

constexpr Word index_failure = 1;  ///< Higher codes are the model's own checks.

/// A float argument without padding, so that arguments compare as bytes.
struct alignas(8) Scalar {
  float value;
  float unused = 0;
};

/// Which of the blocks that share some work this is.
struct Place {
  int block;
  int blocks;

  __device__ unsigned thread(int threads) const { return block * threads + threadIdx.x; }
  __device__ unsigned all_threads(int threads) const { return blocks * threads; }
};

__device__ __forceinline__ Byte* shared_memory() {
  extern __shared__ uint4 onnx2cpp_shared_memory[];
  return reinterpret_cast<Byte*>(onnx2cpp_shared_memory);
}

/// From compute capability 9.0 a kernel is launched while the one before it ends, and waits for it here.
template <class Kernel>
__global__ void __launch_bounds__(Kernel::threads) run_kernel(const Kernel kernel) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  kernel(Place{static_cast<int>(blockIdx.x), static_cast<int>(gridDim.x)});
}

template <class T>
__device__ __forceinline__ T* shared_at(int offset) {
  return at<T>(shared_memory(), offset);
}

/// Where `checked` reports: the low half of the failure word.
__device__ __forceinline__ int* status_of(const Control* control) {
  return reinterpret_cast<int*>(control->failure);
}

/// All threads of a grid agree on whether a check fails, and one reports it.
__device__ inline bool halts(bool fails, Control* control, Word code) {
  if (fails && blockIdx.x == 0 && threadIdx.x == 0) {
    control->is_running = 0;
    store_relaxed(control->failure, code);
  }
  return fails;
}

/// Halts a call for a check that the host has made, or with the code 0 lets a new call begin.
struct Halt {
  static constexpr int threads = 32;
  static constexpr int shared_bytes = 0;
  Control* control;
  Word code;

  __device__ void operator()(const Place&) const {
    if (!halts(code != 0, control, code) && threadIdx.x == 0) control->is_running = 1;
  }
};

/// A barrier for the whole grid, whose launch must be cooperative unless it is one block. The arrivals of one
/// round add up to 2^20 whatever their number, so the counter needs no reset.
__device__ inline void synchronize_grid(const Place& place, Control* control) {
  __syncthreads();
  if (place.blocks == 1) return;
  if (threadIdx.x == 0) {
    __threadfence();
    const unsigned weight = place.block == 0 ? (1U << 20) - (place.blocks - 1) : 1;
    const unsigned round = atomicAdd(&control->barrier, weight) >> 20;
    while (*static_cast<volatile unsigned*>(&control->barrier) >> 20 == round) {
    }
    __threadfence();
  }
  __syncthreads();
}

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
