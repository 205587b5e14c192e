#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "runtime/scalar.hpp"

// Vectors of the target's width, through the compilers' vector extensions. Where an instruction matters it is
// written as one, which -ffast-math can't rewrite and which needs no intrinsics header.
//
// Floats hold every number of 16 bits or fewer as well as float; Ints hold truth as 0 or -1.

#if defined(__CUDACC__)
#pragma nv_diag_suppress 1675  // nvcc only passes the pragma below on to the host's compiler
#endif
#define ONNX2CPP_UNROLL_BY(times) _Pragma(ONNX2CPP_QUOTE(GCC unroll times))

#if defined(__MINGW64__) && defined(__x86_64__) && !defined(__clang__)
// On Windows GCC aligns the stack to 16 bytes alone, and yet spills wider vectors with moves that need more.
asm(".ifndef .Lonnx2cpp_unaligned\n.set .Lonnx2cpp_unaligned, 1\n"
    ".macro vmovaps all:vararg\nvmovups \\all\n.endm\n"
    ".macro vmovapd all:vararg\nvmovupd \\all\n.endm\n"
    ".macro vmovdqa all:vararg\nvmovdqu \\all\n.endm\n"
    ".macro vmovdqa32 all:vararg\nvmovdqu32 \\all\n.endm\n"
    ".macro vmovdqa64 all:vararg\nvmovdqu64 \\all\n.endm\n"
    ".endif");
