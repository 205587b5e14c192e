#include "rmodel/ops/ml/tree_records.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <optional>
#include <span>

#include "runtime/routines/forest.hpp"

namespace onnx2cpp::ops {
namespace {

using Test = Forest::Test;
using Vertex = Forest::Vertex;

constexpr std::int64_t several_targets = -1;
constexpr std::int64_t no_target = -2;

/// The largest sort key of a Real that is below the value, or else at most the value.
template <class Real, class Key>
std::int64_t last_key(double value, bool below) {
  constexpr double largest = std::numeric_limits<Real>::max();
  const auto nearest = static_cast<Real>(std::isinf(value) ? value : std::clamp(value, -largest, largest));
  const Key magnitude = std::bit_cast<Key>(std::abs(nearest));
  const std::int64_t key = nearest < 0 ? -magnitude : magnitude;
  return nearest > value || (below && nearest == value) ? key - 1 : key;
}

/// A test on keys. It has the outcome `first` up to the first cut, and the opposite after each cut.
struct Cuts {
  bool first = false;
  Ints keys;
};

class Layout {
 public:
  Layout(const Forest& forest, DType type)
      : forest_(forest), wide_(type == DType::float64), done_(forest.vertices.size()) {}

  TreeRecords build() {
    result_.padding = add_root(leaf(nullptr));
    for (const std::size_t root : forest_.roots) result_.trees.push_back(add_root(convert_tree(root)));
    return std::move(result_);
  }

 private:
  /// A record that hasn't been given its place yet. Shared subtrees copy it, and so share its children.
  struct Subtree {
    std::int64_t threshold;
    std::int64_t column = 0;
    std::optional<std::int64_t> children;
    std::int64_t leaf = 0;
    std::int64_t depth = 0;
    std::int64_t target = no_target;
  };

  static std::int64_t joined_target(std::int64_t first, std::int64_t second) {
    return first == no_target ? second : second == no_target || first == second ? first : several_targets;
  }

  std::int64_t key(double value, bool below) const {
    return wide_ ? last_key<double, std::int64_t>(value, below) : last_key<float, std::int32_t>(value, below);
  }

  std::int64_t place(const Subtree& subtree) {
    const auto position = static_cast<std::int64_t>(result_.records.size());
    result_.records.resize(result_.records.size() + onnx2cpp_runtime::tree_record_size);
    std::int64_t* record = result_.records.data() + position;
    record[onnx2cpp_runtime::tree_threshold] = subtree.threshold;
    record[onnx2cpp_runtime::tree_column] = subtree.column;
    record[onnx2cpp_runtime::tree_children] = subtree.children.value_or(position);
    record[onnx2cpp_runtime::tree_leaf_values] = subtree.leaf;
    return position;
  }

  TreeRecords::Tree add_root(const Subtree& root) {
    return {place(root), root.depth, root.target == no_target ? 0 : root.target};
  }

  Subtree leaf(const Vertex* vertex) {
    Subtree subtree{.threshold = wide_ ? INT64_MAX : INT32_MAX,
                    .leaf = static_cast<std::int64_t>(result_.leaves.size())};
    result_.leaves.push_back(vertex);
    if (vertex == nullptr) return subtree;
    for (const Forest::Vote& vote : vertex->votes) {
      if (vote.target < 0 || vote.target >= forest_.targets) {
        fail("a leaf votes for the target {}, but there are {}", vote.target, forest_.targets);
      }
      subtree.target = joined_target(subtree.target, vote.target);
    }
    return subtree;
  }

  Cuts cuts_of(const Vertex& vertex) const {
    std::vector<double> values = vertex.values;
    std::erase_if(values, [](double value) { return std::isnan(value); });
    if (values.empty()) return {vertex.test == Test::not_equal};
    switch (vertex.test) {
      case Test::less_equal: return {true, {key(values[0], false)}};
      case Test::less: return {true, {key(values[0], true)}};
      case Test::greater_equal: return {false, {key(values[0], true)}};
      case Test::greater: return {false, {key(values[0], false)}};
      default: break;
    }
    std::sort(values.begin(), values.end());
    values.erase(std::unique(values.begin(), values.end()), values.end());
    Cuts cuts{vertex.test == Test::not_equal};
    for (const double value : values)
      cuts.keys.insert(cuts.keys.end(), {key(value, true), key(value, false)});
    return cuts;
  }

  /// A binary search among the cuts. `first` is where keys up to the first cut go.
  Subtree search(std::int64_t column, std::span<const std::int64_t> cuts, const Subtree& first,
                 const Subtree& second) {
    if (cuts.empty()) return first;
    const std::size_t middle = cuts.size() / 2;
    const bool flips = middle % 2 == 0;
    const Subtree low = search(column, cuts.first(middle), first, second);
    const Subtree high =
        search(column, cuts.subspan(middle + 1), flips ? second : first, flips ? first : second);
    const std::int64_t children = place(low);
    place(high);
    return {cuts[middle],
            column,
            children,
            0,
            1 + std::max(low.depth, high.depth),
            joined_target(low.target, high.target)};
  }

  Subtree decision(const Vertex& vertex, const Subtree& if_true, const Subtree& if_false) {
    if (vertex.feature < 0) fail("a tree tests the feature {}", vertex.feature);
    Cuts cuts = cuts_of(vertex);
    const bool on_nan = vertex.missing_is_true || vertex.test == Test::not_equal;
    const bool on_highest = cuts.first != (cuts.keys.size() % 2 == 1);
    const bool nan_is_lowest = on_highest != on_nan && cuts.first == on_nan;
    if (on_highest != on_nan && !nan_is_lowest)
      cuts.keys.push_back(key(std::numeric_limits<double>::infinity(), false));
    const auto column =
        result_.columns.emplace(std::pair{vertex.feature, nan_is_lowest}, result_.columns.size()).first;
    return search(column->second, cuts.keys, cuts.first ? if_true : if_false,
                  cuts.first ? if_false : if_true);
  }

  const Subtree& convert_tree(std::size_t root) {
    std::vector<std::size_t> path{root};
    while (!path.empty()) {
      if (path.size() > forest_.vertices.size()) fail("a tree has a cycle");
      const Vertex& vertex = forest_.vertices[path.back()];
      std::optional<Subtree>& converted = done_[path.back()];
      if (converted) {
        path.pop_back();
      } else if (vertex.test == Test::leaf) {
        converted = leaf(&vertex);
      } else if (done_[vertex.if_true] && done_[vertex.if_false]) {
        converted = decision(vertex, *done_[vertex.if_true], *done_[vertex.if_false]);
      } else {
        path.push_back(done_[vertex.if_true] ? vertex.if_false : vertex.if_true);
      }
    }
    return *done_[root];
  }

  const Forest& forest_;
  bool wide_;
  std::vector<std::optional<Subtree>> done_;  ///< By vertex.
  TreeRecords result_;
};

}  // namespace

TreeRecords lay_out_trees(const Forest& forest, DType type) { return Layout(forest, type).build(); }

}  // namespace onnx2cpp::ops
