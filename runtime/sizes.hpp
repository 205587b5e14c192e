#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <initializer_list>
#include <type_traits>

#include "runtime/error.hpp"
#include "runtime/scalar.hpp"

// Arithmetic on sizes, for the host: as in `scalar`, but constexpr, and an overflow fails the call.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace size {

// Below this, sums of a few sizes and offsets can't overflow.
constexpr std::int64_t limit = std::int64_t{1} << 60;

template <class T>
constexpr T bounded(T value) {
  if (value > limit || value < -limit) fail("the sizes are too large");
  return value;
}

/// A free dimension, which kernels take to be at most 2^40.
constexpr std::int64_t dimension(std::size_t given) {
  if (given > std::uint64_t{1} << 40) fail("a dimension is too large: the limit is 2^40");
  return static_cast<std::int64_t>(given);
}

struct Named {
  const char* name;
  std::int64_t value;
};

/// Fails a call that the model can't take, and says which sizes it had.
[[noreturn]] __attribute__((noinline, cold)) inline void refuse(const char* cause,
                                                                std::initializer_list<Named> sizes) {
  char message[2048];
  int length = std::snprintf(message, sizeof message, "%.1500s", cause);
  for (const Named& size : sizes) {
    if (length > 1900) break;
    length += std::snprintf(message + length, 140, "%s%.80s = %lld",
                            &size == sizes.begin() ? "; this call has " : ", ", size.name,
                            static_cast<long long>(size.value));
  }
  fail(message);
}

/// A size that is negative belongs to a path that isn't taken, or to sizes that a check refuses.
constexpr std::size_t extent(std::int64_t value) {
  return value < 0 ? 0 : static_cast<std::size_t>(bounded(value));
}

template <class T>
constexpr T add(T left, T right) {
  if (right > 0 ? left > INT64_MAX - right : left < INT64_MIN - right) fail("the sizes are too large");
  return left + right;
}

template <class T>
constexpr T mul(T left, T right) {
  if constexpr (std::is_floating_point_v<T>) {
    return __builtin_is_constant_evaluated() ? left * right : scalar::mul(left, right);
  } else {
    const double estimate = static_cast<double>(left) * static_cast<double>(right);
    if (estimate > 0x1p62 || estimate < -0x1p62) fail("the sizes are too large");
    return left * right;
  }
}

// clang-format off
template <class T> constexpr T select(bool condition, T then, T otherwise) { return condition ? then : otherwise; }
template <class T> constexpr T min(T left, T right) { return left < right || left != left ? left : right; }
template <class T> constexpr T max(T left, T right) { return left > right || left != left ? left : right; }
template <class T> constexpr T abs(T value) { return value > T{0} ? value : static_cast<T>(T{0} - value); }
template <class T> constexpr T div(T left, T right) {
  return right == 0 ? 0 : right == -1 ? mul(left, right) : left / right;
}
// clang-format on

template <class T>
constexpr T floor_div(T left, T right) {
  const T quotient = div(left, right);
  return quotient - (right != 0 && quotient * right != left && (left < 0) != (right < 0) ? 1 : 0);
}

template <class T>
constexpr T floor_mod(T left, T right) {
  return right == 0 ? 0 : left - floor_div(left, right) * right;
}

template <class To, class From>
constexpr To cast(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    constexpr std::uint64_t highest = ~std::uint64_t{0} >> (64 - 8 * sizeof(To) + std::is_signed_v<To>);
    constexpr From beyond = static_cast<From>((highest >> 1) + 1) * 2;
    if (value != value) return 0;
    if (value >= beyond) return static_cast<To>(highest);
    if (value <= (std::is_signed_v<To> ? -beyond : 0)) return static_cast<To>(~highest);
  }
  return static_cast<To>(value);
}

template <class T>
constexpr T floor(T value) {
  if (!(abs(value) < static_cast<T>(limit))) return value;
  const auto whole = static_cast<T>(static_cast<std::int64_t>(value));
  return whole > value ? whole - 1 : whole;
}

template <class T>
constexpr T ceil(T value) {
  return -floor(-value);
}

template <class T>
constexpr T round(T value) {
  const T below = floor(value);
  const bool is_odd = floor(below / 2) * 2 != below;
  return value - below > T{0.5} || (value - below == T{0.5} && is_odd) ? below + 1 : below;
}

template <std::size_t Rank>
constexpr std::size_t elements([[maybe_unused]] const std::array<std::size_t, Rank>& shape) {
  std::int64_t count = 1;
  if constexpr (Rank > 0) {
    for (const std::size_t next : shape) count = mul(count, static_cast<std::int64_t>(next));
  }
  return extent(count);
}

/// Takes `bytes` from the end of an arena, and gives their offset.
constexpr std::size_t allot(std::size_t& arena_bytes, std::int64_t bytes, std::size_t alignment) {
  const std::size_t offset = arena_bytes;
  arena_bytes =
      extent(static_cast<std::int64_t>(offset + (extent(bytes) + alignment - 1) / alignment * alignment));
  return offset;
}

}  // namespace size
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