#endif

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace simd {

#if defined(__AVX512F__)
constexpr int lanes = 16;
constexpr int registers = 32;
#elif defined(__AVX2__)
constexpr int lanes = 8;
constexpr int registers = 16;
#elif defined(__aarch64__)
constexpr int lanes = 4;
constexpr int registers = 32;
#else
constexpr int lanes = 4;
constexpr int registers = 16;
#endif

template <class T, int Lanes>
struct VectorOf {
  typedef T type __attribute__((vector_size(Lanes * sizeof(T))));  // NOLINT(modernize-use-using)
};
template <class T, int Lanes = lanes>
using Vector = typename VectorOf<T, Lanes>::type;
using Floats = Vector<float>;
using Ints = Vector<std::int32_t>;
using Words = Vector<std::uint32_t>;  ///< For integers that may wrap.

template <class T, class V>
ONNX2CPP_INLINE T lane_of(V vector, int lane) {
  return vector[lane];
}

/// Picks lanes of two vectors, numbered through both, for a vector of half, the same or twice the width.
template <int... Lane, class V>
ONNX2CPP_INLINE auto shuffle(V first, V second) {
#if !defined(__CUDACC__) && (defined(__clang__) || __GNUC__ >= 12)
  return __builtin_shufflevector(first, second, Lane...);
#else
  // nvcc can't pass a pack on to that builtin. The compilers find the shuffle in this form too.
  using T = std::decay_t<decltype(first[0])>;
  constexpr int width = sizeof(V) / sizeof(T);
  using Result = Vector<T, sizeof...(Lane)>;
  return Result{lane_of<T>(Lane < width ? first : second, Lane % width)...};
#endif
}

/// The lanes of both, one after the other, from `First` on.
template <int First, class V, int... Lane>
ONNX2CPP_INLINE auto run_of(V first, V second, std::integer_sequence<int, Lane...>) {
  return shuffle<(First + Lane)...>(first, second);
}
template <int Count>
using Lanes = std::make_integer_sequence<int, Count>;

#if defined(__AVX512F__)
#define ONNX2CPP_REGISTER "v"
#elif defined(__SSE2__)
#define ONNX2CPP_REGISTER "x"
#elif defined(__aarch64__)
#define ONNX2CPP_REGISTER "w"
#endif

/// A value that the compiler can't regroup with what is done to it next.
template <class V>
ONNX2CPP_INLINE V settled(V value) {
#if defined(ONNX2CPP_REGISTER)
  asm("" : "+" ONNX2CPP_REGISTER(value));
#else
  asm("" : "+m"(value));
#endif
  return value;
}

ONNX2CPP_INLINE Ints bits_of(Floats value) {
  return scalar::assumes_finite ? settled(reinterpret_cast<Ints>(value)) : reinterpret_cast<Ints>(value);
}
ONNX2CPP_INLINE Floats from_bits(Ints bits) { return reinterpret_cast<Floats>(bits); }

template <int... Lane>
ONNX2CPP_INLINE Floats splat(float value, std::integer_sequence<int, Lane...>) {
  return Floats{(static_cast<void>(Lane), value)...};
}
ONNX2CPP_INLINE Floats splat(float value) { return splat(value, Lanes<lanes>()); }
ONNX2CPP_INLINE Ints splat_truth(bool value) { return Ints{} - static_cast<std::int32_t>(value); }

ONNX2CPP_INLINE Floats select(Ints condition, Floats then, Floats otherwise) {
  if constexpr (scalar::assumes_finite) return from_bits(condition < 0 ? bits_of(then) : bits_of(otherwise));
  return condition < 0 ? then : otherwise;
}
ONNX2CPP_INLINE Floats only_where(Ints condition, Floats value) {
  return from_bits(condition & bits_of(value));
}
ONNX2CPP_INLINE Floats abs(Floats value) { return from_bits(bits_of(value) & INT32_MAX); }
ONNX2CPP_INLINE Floats with_sign_of(Floats sign, Floats magnitude) {
  return from_bits(bits_of(magnitude) | (bits_of(sign) & INT32_MIN));
}
ONNX2CPP_INLINE Ints is_nan(Floats value) { return bits_of(abs(value)) > 0x7f800000; }
ONNX2CPP_INLINE Ints may_compare(Floats left, Floats right) {
  return scalar::assumes_finite ? ~(is_nan(left) | is_nan(right)) : ~Ints{};
}
ONNX2CPP_INLINE Ints equal(Floats left, Floats right) { return (left == right) & may_compare(left, right); }
ONNX2CPP_INLINE Ints less(Floats left, Floats right) { return (left < right) & may_compare(left, right); }
ONNX2CPP_INLINE Ints less_equal(Floats left, Floats right) {
  return (left <= right) & may_compare(left, right);
}
ONNX2CPP_INLINE Ints is_nonzero(Floats value) { return bits_of(abs(value)) > 0; }
ONNX2CPP_INLINE Ints to_ints(Floats value) { return __builtin_convertvector(value, Ints); }
ONNX2CPP_INLINE Floats to_floats(Ints value) { return __builtin_convertvector(value, Floats); }
ONNX2CPP_INLINE Floats signed_to_floats(Words value) { return to_floats(reinterpret_cast<Ints>(value)); }

template <class Function, class... Operands>
ONNX2CPP_INLINE Floats each(const Function& function, Operands... operands) {
  Floats result{};
  for (int lane = 0; lane < lanes; ++lane) result[lane] = function(operands[lane]...);
  return result;
}

// ONNX2CPP_BINARY(x86, arm) sets `result` from `left` and `right`, and ONNX2CPP_UNARY from `value`.
#if defined(__AVX__)
#define ONNX2CPP_BINARY(x86, arm)        \
  asm("v" x86 " {%2, %1, %0|%0, %1, %2}" \
      : "=" ONNX2CPP_REGISTER(result)    \
      : ONNX2CPP_REGISTER(left), ONNX2CPP_REGISTER(right))
#define ONNX2CPP_UNARY(x86, arm) \
  asm("v" x86 " {%1, %0|%0, %1}" : "=" ONNX2CPP_REGISTER(result) : ONNX2CPP_REGISTER(value))
#elif defined(__SSE2__)
#define ONNX2CPP_BINARY(x86, arm) asm(x86 " {%2, %0|%0, %2}" : "=x"(result) : "0"(left), "x"(right))
#define ONNX2CPP_UNARY(x86, arm) asm(x86 " {%1, %0|%0, %1}" : "=x"(result) : "x"(value))
#elif defined(__aarch64__)
#define ONNX2CPP_BINARY(x86, arm) asm(arm " %0.4s, %1.4s, %2.4s" : "=w"(result) : "w"(left), "w"(right))
#define ONNX2CPP_UNARY(x86, arm) asm(arm " %0.4s, %1.4s" : "=w"(result) : "w"(value))
#endif

#if defined(ONNX2CPP_BINARY)
#define ONNX2CPP_INSTRUCTION(name, x86, arm, meaning)      \
  ONNX2CPP_INLINE Floats name(Floats left, Floats right) { \
    Floats result;                                         \
    ONNX2CPP_BINARY(x86, arm);                             \
    return result;                                         \
  }
#else
#define ONNX2CPP_INSTRUCTION(name, x86, arm, meaning) \
  ONNX2CPP_INLINE Floats name(Floats left, Floats right) { return each(scalar::meaning<float>, left, right); }
#endif
/// `left` isn't NaN. A NaN in `right` is kept.
ONNX2CPP_INSTRUCTION(at_least, "maxps", "fmax", max)
ONNX2CPP_INSTRUCTION(at_most, "minps", "fmin", min)
ONNX2CPP_INSTRUCTION(div, "divps", "fdiv", div)
#undef ONNX2CPP_INSTRUCTION

ONNX2CPP_INLINE Floats max(Floats left, Floats right) {
  return from_bits(bits_of(at_least(left, right)) | is_nan(left));
}
ONNX2CPP_INLINE Floats min(Floats left, Floats right) {
  return from_bits(bits_of(at_most(left, right)) | is_nan(left));
}
ONNX2CPP_INLINE Floats clamp(Floats value, float low, float high) {
  return at_most(splat(high), at_least(splat(low), value));
}

// The same for one float, down to the sign of a zero.
#if defined(__aarch64__)
ONNX2CPP_INLINE float at_least(float left, float right) { return at_least(splat(left), splat(right))[0]; }
ONNX2CPP_INLINE float at_most(float left, float right) { return at_most(splat(left), splat(right))[0]; }
#else
ONNX2CPP_INLINE float at_least(float left, float right) { return scalar::less(right, left) ? left : right; }
ONNX2CPP_INLINE float at_most(float left, float right) { return scalar::less(left, right) ? left : right; }
#endif
ONNX2CPP_INLINE float max(float left, float right) {
  return scalar::is_nan(left) ? left : at_least(left, right);
}
ONNX2CPP_INLINE float min(float left, float right) {
  return scalar::is_nan(left) ? left : at_most(left, right);
}

/// As scalar::mul.
ONNX2CPP_INLINE Floats mul(Floats left, Floats right) { return settled(left * right); }

/// sum + left * right, in one instruction where the target has it. For sums that are computed once.
ONNX2CPP_INLINE Floats multiply_add(Floats left, Floats right, Floats sum) {
#if defined(__FMA__) || defined(__AVX512F__)
  asm("vfmadd231ps {%2, %1, %0|%0, %1, %2}"
      : "+" ONNX2CPP_REGISTER(sum)
      : ONNX2CPP_REGISTER(left), ONNX2CPP_REGISTER(right));
  return sum;
#else
  return sum + left * right;
#endif
}

/// As scalar::fma.
ONNX2CPP_INLINE Floats fma(Floats left, Floats right, Floats sum) {
#if defined(__FMA__) || defined(__AVX512F__)
  return multiply_add(left, right, sum);
#elif defined(__aarch64__)
  asm("fmla %0.4s, %1.4s, %2.4s" : "+w"(sum) : "w"(left), "w"(right));
  return sum;
#else
  return sum + mul(left, right);
#endif
}

ONNX2CPP_INLINE Floats sqrt(Floats value) {
#if defined(ONNX2CPP_UNARY)
  Floats result;
  ONNX2CPP_UNARY("sqrtps", "fsqrt");
  return result;
#else
  return each(scalar::sqrt<float>, value);
#endif
}

/// To the nearest integer, and a tie to the even one.
ONNX2CPP_INLINE Floats round(Floats value) {
  Floats result;
#if defined(__AVX512F__)
  asm("vrndscaleps {$8, %1, %0|%0, %1, 8}" : "=v"(result) : "v"(value));
#elif defined(__AVX__)
  asm("vroundps {$8, %1, %0|%0, %1, 8}" : "=x"(result) : "x"(value));
#elif defined(__SSE2__)
  ONNX2CPP_UNARY("cvtps2dq", "");
  result = select(bits_of(abs(value)) < 0x4b000000, with_sign_of(value, to_floats(bits_of(result))), value);
#elif defined(__aarch64__)
  ONNX2CPP_UNARY("", "frintn");
#else
  result = each(scalar::round<float>, value);
#endif
  return result;
}

ONNX2CPP_INLINE Floats floor(Floats value) {
  const Floats nearest = round(value);
  return nearest - only_where(nearest > value, splat(1));
}
ONNX2CPP_INLINE Floats ceil(Floats value) { return -floor(-value); }

using Halves = Vector<std::uint16_t>;

#if defined(__AVX512F__) || (defined(__AVX2__) && defined(__F16C__))
ONNX2CPP_INLINE Floats from_halves(Halves value) {
  Floats result;
  ONNX2CPP_UNARY("cvtph2ps", "");
  return result;
}
ONNX2CPP_INLINE Halves to_halves(Floats value) {
  Halves result;
  asm("vcvtps2ph {$0, %1, %0|%0, %1, 0}" : "=" ONNX2CPP_REGISTER(result) : ONNX2CPP_REGISTER(value));
  return result;
}
#elif defined(__aarch64__)
ONNX2CPP_INLINE Floats from_halves(Halves value) {
  Floats result;
  asm("fcvtl %0.4s, %1.4h" : "=w"(result) : "w"(value));
  return result;
}
ONNX2CPP_INLINE Halves to_halves(Floats value) {
  Halves result;
  asm("fcvtn %0.4h, %1.4s" : "=w"(result) : "w"(value));
  return result;
}
#else
inline Floats from_halves(Halves value) {
  return each([](std::uint16_t bits) { return static_cast<float>(copy_bits<float16>(bits)); }, value);
}
inline Halves to_halves(Floats value) {
  Halves result{};
  for (int lane = 0; lane < lanes; ++lane) result[lane] = float16(value[lane]).bits;
  return result;
}
#endif

#undef ONNX2CPP_UNARY
#undef ONNX2CPP_BINARY
#undef ONNX2CPP_REGISTER

/// What scalar::cast to T gives, held as a float.
template <class T>
ONNX2CPP_INLINE Floats narrow(Floats value) {
  if constexpr (std::is_same_v<T, float16>) {
    return from_halves(to_halves(value));
  } else {
    constexpr float count = 1 << 8 * sizeof(T);
    constexpr float low = std::is_signed_v<T> ? -count / 2 : 0;
    return to_floats(to_ints(only_where(~is_nan(value), clamp(value, low, low + count - 1))));
  }
}

/// The same for whole numbers, infinities and NaN.
template <class T>
ONNX2CPP_INLINE Floats saturate(Floats value) {
  [[maybe_unused]] constexpr float count = 1 << 8 * sizeof(T);
#if defined(__SSE2__)
  // x86 gives the second operand for a NaN and for zeros of either sign.
  if constexpr (std::is_unsigned_v<T>) return at_most(splat(count - 1), at_least(value, Floats{}));
#endif
#if defined(__AVX2__) && !defined(__AVX512F__)
  Ints is_number;
  asm("vcmpneq_oqps {%2, %1, %0|%0, %1, %2}" : "=x"(is_number) : "x"(value), "x"(Floats{}));
  return only_where(is_number, clamp(value, -count / 2, count / 2 - 1));
#else
  return narrow<T>(value);
#endif
}

}  // namespace simd
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
