#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "runtime/config.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {

/// Tells data apart that differ by accident; it is no defence against forgery. Each step is a bijection of
/// the state, so a change within one word always shows.
inline std::uint64_t checksum(const void* data, std::size_t bytes, std::uint64_t seed = 0) {
  const auto mix = [](std::uint64_t state) {
    state = (state ^ state >> 32) * 0x9e3779b97f4a7c15U;
    return (state ^ state >> 29) * 0xd6e8feb86659fd93U;
  };
  std::uint64_t state = mix(seed + bytes + 1);
  for (std::size_t done = 0; done < bytes; done += 8) {
    std::uint64_t word = 0;
    const char* next = static_cast<const char*>(data) + done;
    bytes - done >= 8 ? std::memcpy(&word, next, 8) : std::memcpy(&word, next, bytes - done);
    state = mix(state ^ word);
  }
  return state ^ state >> 32;
}

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
