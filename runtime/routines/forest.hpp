#pragma once

#include <cstdint>
#include <utility>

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

/// Takes one walk per lane to its leaf. A pack of lanes, unlike a loop, stays in registers at -O2.
template <class Key, class RootOf, class KeysOf, int... Lane>
ONNX2CPP_HOST_DEVICE void walk_lanes(const Key* records, Key depth, RootOf root_of, KeysOf keys_of,
                                     Key* leaves, std::integer_sequence<int, Lane...> /*lanes*/) {
  std::uint64_t at[] = {static_cast<std::uint64_t>(root_of(Lane))...};
  for (std::uint64_t before = 0; depth > 0; --depth) {
    ((at[Lane] = static_cast<std::uint32_t>(records[at[Lane] + tree_children]) +
                 std::uint64_t{tree_record_size} *
                     (keys_of(Lane)[records[at[Lane] + tree_column]] > records[at[Lane] + tree_threshold])),
     ...);
    const std::uint64_t after = (at[Lane] + ...);
    if (after == before) break;
    before = after;
  }
  ((leaves[Lane] = records[at[Lane] + tree_leaf_values]), ...);
}

using AllLanes = std::make_integer_sequence<int, trees_per_group>;

/// For a forest too small to fill a group: each task takes a group's worth of rows through the first `trees`
/// of the one group, and sums the leaves' `width` values.
template <class Key, class Real>
ONNX2CPP_HOST_DEVICE void walk_rows(std::int64_t task, const Key* keys, const Key* records, const Key* group,
                                    const Real* leaf_values, Real* totals, std::int64_t rows,
                                    std::int64_t columns, std::int64_t trees, std::int64_t width) {
  const std::int64_t first = task * trees_per_group;
  const std::int64_t count = rows - first < trees_per_group ? rows - first : trees_per_group;
  const auto keys_of = [=](int lane) { return keys + (first + (lane < count ? lane : 0)) * columns; };
  for (std::int64_t tree = 0; tree < trees; ++tree) {
    Key leaves[trees_per_group];
    walk_lanes(
        records, group[trees_per_group], [=](int) { return group[tree]; }, keys_of, leaves, AllLanes());
    for (std::int64_t lane = 0; lane < count; ++lane) {
      Real* total = totals + (first + lane) * width;
      const Real* values = leaf_values + leaves[lane];
      for (std::int64_t target = 0; target < width; ++target)
        total[target] = tree == 0 ? values[target] : total[target] + values[target];
    }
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
    const Key* roots = groups + group * (trees_per_group + 1);
    walk_lanes(
        records, roots[trees_per_group], [=](int lane) { return roots[lane]; }, [=](int) { return keys; },
        leaves, AllLanes());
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
