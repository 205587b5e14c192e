#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/cuda/byte_copy.hpp"
#include "runtime/cuda/layout.hpp"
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
  unsigned is_running;  ///< 0 once a check on sizes has failed: the rest of the call must do nothing.
  /// On what follows all branches, and then on both sides at each depth.
  Word verdicts[1 + 2 * layout::deepest_fork] = {};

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
  /// Where the blocks from `first` to `end` have work of their own.
  __device__ Place among(std::int64_t first, std::int64_t end) const {
    return {block - static_cast<int>(first), static_cast<int>(end - first)};
  }
};

__device__ __forceinline__ Byte* shared_memory() {
  extern __shared__ uint4 onnx2cpp_shared_memory[];
  return reinterpret_cast<Byte*>(onnx2cpp_shared_memory);
}

/// From compute capability 9.0 a kernel is launched while the one before it ends. Until this returns, it may
/// read only constants, and write only its shared memory. A second wait costs nothing.
__device__ __forceinline__ void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Keeps the compiler from leaving a load's arithmetic until after a wait.
__device__ __forceinline__ void have_ready(const void* address, bool mask) {
  asm volatile("" ::"l"(address), "r"(static_cast<int>(mask)));
}

/// Lets the next kernel's blocks start as soon as there is room for them, and not when this one's have all
/// ended.
__device__ __forceinline__ void admit_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// A kernel with the constant `least_blocks` waits for earlier kernels by itself. It may use as many
/// registers as let that many blocks share a multiprocessor; 0 leaves them to the compiler.
template <class Kernel, class = void>
struct KernelTraits {
  static constexpr int least_blocks = 0;
  static constexpr bool waits = false;
};

template <class Kernel>
struct KernelTraits<Kernel, decltype(void(Kernel::least_blocks))> {
  static constexpr int least_blocks = Kernel::least_blocks;
  static constexpr bool waits = true;
};

/// A block that finds no work waits too, or the next kernel could overtake the one before. Behind a Gate or
/// a Fork, an even verdict calls the work off. It stands before any such kernel starts.
template <class Kernel>
__global__ void __launch_bounds__(Kernel::threads, KernelTraits<Kernel>::least_blocks)
    run_kernel(const Kernel kernel, const Word* verdict) {
  if (verdict != nullptr && *static_cast<const volatile Word*>(verdict) % 2 == 0) {
    admit_next_kernel();
    return await_earlier_kernels();
  }
  if constexpr (!KernelTraits<Kernel>::waits) await_earlier_kernels();
  kernel(Place{static_cast<int>(blockIdx.x), static_cast<int>(gridDim.x)});
  if constexpr (KernelTraits<Kernel>::waits) await_earlier_kernels();
}

__device__ __forceinline__ std::uint64_t nanoseconds_now() {
  std::uint64_t nanoseconds;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
  return nanoseconds;
}

__device__ __forceinline__ void pause_for(unsigned cycles) {
  const auto start = static_cast<unsigned>(clock());
  while (static_cast<unsigned>(clock()) - start < cycles) {
  }
}

template <class T>
__device__ __forceinline__ T* shared_at(int offset) {
  return at<T>(shared_memory(), offset);
}

/// As index_quotient and index_remainder, of a value below 2^31. They have no branch, so the divisor's
/// reciprocal leaves a loop, and loads needn't wait for each other.
__device__ __forceinline__ std::int64_t position_quotient(std::int64_t value, std::int64_t divisor) {
  const auto narrow = static_cast<std::uint32_t>(divisor == 0 || divisor > INT32_MAX ? 1U << 31 : divisor);
  return static_cast<std::uint32_t>(value) / narrow;
}

__device__ __forceinline__ std::int64_t position_remainder(std::int64_t value, std::int64_t divisor) {
  const auto narrow = static_cast<std::uint32_t>(divisor == 0 ? 1 : lesser<std::int64_t>(divisor, 1U << 31));
  return static_cast<std::uint32_t>(value) % narrow;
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
    if (threadIdx.x != 0) return;
    if (!halts(code != 0, control, code)) control->is_running = 1;
    for (Word& verdict : control->verdicts) verdict = 0;
    __threadfence();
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
