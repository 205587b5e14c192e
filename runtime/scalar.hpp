#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "runtime/config.hpp"
#include "runtime/half.hpp"

// The meaning of every scalar operation, for the interpreter and both back ends. Each is defined for all
// operands: integers wrap, and dividing an integer by zero gives zero.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace scalar {

#define ONNX2CPP_SCALAR ONNX2CPP_HOST_DEVICE inline

template <class T>
constexpr bool is_real = std::is_floating_point_v<T>;
template <class T>
constexpr bool is_half = std::is_same_v<T, float16> || std::is_same_v<T, bfloat16>;

/// A type in which arithmetic on T neither overflows nor is promoted to int.
template <class T>
using Wrapping =
    std::conditional_t<is_real<T>, T, std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>>;

// A header turns -ffast-math off for its own code, but compilers still assume in places that floats are
// finite.
#if defined(ONNX2CPP_FAST_MATH) && !defined(__CUDA_ARCH__)
constexpr bool assumes_finite = true;
#else
constexpr bool assumes_finite = false;
#endif

/// Bits of which a compiler that assumes finite floats can conclude nothing.
template <class Bits>
ONNX2CPP_SCALAR Bits hidden(Bits bits) {
#if !defined(__CUDA_ARCH__)
  if constexpr (assumes_finite) asm("" : "+r"(bits));
#endif
  return bits;
}

template <class To, class From>
ONNX2CPP_SCALAR To bitcast(From value) {
  if constexpr (std::is_same_v<To, bool>)
    return copy_bits<std::uint8_t>(value) != 0;
  else if constexpr (is_real<From> && std::is_integral_v<To>)
    return hidden(copy_bits<To>(value));
  else if constexpr (std::is_integral_v<From> && is_real<To>)
    return copy_bits<To>(hidden(value));
  else
    return copy_bits<To>(value);
}

/// A float of which the compiler knows nothing, so it can't fuse or regroup what made it with what uses it.
template <class T>
ONNX2CPP_HOST_DEVICE ONNX2CPP_INLINE T settled(T value) {
#if defined(__CUDA_ARCH__)
  // An operation with an explicit rounding is never fused.
  if constexpr (sizeof(T) == 4) return __fmul_rn(value, 1.0F);
  return static_cast<T>(__dmul_rn(value, 1.0));
#else
#if defined(__AVX512F__)
  asm("" : "+v"(value));
#elif defined(__SSE2__)
  asm("" : "+x"(value));
#elif defined(__aarch64__)
  asm("" : "+w"(value));
#else
  asm("" : "+m"(value));
#endif
  return value;
#endif
}

/// Tests bits, since -ffast-math removes `value != value`.
template <class T>
ONNX2CPP_SCALAR bool is_nan([[maybe_unused]] T value) {
  if constexpr (std::is_integral_v<T>)
    return false;
  else if constexpr (sizeof(T) == 8)
    return bitcast<std::uint64_t>(value) << 1 > 0xffe0000000000000U;
  else
    return (bitcast<std::uint32_t>(static_cast<float>(value)) & 0x7fffffffU) > 0x7f800000U;
}

/// Truncates and saturates. NaN gives 0.
template <class To, class From>
ONNX2CPP_SCALAR To real_to_integer(From value) {
#if defined(__CUDA_ARCH__)
  // With a 64-bit source or result the instruction doesn't turn NaN into 0.
  if constexpr (sizeof(From) == 4 && sizeof(To) <= 4) {
    constexpr int kind = std::is_signed_v<To> ? -int{sizeof(To)} : int{sizeof(To)};
    int result;
    if constexpr (kind == -1) asm("cvt.rzi.s8.f32 %0, %1;" : "=r"(result) : "f"(value));
    if constexpr (kind == 1) asm("cvt.rzi.u8.f32 %0, %1;" : "=r"(result) : "f"(value));
    if constexpr (kind == -2) asm("cvt.rzi.s16.f32 %0, %1;" : "=r"(result) : "f"(value));
    if constexpr (kind == 2) asm("cvt.rzi.u16.f32 %0, %1;" : "=r"(result) : "f"(value));
    if constexpr (kind == -4) asm("cvt.rzi.s32.f32 %0, %1;" : "=r"(result) : "f"(value));
    if constexpr (kind == 4) asm("cvt.rzi.u32.f32 %0, %1;" : "=r"(result) : "f"(value));
    return static_cast<To>(result);
  } else
#endif
  {
    constexpr std::uint64_t highest = ~std::uint64_t{0} >> (64 - 8 * sizeof(To) + std::is_signed_v<To>);
    constexpr From beyond = static_cast<From>((highest >> 1) + 1) * 2;
    if (is_nan(value)) return 0;
    if (value >= beyond) return static_cast<To>(highest);
    if (value <= (std::is_signed_v<To> ? -beyond : 0)) return static_cast<To>(~highest);
    return static_cast<To>(value);
  }
}

