#pragma once

#include <cstdint>

#include "runtime/config.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {

struct RandomWords {
  std::uint32_t word[4];
};

/// Philox4x32-10, of Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3".
ONNX2CPP_HOST_DEVICE inline RandomWords philox(std::uint64_t key, std::uint64_t low, std::uint64_t high) {
  using std::uint32_t;
  uint32_t keys[] = {static_cast<uint32_t>(key), static_cast<uint32_t>(key >> 32)};
  RandomWords words{{static_cast<uint32_t>(low), static_cast<uint32_t>(low >> 32),
                     static_cast<uint32_t>(high), static_cast<uint32_t>(high >> 32)}};
  for (int round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{0xD2511F53} * words.word[0];
    const std::uint64_t second = std::uint64_t{0xCD9E8D57} * words.word[2];
    words = {{static_cast<uint32_t>(second >> 32) ^ words.word[1] ^ keys[0], static_cast<uint32_t>(second),
              static_cast<uint32_t>(first >> 32) ^ words.word[3] ^ keys[1], static_cast<uint32_t>(first)}};
    keys[0] += 0x9E3779B9;
    keys[1] += 0xBB67AE85;
  }
  return words;
}

/// SplitMix64's output function: one to one, and each bit moves all.
ONNX2CPP_HOST_DEVICE inline std::uint64_t scrambled(std::uint64_t bits) {
  bits += 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

/// Writes one block of 16 bytes of uniform numbers. They are the midpoints of equal steps from 0 to 1, so
/// none is 0 or 1, and every device computes them exactly.
///
/// `state` is the session's seed and the number of its call. `site` tells the draws of one call apart.
template <class T>
ONNX2CPP_HOST_DEVICE void draw_uniform(std::int64_t block, const std::uint64_t* state,
                                       const std::int64_t* site, T* values, std::int64_t site_length) {
  std::uint64_t key = state[0];
  for (std::int64_t part = 0; part < site_length; ++part)
    key = scrambled(key) ^ static_cast<std::uint64_t>(site[part]);
  const RandomWords words = philox(scrambled(key), static_cast<std::uint64_t>(block), state[1]);
  if constexpr (sizeof(T) == 4) {
    for (int lane = 0; lane < 4; ++lane)
      values[4 * block + lane] =
          static_cast<T>(static_cast<std::int32_t>(words.word[lane] >> 8 | 1)) * 0x1p-24F;
  } else {
    for (int lane = 0; lane < 2; ++lane) {
      const std::uint64_t bits = std::uint64_t{words.word[2 * lane]} << 32 | words.word[2 * lane + 1];
      values[2 * block + lane] = static_cast<T>(static_cast<std::int64_t>(bits >> 11 | 1)) * 0x1p-53;
    }
  }
}

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
