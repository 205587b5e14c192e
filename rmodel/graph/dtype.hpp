#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace onnx2cpp {

/// Element types, numbered as in ONNX.
enum class DType : std::uint8_t {
  float32 = 1,
  uint8 = 2,
  int8 = 3,
  uint16 = 4,
  int16 = 5,
  int32 = 6,
  int64 = 7,
  boolean = 9,
  float16 = 10,
  float64 = 11,
  uint32 = 12,
  uint64 = 13,
  bfloat16 = 16,
  float8e4m3fn = 17,
  float8e4m3fnuz = 18,
  float8e5m2 = 19,
  float8e5m2fnuz = 20,
  uint4 = 21,
  int4 = 22,
  float4e2m1 = 23,
  float8e8m0 = 24,
  uint2 = 25,
  int2 = 26,
  float6e2m3 = 27,
  float6e3m2 = 28,
};

/// Empty for strings, complex numbers and unknown codes.
std::optional<DType> dtype_from_onnx(std::int64_t code);
std::string_view name_of(DType type);

/// Bits of one element in ONNX's packed form; 8 for a boolean.
int bit_width(DType type);
/// Bytes of one unpacked element.
std::size_t byte_size(DType type);

bool is_float(DType type);
bool is_integer(DType type);
bool is_signed_integer(DType type);

/// The type that holds one unpacked element. Floats of 8 bits or fewer are their raw bits in a uint8;
/// integers narrower than a byte are their value in an int8 or uint8. All others are themselves.
DType storage_type(DType type);
/// The type that arithmetic uses: the storage type, but float32 for float16 and bfloat16.
DType compute_type(DType type);

}  // namespace onnx2cpp
