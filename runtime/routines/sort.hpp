#pragma once

#include <cstdint>

#include "runtime/config.hpp"
#include "runtime/routines/heap.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {

/// Lists the positions of the `wanted` smallest of a row's `count` integer keys, ascending. Among equal keys
/// the earlier comes first.
template <class Key>
ONNX2CPP_HOST_DEVICE void select_smallest(std::int64_t row, const Key* keys, std::int64_t* positions,
                                          std::int64_t count, std::int64_t wanted) {
  if (wanted == 0) return;
  keys += row * count;
  std::int64_t* heap = positions + row * wanted;
  const auto before = [keys](std::int64_t left, std::int64_t right) {
    return keys[left] < keys[right] || (keys[left] == keys[right] && left < right);
  };
  for (std::int64_t position = 0; position < wanted; ++position) heap[position] = position;
  build_heap(heap, wanted, before);
  Key worst = keys[heap[0]];
  for (std::int64_t position = wanted; position < count; ++position) {
    if (keys[position] >= worst) continue;
    heap[0] = position;
    sift_down(heap, wanted, 0, before);
    worst = keys[heap[0]];
  }
  drain_heap(heap, wanted, before);
}

/// Groups the equal rows of a matrix of integer keys, and numbers the groups in ascending order or by their
/// first rows. `first_rows` and `sizes` are by group, `groups` is by row, and `order` is scratch space.
template <class Key>
ONNX2CPP_HOST_DEVICE void group_rows(std::int64_t /*task*/, const Key* keys, std::int64_t* first_rows,
                                     std::int64_t* groups, std::int64_t* sizes, std::int64_t* group_count,
                                     std::int64_t* order, std::int64_t rows, std::int64_t width,
                                     std::int64_t ascending) {
  const auto compare = [keys, width](std::int64_t left, std::int64_t right) {
    for (std::int64_t column = 0; column < width; ++column) {
      const Key left_key = keys[left * width + column];
      const Key right_key = keys[right * width + column];
      if (left_key != right_key) return left_key < right_key ? -1 : 1;
    }
    return 0;
  };
  const auto before = [compare](std::int64_t left, std::int64_t right) {
    const int sign = compare(left, right);
    return sign < 0 || (sign == 0 && left < right);
  };
  for (std::int64_t row = 0; row < rows; ++row) order[row] = row;
  build_heap(order, rows, before);
  drain_heap(order, rows, before);

  // `groups` holds each row's first equal row, until the next loop gives that row's group its number.
  for (std::int64_t rank = 0; rank < rows; ++rank) {
    const bool repeats = rank > 0 && compare(order[rank - 1], order[rank]) == 0;
    groups[order[rank]] = repeats ? groups[order[rank - 1]] : order[rank];
  }
  std::int64_t count = 0;
  for (std::int64_t rank = 0; rank < rows; ++rank) {
    const std::int64_t row = ascending != 0 ? order[rank] : rank;
    if (groups[row] == row) {
      first_rows[count] = row;
      sizes[count] = 0;
      groups[row] = count++;
    } else {
      groups[row] = groups[groups[row]];
    }
    ++sizes[groups[row]];
  }
  *group_count = count;
}

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
