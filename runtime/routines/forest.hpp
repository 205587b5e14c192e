#pragma once

#include <cstdint>

#include "runtime/config.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {

/// A forest is an array of integers, in records of these fields, which are known by their offsets. A walk
/// goes on to the record `children` if key[column] <= threshold, and else to the next. Children come before
/// their parents, and a leaf is its own child, so a walk has no branches and can't run past its end.
enum TreeField : std::uint8_t {
  tree_threshold,
  tree_column,
  tree_children,
  tree_leaf_values,
  tree_record_size
};

/// Trees are walked in groups, whose independent loads overlap. A group lists its roots and then its depth.
constexpr int trees_per_group = 8;

/// Takes one walk per lane to its leaf. Recursion on the lanes, unlike a loop, keeps them in registers at
/// -O2.
template <class Key, class... Lanes>
ONNX2CPP_HOST_DEVICE void walk_group(const Key* records, const Key* group, const Key* keys, Key* leaves,
                                     Lanes... lanes) {
  if constexpr (sizeof...(Lanes) < trees_per_group) {
    walk_group(records, group, keys, leaves, lanes..., static_cast<std::uint64_t>(group[sizeof...(Lanes)]));
  } else {
    std::uint64_t before = 0;
    for (Key depth = group[trees_per_group]; depth > 0; --depth) {
      ((lanes = static_cast<std::uint32_t>(records[lanes + tree_children]) +
                std::uint64_t{tree_record_size} *
                    (keys[records[lanes + tree_column]] > records[lanes + tree_threshold])),
       ...);
      const std::uint64_t after = (lanes + ...);
      if (after == before) break;
      before = after;
    }
    ((*leaves++ = records[lanes + tree_leaf_values]), ...);
  }
}

/// Walks one row through one bundle of groups, and gives the sum, or the largest, of the leaves' `width`
/// values. Rows vary fastest among the tasks, so that a bundle's trees stay in the cache.
template <class Key, class Real>
ONNX2CPP_HOST_DEVICE void walk_trees(std::int64_t task, const Key* keys, const Key* records,
                                     const Key* groups, const Real* leaf_values, Real* totals,
                                     std::int64_t rows, std::int64_t columns, std::int64_t groups_per_bundle,
                                     std::int64_t width, std::int64_t takes_largest) {
  keys += task % rows * columns;
  groups += task / rows * groups_per_bundle * (trees_per_group + 1);
  totals += task * width;
  for (std::int64_t group = 0; group < groups_per_bundle; ++group) {
    Key leaves[trees_per_group];
    walk_group(records, groups + group * (trees_per_group + 1), keys, leaves);
    for (std::int64_t target = 0; target < width; ++target) {
      const Real* values = leaf_values + target;
      Real total = values[leaves[0]];
      if (takes_largest != 0) {
        for (const Key leaf : leaves) total = values[leaf] > total ? values[leaf] : total;
        if (group == 0 || total > totals[target]) totals[target] = total;
      } else {
        total = ((total + values[leaves[1]]) + (values[leaves[2]] + values[leaves[3]])) +
                ((values[leaves[4]] + values[leaves[5]]) + (values[leaves[6]] + values[leaves[7]]));
        totals[target] = group == 0 ? total : totals[target] + total;
      }
    }
  }
}

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
