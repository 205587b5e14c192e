#pragma once

#include <cstdint>

#include "runtime/cpu/layout.hpp"

// What the generator, which transforms the weights, must know of winograd.hpp.
namespace onnx2cpp_runtime {
namespace layout {

/// A filter is a polynomial, which is evaluated at this many points: 0, then each pair of opposite points,
/// then infinity. Three taps have the pair 1 and -1. Five have two, chosen to keep rounding errors small.
constexpr int point_count(int taps) { return taps == 1 ? 1 : taps == 5 ? 6 : 4; }
constexpr float near_point = 0.625F;
constexpr float far_point = 1.5F;

/// Any other filter is cut into pieces of three taps, which lengthen the sums. A tap that is left over goes
/// to the first point for the first output, and to the last for the second.
constexpr int piece_count(int taps) { return taps <= 5 ? 1 : taps / 3; }
constexpr int spare_taps(int taps) { return taps == 1 || taps == 5 ? 0 : taps % 3; }
/// Of a point's sum, for each channel.
constexpr int term_count(int taps, int point) {
  return piece_count(taps) + (point == 0 || point == 3 ? spare_taps(taps) : 0);
}

/// The floats between the matrices of two points in a tile. The spare vector takes what runs over the last
/// row, and keeps the points out of each other's cache sets.
constexpr std::int64_t point_pitch(std::int64_t patches, std::int64_t width) {
  return whole_panels(patches * width) + most_lanes;
}

}  // namespace layout
}  // namespace onnx2cpp_runtime
