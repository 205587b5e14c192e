#pragma once

#include <cstdint>

#include "runtime/config.hpp"
#include "runtime/routines/heap.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {

/// Whether the intersection over union exceeds the limit. A box is its two low and then two high coordinates.
ONNX2CPP_HOST_DEVICE inline bool boxes_overlap(const float* first, const float* second, float limit) {
  float shared = 1;
  for (int axis = 0; axis < 2; ++axis) {
    const float low = first[axis] > second[axis] ? first[axis] : second[axis];
    const float high = first[axis + 2] < second[axis + 2] ? first[axis + 2] : second[axis + 2];
    if (high <= low) return false;
    shared *= high - low;
  }
  const float first_area = (first[2] - first[0]) * (first[3] - first[1]);
  const float second_area = (second[2] - second[0]) * (second[3] - second[1]);
  return shared / (first_area + second_area - shared) > limit;
}

/// Non-maximum suppression of the `count` boxes of one image and class. It keeps at most `*most`, lists them
/// by falling score in a row of `capacity`, and fills the rest of that with -1. `candidates` is scratch
/// space.
ONNX2CPP_HOST_DEVICE inline void suppress_boxes(std::int64_t task, const float* boxes, const float* scores,
                                                const std::uint8_t* eligible, const float* overlap_limit,
                                                const std::int64_t* most, std::int64_t* kept,
                                                std::int64_t* candidates, std::int64_t classes,
                                                std::int64_t count, std::int64_t capacity) {
  boxes += task / classes * count * 4;
  scores += task * count;
  eligible += task * count;
  candidates += task * count;
  kept += task * capacity;
  const auto before = [scores](std::int64_t left, std::int64_t right) {
    return scores[left] < scores[right] || (scores[left] == scores[right] && left > right);
  };
  std::int64_t waiting = 0;
  for (std::int64_t box = 0; box < count; ++box) {
    if (eligible[box] != 0) candidates[waiting++] = box;
  }
  build_heap(candidates, waiting, before);

  std::int64_t found = 0;
  while (waiting > 0 && found < capacity && found < *most) {
    const std::int64_t box = pop_root(candidates, waiting--, before);
    std::int64_t other = 0;
    while (other < found && !boxes_overlap(boxes + 4 * box, boxes + 4 * kept[other], *overlap_limit)) ++other;
    if (other == found) kept[found++] = box;
  }
  for (; found < capacity; ++found) kept[found] = -1;
}

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
