#pragma once

#include "runtime/cpu/simd.hpp"

// Elementary functions of vectors, each within a few units in the last place. NaN goes through all of them.
// The polynomials are minimax fits of the result's relative error.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace simd {

// ln 2 in two parts. The first has few enough bits that its product with an exponent is exact.
constexpr float ln2_high = 0x1.62e4p-1F;
constexpr float ln2_low = 0x1.7f7d1cp-20F;

/// exp(x) = 2^n * (1 + excess)
struct Exponential {
  Floats excess;
  Words shifted;  ///< Its lowest bits are n + 127, as a float's exponent is stored.

  /// 2^(n + more), from -126 to 127; 128 gives infinity.
  ONNX2CPP_INLINE Floats scale(int more = 0) const {
    return reinterpret_cast<Floats>((shifted + static_cast<std::uint32_t>(more)) << 23);
  }
};

/// For |x| below 2^21. Without `IsExact` the relative error grows with x.
template <bool IsExact = true>
ONNX2CPP_INLINE Exponential split_exponential(Floats x) {
  // Adding 1.5 * 2^23 rounds to an integer, which then stands in the lowest bits.
  constexpr float rounder = 0x1.8p23F + 127;
  const Floats shifted = settled(x * 1.44269504F + rounder);
  const Floats n = settled(shifted - rounder);
  const Floats r =
      IsExact ? settled(settled(x - n * ln2_high) - n * ln2_low) : settled(x - n * (ln2_high + ln2_low));
  const Floats square = r * r;
  const Floats tail = (0.499999981F + r * 0.166665433F) +
                      square * ((0.041667201F + r * 0.00836655976F) + square * 0.00138825206F);
  return {settled(r + square * tail), reinterpret_cast<Words>(shifted)};
}

ONNX2CPP_INLINE Floats exp(Floats x) {
  const Exponential parts = split_exponential(clamp(x, -104, 89));
  // Two factors reach both infinity and the subnormals. Below those, 0 spares the processor a slow underflow.
  const Words twice_biased = parts.shifted + 127;
  const Words half = twice_biased >> 1;
  const Floats first = reinterpret_cast<Floats>(half << 23);
  return mul(settled(first + first * parts.excess),
             only_where(~(x < -104), reinterpret_cast<Floats>((twice_biased - half) << 23)));
}

ONNX2CPP_INLINE Floats expm1(Floats x) {
  const Exponential parts = split_exponential(clamp(x, -20, 89));
  const Floats half_scale = parts.scale(-1);
  return mul(settled(parts.excess * half_scale + settled(half_scale - 0.5F)), splat(2));
}

ONNX2CPP_INLINE Floats sigmoid(Floats x) {
  const Exponential parts = split_exponential(clamp(-x, -20, 89));
  return div(splat(1), settled(parts.excess + 1) * parts.scale() + 1);
}

/// Where the exponential is large, its error hardly counts.
ONNX2CPP_INLINE Floats tanh(Floats x) {
  const Exponential parts = split_exponential<false>(at_most(splat(20), abs(x + x)));
  const Floats growth = settled(parts.excess * parts.scale() + settled(parts.scale() - 1));
  return with_sign_of(x, div(growth, growth + 2));
}

/// atanh(erf(x)) is close to a polynomial.
ONNX2CPP_INLINE Floats erf(Floats x) {
  x = clamp(x, -4, 4);
  const Floats s = x * x;
  const Floats high = 8.76373514e-05F + s * (-5.66847896e-06F + s * 1.41852387e-07F);
  return tanh(
      x * (1.12837927F + s * (0.102769056F + s * (-0.000191830703F + s * (-0.000619784733F + s * high)))));
}

ONNX2CPP_INLINE Floats log(Floats x) {
  const Ints given = bits_of(x);
  const Ints is_subnormal = given < 0x800000;
  // x = 2^exponent * m, with m in [sqrt(1/2), sqrt(2)). Then ln m = 2 atanh(s), where s = (m - 1) / (m + 1).
  const Ints bits = bits_of(abs(select(is_subnormal, x * 0x1p24F, x))) - 0x3f3504f3;
  const Floats exponent = to_floats((bits >> 23) - (is_subnormal & 24));
  const Floats m = from_bits((bits & 0x7fffff) + 0x3f3504f3);
  const Floats s = div(m - 1, m + 1);
  const Floats t = s * s;
  const Floats series = s * (2 + t * (2.0F / 3 + t * (2.0F / 5 + t * (2.0F / 7 + t * (2.0F / 9)))));
  const Floats result =
      select(given >= 0x7f800000, x, exponent * ln2_high + settled(series + exponent * ln2_low));
  return select(is_nonzero(x), from_bits(bits_of(result) | (given < 0)), -from_bits(Ints{} + 0x7f800000));
}

/// The correction restores what rounding 1 + x has lost.
ONNX2CPP_INLINE Floats log1p(Floats x) {
  const Floats sum = settled(x + 1);
  const Ints is_ordinary = (bits_of(sum) > 0) & (bits_of(sum) < 0x7f800000);
  return log(sum) - only_where(is_ordinary, div(settled(sum - 1) - x, sum));
}

/// One float through the same code, since the C library's last bits differ.
template <Floats (&function)(Floats)>
inline float of_one(float x) {
  return function(splat(x))[0];
}

}  // namespace simd
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
