#pragma once

#include <cstdint>

#include "runtime/cpu/simd_memory.hpp"

// Lanes of int32, which floats can't hold. Each function is that of runtime/scalar.hpp.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace simd::ints {

ONNX2CPP_INLINE Words wrapping(Ints value) { return reinterpret_cast<Words>(value); }

ONNX2CPP_INLINE Ints splat(std::int32_t value) { return Ints{} + value; }
ONNX2CPP_INLINE Ints add(Ints left, Ints right) {
  return reinterpret_cast<Ints>(wrapping(left) + wrapping(right));
}
ONNX2CPP_INLINE Ints sub(Ints left, Ints right) {
  return reinterpret_cast<Ints>(wrapping(left) - wrapping(right));
}
ONNX2CPP_INLINE Ints mul(Ints left, Ints right) {
  return reinterpret_cast<Ints>(wrapping(left) * wrapping(right));
}
ONNX2CPP_INLINE Ints neg(Ints value) { return sub(Ints{}, value); }
ONNX2CPP_INLINE Ints bit_and(Ints left, Ints right) { return left & right; }
ONNX2CPP_INLINE Ints bit_or(Ints left, Ints right) { return left | right; }
ONNX2CPP_INLINE Ints bit_xor(Ints left, Ints right) { return left ^ right; }
ONNX2CPP_INLINE Ints min(Ints left, Ints right) { return left < right ? left : right; }
ONNX2CPP_INLINE Ints max(Ints left, Ints right) { return left < right ? right : left; }
ONNX2CPP_INLINE Ints equal(Ints left, Ints right) { return left == right; }
ONNX2CPP_INLINE Ints less(Ints left, Ints right) { return left < right; }
ONNX2CPP_INLINE Ints less_equal(Ints left, Ints right) { return left <= right; }
ONNX2CPP_INLINE Ints select(Ints condition, Ints then, Ints otherwise) {
  return condition < 0 ? then : otherwise;
}

ONNX2CPP_INLINE Ints cast(Floats value) {
  constexpr float largest_below = 0x1.fffffep30F;
  const Floats number = only_where(~is_nan(value), value);
  return to_ints(clamp(number, -0x1p31F, largest_below)) | ((number > largest_below) & INT32_MAX);
}

ONNX2CPP_INLINE Ints load(const std::int32_t* source, int count = lanes) {
  return count == lanes ? load_raw<std::int32_t, lanes>(source)
                        : load_part<std::int32_t, lanes>(source, count);
}

/// Joins the lanes of one vector.
template <Ints (&join)(Ints, Ints), int Distance = lanes / 2, int... Lane>
ONNX2CPP_INLINE std::int32_t fold_lanes(Ints value, std::integer_sequence<int, Lane...> numbers) {
  if constexpr (Distance == 0) {
    return value[0];
  } else {
    return fold_lanes<join, Distance / 2>(join(value, shuffle<(Lane ^ Distance)...>(value, value)), numbers);
  }
}

}  // namespace simd::ints
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
