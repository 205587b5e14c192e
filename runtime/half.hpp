#pragma once

#include <cstdint>
#include <cstring>

#include "runtime/config.hpp"

// These types cross files that were built with different flags, so they stay out of the target's namespace
// and all their code is inlined. On the host they round in integers, which no floating-point flag affects.
namespace onnx2cpp_runtime {

/// The same bytes as another type.
template <class To, class From>
ONNX2CPP_HOST_DEVICE ONNX2CPP_INLINE To copy_bits(From value) {
  static_assert(sizeof(To) == sizeof(From));
  To result;
  memcpy(static_cast<void*>(&result), &value, sizeof(To));
  return result;
}

/// IEEE 754 binary16. A float rounds to the nearest, and a tie to the even one.
struct float16 {
  std::uint16_t bits;

  float16() = default;

  // NOLINTNEXTLINE(google-explicit-constructor): it stands in for a float
  ONNX2CPP_HOST_DEVICE ONNX2CPP_INLINE float16(float value) {
#if defined(__CUDA_ARCH__)
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
    const auto wide = copy_bits<std::uint32_t>(value);
    bits = static_cast<std::uint16_t>((wide >> 16 & 0x8000U) | narrow_magnitude(wide & 0x7fffffffU));
#endif
  }

  // NOLINTNEXTLINE(google-explicit-constructor)
  ONNX2CPP_HOST_DEVICE ONNX2CPP_INLINE operator float() const {
#if defined(__CUDA_ARCH__)
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
#else
    const std::uint32_t magnitude = bits & 0x7fffU;
    const auto subnormal = copy_bits<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    const std::uint32_t normal = (magnitude << 13) + (magnitude >= 0x7c00U ? 2 : 1) * exponent_gap;
    return copy_bits<float>((bits & 0x8000U) << 16 | (magnitude < 0x400U ? subnormal : normal));
#endif
  }

 private:
  static constexpr std::uint32_t exponent_gap = (127U - 15U) << 23;

  static ONNX2CPP_INLINE std::uint32_t narrow_magnitude(std::uint32_t wide) {
    if (wide > 0x7f800000U) return 0x7e00U | (wide >> 13 & 0x3ffU);
    if (wide >= 0x47800000U) return 0x7c00U;  // 2^16 and above
    if (wide >= 0x38800000U) return shift_to_even(wide - exponent_gap, 13);
    if (wide < 0x33000000U) return 0;  // below 2^-25
    return shift_to_even((wide & 0x7fffffU) | 0x800000U, 126 - (wide >> 23));
  }

  static ONNX2CPP_INLINE std::uint32_t shift_to_even(std::uint32_t value, std::uint32_t shift) {
    return (value + (1U << (shift - 1)) - 1 + (value >> shift & 1U)) >> shift;
  }
};

/// The upper half of a float. A float rounds to the nearest, and a tie to the even one.
struct bfloat16 {
  std::uint16_t bits;

  bfloat16() = default;

  // NOLINTNEXTLINE(google-explicit-constructor): it stands in for a float
  ONNX2CPP_HOST_DEVICE ONNX2CPP_INLINE bfloat16(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
    const auto wide = copy_bits<std::uint32_t>(value);
    const bool is_nan = (wide & 0x7fffffffU) > 0x7f800000U;
    bits = static_cast<std::uint16_t>((is_nan ? wide | 0x400000U : wide + 0x7fffU + (wide >> 16 & 1U)) >> 16);
#endif
  }

  // NOLINTNEXTLINE(google-explicit-constructor)
  ONNX2CPP_HOST_DEVICE ONNX2CPP_INLINE operator float() const {
    return copy_bits<float>(static_cast<std::uint32_t>(bits) << 16);
  }
};

}  // namespace onnx2cpp_runtime
