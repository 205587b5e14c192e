#pragma once

#include <cstdint>
#include <type_traits>

#include "runtime/cpu/simd.hpp"

// Integers of 8 or 16 bits, to and from 32-bit lanes. GCC takes up to eight instructions where x86 needs one.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace simd {

// Compilers convert well only between neighbouring widths.
template <class T>
using Midway = Vector<std::conditional_t<sizeof(T) == 1, std::int16_t, T>>;

template <class T>
ONNX2CPP_INLINE Ints widened(Vector<T> value) {
#if defined(__AVX2__)
  constexpr int bytes = sizeof value < 16 ? 16 : sizeof value;
  Vector<std::int64_t, bytes / 8> source{};
  if constexpr (sizeof value == 8) {
    source[0] = reinterpret_cast<std::int64_t>(value);
  } else {
    source = reinterpret_cast<decltype(source)>(value);
  }
  Ints result;
  if constexpr (std::is_same_v<T, std::int8_t>) {
    asm("vpmovsxbd {%1, %0|%0, %1}" : "=x"(result) : "x"(source));
  } else if constexpr (std::is_same_v<T, std::uint8_t>) {
    asm("vpmovzxbd {%1, %0|%0, %1}" : "=x"(result) : "x"(source));
  } else if constexpr (std::is_same_v<T, std::int16_t>) {
    asm("vpmovsxwd {%1, %0|%0, %1}" : "=x"(result) : "x"(source));
  } else {
    asm("vpmovzxwd {%1, %0|%0, %1}" : "=x"(result) : "x"(source));
  }
  return result;
#else
  return __builtin_convertvector(__builtin_convertvector(value, Midway<T>), Ints);
#endif
}

/// The values are ones that T can hold.
template <class T>
ONNX2CPP_INLINE Vector<T> narrowed(Ints value) {
#if defined(__AVX512F__)
  Vector<T> result;
  if constexpr (sizeof(T) == 1) {
    asm("vpmovdb {%1, %0|%0, %1}" : "=x"(result) : "v"(value));
  } else {
    asm("vpmovdw {%1, %0|%0, %1}" : "=x"(result) : "v"(value));
  }
  return result;
#elif defined(__AVX2__)
  const auto low = run_of<0>(value, value, Lanes<4>());
  const auto high = run_of<4>(value, value, Lanes<4>());
  Vector<std::int64_t, 2> packed;
  if constexpr (std::is_same_v<T, std::uint16_t>) {
    asm("vpackusdw {%2, %1, %0|%0, %1, %2}" : "=x"(packed) : "x"(low), "x"(high));
  } else {
    asm("vpackssdw {%2, %1, %0|%0, %1, %2}" : "=x"(packed) : "x"(low), "x"(high));
  }
  if constexpr (sizeof(T) == 2) {
    // nvcc refuses a cast from this vector to one whose type depends on T.
    Vector<T> result;
    __builtin_memcpy(&result, &packed, sizeof result);
    return result;
  } else {
    if constexpr (std::is_signed_v<T>) {
      asm("vpacksswb %0, %0, %0" : "+x"(packed));
    } else {
      asm("vpackuswb %0, %0, %0" : "+x"(packed));
    }
    return reinterpret_cast<Vector<T>>(std::int64_t{packed[0]});
  }
#else
  return __builtin_convertvector(__builtin_convertvector(value, Midway<T>), Vector<T>);
#endif
}

}  // namespace simd
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
