#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "runtime/config.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {

/// The addresses of a call's outputs, in the order in which they are first written. An input that is also
/// one of them is found in constant time.
template <std::size_t Count>
class OutputAddresses {
 public:
  explicit OutputAddresses(const void* const (&addresses)[Count]) : addresses_(addresses) {
    if constexpr (is_hashed) {
      for (std::size_t position = 0; position < Count; ++position) {
        std::uint32_t& entry = table_[find(addresses[position])];
        if (entry == 0) entry = static_cast<std::uint32_t>(position + 1);
      }
    }
  }

  bool among_first(std::size_t count, const void* address) const {
    if constexpr (is_hashed) {
      // An empty entry wraps around.
      return table_[find(address)] - 1U < count;
    } else {
      bool is_found = false;
      for (std::size_t position = 0; position < count; ++position)
        is_found |= addresses_[position] == address;
      return is_found;
    }
  }

 private:
  static constexpr bool is_hashed = Count > 16;
  static constexpr std::size_t entries = is_hashed ? 4 * Count : 1;

  /// The entry that holds an address, or the empty one where it belongs.
  __attribute__((noinline)) std::size_t find(const void* address) const {
    constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    std::size_t entry = (reinterpret_cast<std::uintptr_t>(address) * golden_ratio >> 32) * entries >> 32;
    while (table_[entry] != 0 && addresses_[table_[entry] - 1] != address)
      entry = entry + 1 == entries ? 0 : entry + 1;
    return entry;
  }

  const void* const* addresses_;
  std::uint32_t table_[entries] = {};  ///< A position plus one, or 0.
};

/// A copy of an input that an output is about to overwrite.
template <class T>
__attribute__((noinline)) const T* set_aside(const T* input, std::size_t bytes, unsigned char* copy) {
  if (bytes != 0) std::memcpy(copy, input, bytes);
  return reinterpret_cast<const T*>(copy);
}

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