/// Keeps 13 bits of the fraction, the last of them set if anything was dropped. That is exact in a float,
/// and rounds to a half as the double itself would.
ONNX2CPP_SCALAR float round_to_odd(double value) {
  constexpr std::uint64_t dropped = (std::uint64_t{1} << 39) - 1;
  const auto bits = bitcast<std::uint64_t>(value);
  return static_cast<float>(bitcast<double>((bits | ((bits & dropped) + dropped)) & ~dropped));
}

template <class To, class From>
ONNX2CPP_SCALAR To cast(From value) {
  if constexpr (std::is_same_v<To, From>)
    return value;
  else if constexpr (is_half<From>)
    return cast<To>(static_cast<float>(value));
  else if constexpr (std::is_same_v<To, bool>)
    return is_nan(value) || value != From{0};
  else if constexpr (is_half<To> && (std::is_same_v<From, float> || sizeof(From) <= 2))
    return To(static_cast<float>(value));
  else if constexpr (is_half<To>)
    return To(round_to_odd(static_cast<double>(value)));
  else if constexpr (is_real<From> && !is_real<To>)
    return real_to_integer<To>(value);
  else
    return static_cast<To>(value);
}

// clang-format off
template <class T> ONNX2CPP_SCALAR T select(bool condition, T then, T otherwise) {
  return condition ? then : otherwise;
}
template <class T> ONNX2CPP_SCALAR bool may_compare(T left, T right) {
  return !assumes_finite || !(is_nan(left) || is_nan(right));
}
template <class T> ONNX2CPP_SCALAR bool equal(T left, T right) { return may_compare(left, right) && left == right; }
template <class T> ONNX2CPP_SCALAR bool less(T left, T right) { return may_compare(left, right) && left < right; }
template <class T> ONNX2CPP_SCALAR bool less_equal(T left, T right) {
  return may_compare(left, right) && left <= right;
}
ONNX2CPP_SCALAR bool logical_and(bool left, bool right) { return left && right; }
ONNX2CPP_SCALAR bool logical_or(bool left, bool right) { return left || right; }
ONNX2CPP_SCALAR bool logical_not(bool value) { return !value; }
// clang-format on

#define ONNX2CPP_WRAPPING(name, symbol)                                                        \
  template <class T>                                                                           \
  ONNX2CPP_SCALAR T name(T left, T right) {                                                    \
    const auto result = static_cast<Wrapping<T>>(left) symbol static_cast<Wrapping<T>>(right); \
    return static_cast<T>(result);                                                             \
  }
ONNX2CPP_WRAPPING(add, +)
ONNX2CPP_WRAPPING(sub, -)
ONNX2CPP_WRAPPING(bit_and, &)
ONNX2CPP_WRAPPING(bit_or, |)
ONNX2CPP_WRAPPING(bit_xor, ^)
#undef ONNX2CPP_WRAPPING

/// A float is rounded before anything is added to it. Compilers would fuse the two in some places and not in
/// others, and a tensor that is computed twice would then differ from itself.
template <class T>
ONNX2CPP_HOST_DEVICE ONNX2CPP_INLINE T mul(T left, T right) {
  if constexpr (!is_real<T>) {
    const auto result = static_cast<Wrapping<T>>(left) * static_cast<Wrapping<T>>(right);
    return static_cast<T>(result);
#if defined(__CUDA_ARCH__)
  } else if constexpr (sizeof(T) == 4) {
    return __fmul_rn(left, right);
#endif
  } else {
    return settled(left * right);
  }
}

/// sum + left * right, rounded once wherever the target can.
template <class T>
ONNX2CPP_HOST_DEVICE ONNX2CPP_INLINE T fma(T left, T right, T sum) {
#if defined(__CUDA_ARCH__) || defined(__FMA__) || defined(__AVX512F__) || defined(__aarch64__)
  if constexpr (sizeof(T) == 4)
    return ::fmaf(left, right, sum);
  else
    return ::fma(left, right, sum);
#else
  return sum + mul(left, right);
#endif
}

