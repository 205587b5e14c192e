#pragma once

#include <cstdint>

#include "runtime/cuda/kernel.cuh"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

// Processors::has_clusters is false wherever this is.
#if __CUDA_ARCH__ >= 900 && CUDART_VERSION >= 12010

__device__ __forceinline__ bool is_in_cluster() {
  unsigned blocks;
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(blocks));
  return blocks > 1;
}

/// The same place in another block's shared memory.
template <class T>
__device__ __forceinline__ T* in_block(T* address, unsigned rank) {
  asm("mapa.u64 %0, %0, %1;" : "+l"(address) : "r"(rank));
  return address;
}

__device__ __forceinline__ void synchronize_cluster() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

/// The shared memory to which the blocks of a cluster write: a barrier each for even and odd exchanges, which
/// counts the bytes that arrive, and then `Words` floats for each.
template <int Words>
class Inbox {
 public:
  __device__ explicit Inbox(int offset) : offset_(offset) {}

  __device__ __forceinline__ void open() const {
    if (threadIdx.x < 2)
      asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(barrier(threadIdx.x)) : "memory");
    asm volatile("barrier.cluster.arrive;" ::: "memory");
  }
  __device__ __forceinline__ void await_others() const { asm volatile("barrier.cluster.wait;" ::: "memory"); }

  template <int Width>
  __device__ __forceinline__ void send(unsigned number, int rank, int position,
                                       const float (&values)[Width]) const {
    unsigned start;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(start) : "r"(barrier(0)), "r"(rank));
    const unsigned target = start + 16 + 4 * (number % 2 * Words + position);
    const unsigned counter = start + number % 2 * 8;
    if constexpr (Width == 4) {
      asm volatile(
          "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%2, %3, %4, %5}, [%1];" ::"r"(
              target),
          "r"(counter), "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3])
          : "memory");
    } else if constexpr (Width == 2) {
      asm volatile(
          "st.async.shared::cluster.mbarrier::complete_tx::bytes.v2.f32 [%0], {%2, %3}, [%1];" ::"r"(target),
          "r"(counter), "f"(values[0]), "f"(values[1])
          : "memory");
    } else {
      asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.f32 [%0], %2, [%1];" ::"r"(target),
                   "r"(counter), "f"(values[0])
                   : "memory");
    }
  }

  /// Waits until that many floats have come. The first thread must be among the callers.
  __device__ __forceinline__ const float* receive(unsigned number, int count) const {
    if (threadIdx.x == 0)
      asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier(number)), "r"(4 * count)
                   : "memory");
    for (unsigned has_come = 0; has_come == 0;) {
      asm volatile(
          "{ .reg .pred done; mbarrier.try_wait.parity.acquire.cluster.shared.b64 done, [%1], %2; selp.u32 "
          "%0, 1, 0, done; }"
          : "=r"(has_come)
          : "r"(barrier(number)), "r"(number / 2 % 2)
          : "memory");
    }
    return shared_at<float>(offset_ + 16) + number % 2 * Words;
  }

 private:
  __device__ unsigned barrier(unsigned number) const {
    return static_cast<unsigned>(__cvta_generic_to_shared(shared_at<Word>(offset_) + number % 2));
  }

  int offset_;
};

#else

__device__ __forceinline__ bool is_in_cluster() { return false; }
template <class T>
__device__ __forceinline__ T* in_block(T* address, unsigned) {
  return address;
}
__device__ __forceinline__ void synchronize_cluster() {}

template <int Words>
struct Inbox {
  __device__ explicit Inbox(int) {}
  __device__ void open() const {}
  __device__ void await_others() const {}
  __device__ void send(unsigned, int, int, const float*) const {}
  __device__ const float* receive(unsigned, int) const { return nullptr; }
};

#endif

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
