#pragma once

#include <cstdint>

#include "runtime/cpu/layout.hpp"

// What the generator, which transforms the weights, must know of winograd.hpp.
namespace onnx2cpp_runtime {
namespace layout {

/// A filter is a polynomial, which is evaluated at this many points: 0, then each pair of opposite points,
/// then infinity. Three taps have the pair 1 and -1. Five have two, chosen to keep rounding errors small.
constexpr int point_count(int taps) { return taps == 1 ? 1 : taps + 1; }
constexpr float near_point = 0.625F;
constexpr float far_point = 1.5F;

/// The floats between the matrices of two points in a tile. The spare vector takes what runs over the last
/// row, and keeps the points out of each other's cache sets.
constexpr std::int64_t point_pitch(std::int64_t patches, std::int64_t width) {
  return whole_panels(patches * width) + most_lanes;
}

}  // namespace layout
}  // namespace onnx2cpp_runtime
