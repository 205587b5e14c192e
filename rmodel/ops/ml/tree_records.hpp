#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "rmodel/ops/ml/forest.hpp"

namespace onnx2cpp::ops {

/// A forest as runtime/routines/forest.hpp walks it. Every test becomes comparisons of sort keys.
struct TreeRecords {
  /// A column of keys: a feature, and whether its NaN is the lowest key rather than the highest.
  using Column = std::pair<std::int64_t, bool>;

  struct Tree {
    std::int64_t root;
    std::int64_t depth;
    std::int64_t target;  ///< The only one that it votes for, or -1.
  };

  Ints records;
  std::map<Column, std::int64_t> columns;
  std::vector<Tree> trees;
  Tree padding;  ///< A lone leaf without votes.
  /// A leaf's record holds a position in this list of vertices, whose first entry is null, for the padding.
  std::vector<const Forest::Vertex*> leaves;
};

/// Throws Error for a cycle or a target out of range. `type` is that of the features.
TreeRecords lay_out_trees(const Forest& forest, DType type);

}  // namespace onnx2cpp::ops
