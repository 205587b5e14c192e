#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "rmodel/ir/op.hpp"
#include "runtime/half.hpp"

// From element types known at run time to C++ types.
namespace onnx2cpp::ir {

/// Calls `visit` with a value of the C++ type that stores `type`.
template <class Visitor>
decltype(auto) with_type(DType type, Visitor&& visit) {
  switch (type) {
    case DType::float32: return visit(float{});
    case DType::float64: return visit(double{});
    case DType::float16: return visit(onnx2cpp_runtime::float16{});
    case DType::bfloat16: return visit(onnx2cpp_runtime::bfloat16{});
    case DType::boolean: return visit(bool{});
    case DType::int2:
    case DType::int4:
    case DType::int8: return visit(std::int8_t{});
    case DType::int16: return visit(std::int16_t{});
    case DType::int32: return visit(std::int32_t{});
    case DType::int64: return visit(std::int64_t{});
    case DType::uint16: return visit(std::uint16_t{});
    case DType::uint32: return visit(std::uint32_t{});
    case DType::uint64: return visit(std::uint64_t{});
    default: return visit(std::uint8_t{});
  }
}

template <class T>
using UnsignedOf =
    std::conditional_t<sizeof(T) == 8, std::uint64_t,
                       std::conditional_t<sizeof(T) == 4, std::uint32_t,
                                          std::conditional_t<sizeof(T) == 2, std::uint16_t, std::uint8_t>>>;

template <class T>
ONNX2CPP_INLINE Bits encode(T value) {
  if constexpr (std::is_integral_v<T>)
    return static_cast<Bits>(value);
  else
    return onnx2cpp_runtime::copy_bits<UnsignedOf<T>>(value);
}

template <class T>
ONNX2CPP_INLINE T decode(Bits bits) {
  if constexpr (std::is_integral_v<T>)
    return static_cast<T>(bits);
  else
    return onnx2cpp_runtime::copy_bits<T>(static_cast<UnsignedOf<T>>(bits));
}

/// Any byte but 0 is a true boolean.
template <class T>
ONNX2CPP_INLINE Bits read_as(const std::byte* data, std::int64_t position) {
  UnsignedOf<T> raw;
  std::memcpy(&raw, data + position * std::int64_t{sizeof(T)}, sizeof(T));
  return encode(decode<T>(raw));
}

template <class T>
ONNX2CPP_INLINE void write_as(std::byte* data, std::int64_t position, Bits bits) {
  const T value = decode<T>(bits);
  std::memcpy(data + position * std::int64_t{sizeof(T)}, &value, sizeof(T));
}

}  // namespace onnx2cpp::ir
