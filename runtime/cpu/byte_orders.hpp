#pragma once

#include <cstdint>

// AVX2 multiplies bytes into 16-bit sums, which saturate or wrap. The generator proves from the weights where
// they can't, and gives each panel an order of its words, or steps, that says so.
namespace onnx2cpp_runtime {
namespace layout {

/// A sum of unsigned bytes by weights is safe if the positive ones add up to no more, and the negative ones
/// too.
constexpr int most_short_weight = INT16_MAX / UINT8_MAX;

/// An order has groups of so many steps that share their 16-bit sums, then smaller groups down to single
/// steps, then steps that are safe once their bytes are paired in another way, and then the rest. It begins
/// with the end of each kind but the last.
constexpr int longest_short_group = 4;
constexpr int order_heading = longest_short_group + 1;

/// The other ways, as the bytes of a word in their new places. Such an entry has the way's number added.
inline constexpr std::uint8_t other_pairings[2][4] = {{0, 2, 1, 3}, {0, 3, 1, 2}};

/// An entry is its step times this, so that an address takes no arithmetic of its own.
constexpr int order_unit = sizeof(std::int64_t);

}  // namespace layout
}  // namespace onnx2cpp_runtime
