#include "rmodel/ops/ml/forest.hpp"

#include <algorithm>
#include <limits>

#include "rmodel/ops/broadcast.hpp"
#include "rmodel/ops/ml/scores.hpp"
#include "rmodel/ops/ml/tree_records.hpp"
#include "rmodel/ops/positions.hpp"
#include "rmodel/ops/routine.hpp"
#include "rmodel/ops/sort_key.hpp"
#include "runtime/routines/forest.hpp"

namespace onnx2cpp::ops {
namespace {

namespace runtime = onnx2cpp_runtime;
using Aggregate = Forest::Aggregate;
using Trees = std::vector<TreeRecords::Tree>;

constexpr std::int64_t most_table_entries = std::int64_t{1} << 28;
/// A bundle is what one task walks: few enough trees to stay in the second-level cache, and to give a GPU
/// work.
constexpr std::int64_t most_groups_per_bundle = 4;
constexpr std::int64_t most_entries_per_bundle = 64 * 1024;
/// So few trees would leave most lanes idle, so rows take the lanes instead.
constexpr std::int64_t most_trees_by_rows = 3;

std::int64_t count_of(const auto& list) { return static_cast<std::int64_t>(list.size()); }
std::int64_t divide_up(std::int64_t value, std::int64_t divisor) { return (value + divisor - 1) / divisor; }

Tensor key_constant(Builder& builder, DType type, const Ints& values) {
  if (type == DType::int64) return builder.constant(TensorData::of(type, {count_of(values)}, values));
  return builder.constant(
      TensorData::of(type, {count_of(values)}, std::vector<std::int32_t>(values.begin(), values.end())));
}

/// The sort keys of the columns that the trees test, [rows, columns].
Tensor column_keys(Builder& builder, const TreeRecords& layout, const Tensor& features) {
  const DType type = key_type(features.type());
  // A leaf reads column 0 too.
  if (layout.columns.empty())
    return builder.map(type, {features.extent(0), 1}, [](const Index&) { return Expr(0); });
  Ints sources(layout.columns.size());
  Ints nan_keys(layout.columns.size());
  for (const auto& [column, position] : layout.columns) {
    sources[static_cast<std::size_t>(position)] = column.first;
    nan_keys[static_cast<std::size_t>(position)] =
        (column.second ? lowest(type) : highest(type)).as_int().value();
  }
  const auto source =
      position_reader(builder, key_constant(builder, DType::int64, sources), features.extent(1));
  const Tensor nan_key = key_constant(builder, type, nan_keys);
  return builder.map(type, {features.extent(0), sources.size()}, [&](const Index& index) {
    const Expr value = features({index[0], source({index[1]})});
    return select(is_nan(value), nan_key({index[1]}), sort_key(value));
  });
}

/// Boosting has a tree for each target, so its trees are kept apart by target, with one value per leaf.
/// Otherwise there is one section, and a leaf has a value for every target. Similar depths come together.
std::vector<Trees> sections_of(Trees trees, std::int64_t targets) {
  std::stable_sort(trees.begin(), trees.end(),
                   [](const auto& first, const auto& second) { return first.depth > second.depth; });
  const bool apart =
      targets <= count_of(trees) &&
      std::all_of(trees.begin(), trees.end(), [](const auto& tree) { return tree.target >= 0; });
  std::vector<Trees> sections(apart ? static_cast<std::size_t>(targets) : 1);
  for (const TreeRecords::Tree& tree : trees)
    sections[apart ? static_cast<std::size_t>(tree.target) : 0].push_back(tree);
  return sections;
}

Ints group_table(const std::vector<Trees>& sections, std::int64_t groups_per_section,
                 const TreeRecords::Tree& padding) {
  Ints table;
  for (Trees trees : sections) {
    trees.resize(static_cast<std::size_t>(groups_per_section * runtime::trees_per_group), padding);
    for (std::size_t first = 0; first < trees.size(); first += runtime::trees_per_group) {
      for (std::size_t lane = 0; lane < runtime::trees_per_group; ++lane)
        table.push_back(trees[first + lane].root);
      table.push_back(trees[first].depth);
    }
  }
  return table;
}

bool takes_extreme(Aggregate aggregate) { return aggregate == Aggregate::min || aggregate == Aggregate::max; }

/// The smallest of the weights is found as the largest of their negations. `absent` stands for no vote.
std::vector<double> leaf_table(const TreeRecords& layout, Aggregate aggregate, std::int64_t width,
                               double absent) {
  std::vector<double> table(layout.leaves.size() * static_cast<std::size_t>(width), absent);
  for (std::int64_t leaf = 1; leaf < count_of(layout.leaves); ++leaf) {
    for (const Forest::Vote& vote : layout.leaves[static_cast<std::size_t>(leaf)]->votes) {
      double& value = table[static_cast<std::size_t>(leaf * width + vote.target % width)];
      value = takes_extreme(aggregate)
                  ? std::max(value, aggregate == Aggregate::min ? -vote.weight : vote.weight)
                  : value + vote.weight;
    }
  }
  return table;
}

constexpr const char* walk_header = "runtime/routines/forest.hpp";

Routine tree_routine(DType type) {
  return type == DType::float64
             ? make_routine(walk_header, "walk_trees", runtime::walk_trees<std::int64_t, double>)
             : make_routine(walk_header, "walk_trees", runtime::walk_trees<std::int32_t, float>);
}

Routine row_routine(DType type) {
  return type == DType::float64
             ? make_routine(walk_header, "walk_rows", runtime::walk_rows<std::int64_t, double>)
             : make_routine(walk_header, "walk_rows", runtime::walk_rows<std::int32_t, float>);
}

/// The votes of each bundle of trees, [sections, bundles, rows, width].
Tensor walk_bundles(Builder& builder, const Forest& forest, const Tensor& features, double absent) {
  const DType type = features.type();
  TreeRecords layout = lay_out_trees(forest, type);
  const std::vector<Trees> sections = sections_of(layout.trees, forest.targets);
  const std::int64_t width = forest.targets / count_of(sections);
  std::int64_t groups = 1;
  for (const Trees& trees : sections)
    groups = std::max(groups, divide_up(count_of(trees), runtime::trees_per_group));
  const std::int64_t all_groups = groups * count_of(sections);
  if (std::max({count_of(layout.records), count_of(layout.leaves) * width,
                all_groups * runtime::trees_per_group}) > most_table_entries) {
    fail("the trees need a table of more entries than the limit of {}", most_table_entries);
  }
  for (std::size_t field = runtime::tree_leaf_values; field < layout.records.size();
       field += runtime::tree_record_size) {
    layout.records[field] *= width;
  }

  const std::int64_t fitting = most_entries_per_bundle * all_groups / count_of(layout.records);
  const std::int64_t bundles =
      divide_up(groups, std::clamp<std::int64_t>(fitting, 1, most_groups_per_bundle));
  const std::int64_t groups_per_bundle = divide_up(groups, bundles);
  const Tensor keys = column_keys(builder, layout, features);
  const std::vector<double> leaves = leaf_table(layout, forest.aggregate, width, absent);
  const Tensors operands{
      keys, key_constant(builder, keys.type(), layout.records),
      key_constant(builder, keys.type(), group_table(sections, bundles * groups_per_bundle, layout.padding)),
      builder.constant(real_data(type, {count_of(leaves)}, leaves))};
  const Expr rows = keys.extent(0);
  const Builder::ResultType result{type, {sections.size(), bundles, rows, width}};
  const std::int64_t trees = count_of(layout.trees);
  if (sections.size() == 1 && trees > 0 && trees <= most_trees_by_rows && !takes_extreme(forest.aggregate)) {
    return builder.call(row_routine(type), ceil_div(rows, runtime::trees_per_group), operands, {result},
                        {rows, keys.extent(1), trees, width})[0];
  }
  return builder.call(
      tree_routine(type), rows * (count_of(sections) * bundles), operands, {result},
      {rows, keys.extent(1), groups_per_bundle, width, takes_extreme(forest.aggregate) ? 1 : 0})[0];
}

}  // namespace

Tensor evaluate_forest(Builder& builder, const Forest& forest, const Tensor& features) {
  const bool extreme = takes_extreme(forest.aggregate);
  const double absent = extreme ? std::numeric_limits<float>::lowest() : 0;
  const Tensor partial = walk_bundles(builder, forest, features, absent);
  const bool apart = !partial.extent(0).is(1);
  const Tensor totals =
      builder.reduce(extreme ? Combine::max : Combine::sum, {features.extent(0), forest.targets},
                     {partial.extent(1)}, [&](const Index& kept, const Index& bundle) {
                       return partial({apart ? kept[1] : 0, bundle[0], kept[0], apart ? 0 : kept[1]});
                     });
  if (forest.aggregate == Aggregate::sum) return totals;
  return map_elements(builder, totals, [&](Expr total) {
    if (!extreme) return total / static_cast<double>(std::max<std::size_t>(forest.roots.size(), 1));
    return select(equal(total, absent), 0, forest.aggregate == Aggregate::min ? -total : total);
  });
}

}  // namespace onnx2cpp::ops