// The C functions are called by name: the overloads in std are inline, and so shared between targets.
#define ONNX2CPP_CALL(name, function, finish) \
  template <class T>                          \
  ONNX2CPP_SCALAR T name(T value) {           \
    if constexpr (sizeof(T) == 4)             \
      return finish(::function##f(value));    \
    else                                      \
      return finish(::function(value));       \
  }
ONNX2CPP_CALL(floor, floor, )
ONNX2CPP_CALL(ceil, ceil, )
ONNX2CPP_CALL(round, rint, )
ONNX2CPP_CALL(sqrt, sqrt, )
ONNX2CPP_CALL(real_abs, fabs, )
// On a GPU these are inlined, and may end in a product.
#define ONNX2CPP_MATH(name) ONNX2CPP_CALL(name, name, settled)
ONNX2CPP_MATH(exp)
ONNX2CPP_MATH(expm1)
ONNX2CPP_MATH(log)
ONNX2CPP_MATH(log1p)
ONNX2CPP_MATH(tanh)
ONNX2CPP_MATH(erf)
ONNX2CPP_MATH(sin)
ONNX2CPP_MATH(cos)
ONNX2CPP_MATH(tan)
ONNX2CPP_MATH(asin)
ONNX2CPP_MATH(acos)
ONNX2CPP_MATH(atan)
ONNX2CPP_MATH(sinh)
ONNX2CPP_MATH(cosh)
ONNX2CPP_MATH(asinh)
ONNX2CPP_MATH(acosh)
ONNX2CPP_MATH(atanh)
#undef ONNX2CPP_MATH
#undef ONNX2CPP_CALL

template <class T>
ONNX2CPP_SCALAR bool is_negative([[maybe_unused]] T value) {
  if constexpr (std::is_signed_v<T>)
    return value < 0;
  else
    return false;
}

template <class T>
ONNX2CPP_SCALAR T neg(T value) {
  if constexpr (is_real<T>)
    return -value;
  else
    return sub(T{0}, value);
}

template <class T>
ONNX2CPP_SCALAR T abs(T value) {
  if constexpr (is_real<T>)
    return real_abs(value);
  else
    return is_negative(value) ? neg(value) : value;
}

/// The exponential never overflows, so small results keep their precision.
template <class T>
ONNX2CPP_SCALAR T sigmoid(T value) {
  const T decay = exp(-abs(value));
#if defined(__CUDA_ARCH__)
  // Within 2 ulp for such a divisor, and it has no branch.
  if constexpr (sizeof(T) == 4)
    return settled(__fdividef(value < 0 ? decay : 1, 1 + decay));
  else
#endif
    return (value < 0 ? decay : 1) / (1 + decay);
}

template <class T>
ONNX2CPP_SCALAR T div(T left, T right) {
  if constexpr (!is_real<T>) {
    if (right == T{0}) return T{0};
    if (is_negative(right) && right == static_cast<T>(-1)) return neg(left);
  }
  return static_cast<T>(left / right);
}

/// Has the sign of `left`.
template <class T>
ONNX2CPP_SCALAR T rem(T left, T right) {
  if constexpr (std::is_same_v<T, float>)
    return ::fmodf(left, right);
  else if constexpr (is_real<T>)
    return ::fmod(left, right);
  else if (right == T{0} || (is_negative(right) && right == static_cast<T>(-1)))
    return T{0};
  else
    return static_cast<T>(left % right);
}

/// Has the sign of `right`.
template <class T>
ONNX2CPP_SCALAR T floor_mod(T left, T right) {
  const T rest = rem(left, right);
  return rest != T{0} && is_negative(rest) != is_negative(right) ? add(rest, right) : rest;
}

template <class T>
ONNX2CPP_SCALAR T floor_div(T left, T right) {
  if constexpr (is_real<T>)
    return floor(left / right);
  else
    return sub(div(left, right), static_cast<T>(floor_mod(left, right) != rem(left, right)));
}

/// Keeps NaN. Of two zeros it may give either; so may `max`.
template <class T>
ONNX2CPP_SCALAR T min(T left, T right) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  if constexpr (std::is_same_v<T, float>) {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(left) : "f"(right));
    return left;
  } else
#endif
    return is_nan(left) ? left : is_nan(right) ? right : left < right ? left : right;
}

template <class T>
ONNX2CPP_SCALAR T max(T left, T right) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  if constexpr (std::is_same_v<T, float>) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(left) : "f"(right));
    return left;
  } else
#endif
    return is_nan(left) ? left : is_nan(right) ? right : left > right ? left : right;
}

/// A negative exponent truncates, as a division does.
template <class T>
ONNX2CPP_SCALAR T integer_pow(T base, T exponent) {
  if (is_negative(exponent) && abs(base) != T{1}) return T{0};
  T result{1};
  for (auto rest = static_cast<Wrapping<T>>(exponent); rest != 0; rest >>= 1) {
    if ((rest & 1U) != 0) result = mul(result, base);
    base = mul(base, base);
  }
  return result;
}

template <class T>
ONNX2CPP_SCALAR T pow(T base, T exponent) {
  if constexpr (std::is_same_v<T, float>)
    return settled(::powf(base, exponent));
  else if constexpr (is_real<T>)
    return settled(::pow(base, exponent));
  else
    return integer_pow(base, exponent);
}

/// A negative amount counts as too large.
template <class T>
ONNX2CPP_SCALAR T shift_left(T value, T amount) {
  if (static_cast<Wrapping<T>>(amount) >= 8 * sizeof(T)) return T{0};
  const auto result = static_cast<Wrapping<T>>(value) << amount;
  return static_cast<T>(result);
}

/// Copies the sign bit of a signed type.
template <class T>
ONNX2CPP_SCALAR T shift_right(T value, T amount) {
  if (static_cast<Wrapping<T>>(amount) >= 8 * sizeof(T)) return neg(static_cast<T>(is_negative(value)));
  return static_cast<T>(value >> amount);
}

#undef ONNX2CPP_SCALAR

}  // namespace scalar
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
