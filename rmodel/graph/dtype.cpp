#include "rmodel/graph/dtype.hpp"

#include <array>

#include "rmodel/support/fail.hpp"

namespace onnx2cpp {
namespace {

enum class Family { floating, signed_integer, unsigned_integer, boolean };

struct Traits {
  DType type;
  std::string_view name;
  int bits;
  Family family;
};

constexpr std::array all_traits{
    Traits{DType::float32, "float32", 32, Family::floating},
    Traits{DType::int64, "int64", 64, Family::signed_integer},
    Traits{DType::boolean, "bool", 8, Family::boolean},
    Traits{DType::uint8, "uint8", 8, Family::unsigned_integer},
    Traits{DType::int8, "int8", 8, Family::signed_integer},
    Traits{DType::uint16, "uint16", 16, Family::unsigned_integer},
    Traits{DType::int16, "int16", 16, Family::signed_integer},
    Traits{DType::int32, "int32", 32, Family::signed_integer},
    Traits{DType::float16, "float16", 16, Family::floating},
    Traits{DType::float64, "float64", 64, Family::floating},
    Traits{DType::uint32, "uint32", 32, Family::unsigned_integer},
    Traits{DType::uint64, "uint64", 64, Family::unsigned_integer},
    Traits{DType::bfloat16, "bfloat16", 16, Family::floating},
    Traits{DType::float8e4m3fn, "float8e4m3fn", 8, Family::floating},
    Traits{DType::float8e4m3fnuz, "float8e4m3fnuz", 8, Family::floating},
    Traits{DType::float8e5m2, "float8e5m2", 8, Family::floating},
    Traits{DType::float8e5m2fnuz, "float8e5m2fnuz", 8, Family::floating},
    Traits{DType::uint4, "uint4", 4, Family::unsigned_integer},
    Traits{DType::int4, "int4", 4, Family::signed_integer},
    Traits{DType::float4e2m1, "float4e2m1", 4, Family::floating},
    Traits{DType::float6e2m3, "float6e2m3", 6, Family::floating},
    Traits{DType::float6e3m2, "float6e3m2", 6, Family::floating},
    Traits{DType::float8e8m0, "float8e8m0", 8, Family::floating},
    Traits{DType::uint2, "uint2", 2, Family::unsigned_integer},
    Traits{DType::int2, "int2", 2, Family::signed_integer},
};

const Traits* find_traits(std::int64_t code) {
  for (const Traits& traits : all_traits) {
    if (static_cast<std::int64_t>(traits.type) == code) return &traits;
  }
  return nullptr;
}

const Traits& traits_of(DType type) {
  const Traits* traits = find_traits(static_cast<std::int64_t>(type));
  if (traits == nullptr) fail("{} is not the number of an element type", static_cast<int>(type));
  return *traits;
}

}  // namespace

std::optional<DType> dtype_from_onnx(std::int64_t code) {
  const Traits* traits = find_traits(code);
  return traits != nullptr ? std::optional(traits->type) : std::nullopt;
}

std::string_view name_of(DType type) { return traits_of(type).name; }
int bit_width(DType type) { return traits_of(type).bits; }
std::size_t byte_size(DType type) { return static_cast<std::size_t>(bit_width(type) + 7) / 8; }

bool is_float(DType type) { return traits_of(type).family == Family::floating; }
bool is_integer(DType type) { return !is_float(type) && type != DType::boolean; }
bool is_signed_integer(DType type) { return traits_of(type).family == Family::signed_integer; }

DType storage_type(DType type) {
  if (bit_width(type) > 8 || type == DType::boolean) return type;
  return is_signed_integer(type) ? DType::int8 : DType::uint8;
}

DType compute_type(DType type) {
  return type == DType::float16 || type == DType::bfloat16 ? DType::float32 : storage_type(type);
}

}  // namespace onnx2cpp
