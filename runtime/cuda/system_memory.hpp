#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/config.hpp"

// Atomic access to memory that the host and the GPU share. Only aligned loads and stores cross a bus whole,
// so nothing here reads, modifies and writes.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

using Byte = unsigned char;
using Word = std::uint64_t;

// Before compute capability 7.0 there are no scoped atomics, and volatile accesses with fences stand in.

ONNX2CPP_HOST_DEVICE inline Word load_relaxed(const Word* word) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 700
  Word value;
  asm volatile("ld.relaxed.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
  return value;
#elif defined(__CUDA_ARCH__)
  return *static_cast<const volatile Word*>(word);
#else
  return __atomic_load_n(word, __ATOMIC_RELAXED);
#endif
}

ONNX2CPP_HOST_DEVICE inline Word load_acquire(const Word* word) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 700
  Word value;
  asm volatile("ld.acquire.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
  return value;
#elif defined(__CUDA_ARCH__)
  const Word value = load_relaxed(word);
  __threadfence_system();
  return value;
#else
  return __atomic_load_n(word, __ATOMIC_ACQUIRE);
#endif
}

// NOLINTNEXTLINE(readability-non-const-parameter): the builtin writes through it
ONNX2CPP_HOST_DEVICE inline void store_relaxed(Word* word, Word value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 700
  asm volatile("st.relaxed.sys.global.u64 [%0], %1;" ::"l"(word), "l"(value) : "memory");
#elif defined(__CUDA_ARCH__)
  *static_cast<volatile Word*>(word) = value;
#else
  __atomic_store_n(word, value, __ATOMIC_RELAXED);
#endif
}

// NOLINTNEXTLINE(readability-non-const-parameter): the builtin writes through it
ONNX2CPP_HOST_DEVICE inline void store_release(Word* word, Word value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 700
  asm volatile("st.release.sys.global.u64 [%0], %1;" ::"l"(word), "l"(value) : "memory");
#elif defined(__CUDA_ARCH__)
  __threadfence_system();
  store_relaxed(word, value);
#else
  __atomic_store_n(word, value, __ATOMIC_RELEASE);
#endif
}

/// A word with a cache line to itself, so that polling it disturbs no other.
struct alignas(64) Flag {
  Word word;
};

inline void prefetch(const void* data, std::int64_t bytes) {
  for (std::int64_t offset = 0; offset < bytes; offset += sizeof(Flag))
    __builtin_prefetch(static_cast<const Byte*>(data) + offset);
}

/// Gets this core the right to write those lines, and leaves their contents.
inline void prefetch_to_write(const void* data, std::int64_t bytes) {
  for (std::int64_t offset = 0; offset < bytes; offset += sizeof(Flag)) {
    const Byte* const line = static_cast<const Byte*>(data) + offset;
#if defined(__x86_64__)
    asm volatile("prefetchw %0"
                 :
                 : "m"(*line));  // The builtin only reads, unless a flag names the extension.
#else
    __builtin_prefetch(line, 1);
#endif
  }
}

template <class T>
ONNX2CPP_HOST_DEVICE constexpr T lesser(T left, T right) {
  return left < right ? left : right;
}

template <class T>
ONNX2CPP_HOST_DEVICE constexpr T greater(T left, T right) {
  return left < right ? right : left;
}

/// How many pieces of a size cover a total.
template <class T, class Size>
ONNX2CPP_HOST_DEVICE constexpr T pieces(T total, Size size) {
  return (total + static_cast<T>(size) - 1) / static_cast<T>(size);
}

template <class T, class Size>
ONNX2CPP_HOST_DEVICE constexpr T padded(T total, Size size) {
  return pieces(total, size) * static_cast<T>(size);
}

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
