#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/config.hpp"

// What printed expressions need beside the scalar operations: addresses and index arithmetic.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {

template <class T>
ONNX2CPP_HOST_DEVICE ONNX2CPP_INLINE const T* at(const unsigned char* memory, std::size_t offset) {
  return reinterpret_cast<const T*>(memory + offset);
}

template <class T>
ONNX2CPP_HOST_DEVICE ONNX2CPP_INLINE T* at(unsigned char* memory, std::size_t offset) {
  return reinterpret_cast<T*>(memory + offset);
}

/// Of two values that aren't negative; 0 if the divisor is. A GPU divides 32 bits several times faster.
ONNX2CPP_HOST_DEVICE ONNX2CPP_INLINE std::int64_t index_quotient(std::int64_t value, std::int64_t divisor) {
  if (divisor == 0) return 0;
#if defined(__CUDA_ARCH__)
  if (((value | divisor) >> 32) == 0)
    return static_cast<std::uint32_t>(value) / static_cast<std::uint32_t>(divisor);
#endif
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(value) / static_cast<std::uint64_t>(divisor));
}

ONNX2CPP_HOST_DEVICE ONNX2CPP_INLINE std::int64_t index_remainder(std::int64_t value, std::int64_t divisor) {
  return divisor == 0 ? 0 : value - index_quotient(value, divisor) * divisor;
}

/// An index that came from data, or 0 if it is outside [0, extent). That sets the status where `counts`
/// holds.
ONNX2CPP_HOST_DEVICE ONNX2CPP_INLINE std::int64_t checked(bool counts, std::int64_t value,
                                                          std::int64_t extent, int* status) {
  if (__builtin_expect(value >= 0 && value < extent, 1)) return value;
#if defined(__CUDA_ARCH__)
  if (counts) *static_cast<volatile int*>(status) = 1;
#else
  if (counts) __atomic_store_n(status, 1, __ATOMIC_RELAXED);
#endif
  return 0;
}

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
