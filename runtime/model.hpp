#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "runtime/aliases.hpp"
#include "runtime/error.hpp"
#include "runtime/half.hpp"
#include "runtime/index.hpp"
#include "runtime/scalar.hpp"
#include "runtime/sizes.hpp"
#include "runtime/turn.hpp"

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The weights are stored in little-endian order."
#endif

// What every generated header needs, whichever device it is for.
namespace onnx2cpp_runtime {

namespace element {
/// Numbered as in ONNX.
enum Type : int {
  // clang-format off
  float32 = 1, uint8, int8, uint16, int16, int32, int64, boolean = 9, float16, float64, uint32, uint64,
  bfloat16 = 16, float8e4m3fn, float8e4m3fnuz, float8e5m2, float8e5m2fnuz, uint4, int4, float4e2m1, float8e8m0,
  uint2, int2, float6e2m3, float6e3m2,
  // clang-format on
};
}  // namespace element
using element::Type;

/// The strings that a tensor's elements stand for.
struct StringTable {
  const std::string_view* entries = nullptr;
  std::size_t count = 0;

  constexpr std::size_t size() const { return count; }
  constexpr const std::string_view* begin() const { return entries; }
  constexpr const std::string_view* end() const { return entries + count; }
  constexpr std::string_view operator[](std::int64_t position) const { return entries[position]; }
  /// -1 for any string that the model doesn't know.
  constexpr std::int64_t find(std::string_view text) const {
    for (std::size_t position = 0; position < count; ++position) {
      if (entries[position] == text) return static_cast<std::int64_t>(position);
    }
    return -1;
  }
};

struct TensorInfo {
  const char* name;
  Type type;
  std::size_t rank;
  bool is_optional = false;
  StringTable strings{};
};

inline namespace ONNX2CPP_TARGET {

/// The same address, of which the compiler no longer knows what was declared there. So the bytes may be read
/// as any type, whatever it assumes about aliasing.
inline const unsigned char* untyped(const void* data) {
  asm volatile("" : "+r"(data) : : "memory");
  return static_cast<const unsigned char*>(data);
}

/// An output of `infer` while it is written.
template <class T>
class Result {
 public:
  explicit Result(std::size_t bound) : values_(bound) {}
  T* data() { return values_.data(); }
  std::vector<T> take(std::size_t count = SIZE_MAX) {
    if (count < values_.size()) values_.resize(count);
    return std::move(values_);
  }

 private:
  std::vector<T> values_;
};

/// A std::vector<bool> holds no array to write to.
template <>
class Result<bool> {
 public:
  explicit Result(std::size_t bound) : values_(new bool[bound]), bound_(bound) {}
  bool* data() { return values_.get(); }
  std::vector<bool> take(std::size_t count = SIZE_MAX) {
    return std::vector<bool>(data(), data() + (count < bound_ ? count : bound_));
  }

 private:
  std::unique_ptr<bool[]> values_;
  std::size_t bound_;
};

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
