// The tree ensembles: their attributes as a Forest, and its votes as their outputs.
#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "rmodel/ops/ml/forest.hpp"
#include "rmodel/ops/ml/scores.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {
namespace {

using Test = Forest::Test;

template <class List>
List with_length(List list, std::size_t length, const std::string& name) {
  if (list.size() != length)
    fail("the attribute '{}' has {} entries, but must have {}", name, list.size(), length);
  return list;
}

Ints int_list(const Node& node, const std::string& name, std::size_t length) {
  return with_length(node.ints_or(name, {}), length, name);
}

/// An enumeration's value from its number.
template <class Enumeration>
Enumeration numbered(std::int64_t number, Enumeration last, std::string_view role) {
  if (number < 0 || number > static_cast<std::int64_t>(last))
    fail("{} is {}, which is unknown", role, number);
  return static_cast<Enumeration>(number);
}

Test test_named(const std::string& name) {
  static const std::map<std::string, Test> tests{{"BRANCH_LEQ", Test::less_equal},
                                                 {"BRANCH_LT", Test::less},
                                                 {"BRANCH_GTE", Test::greater_equal},
                                                 {"BRANCH_GT", Test::greater},
                                                 {"BRANCH_EQ", Test::equal},
                                                 {"BRANCH_NEQ", Test::not_equal},
                                                 {"LEAF", Test::leaf}};
  const auto found = tests.find(name);
  if (found == tests.end()) fail("the mode '{}' is unknown", name);
  return found->second;
}

/// What both forms say alike of their nodes.
std::vector<Forest::Vertex> read_vertices(const Node& node, const std::vector<double>& thresholds) {
  const std::size_t count = thresholds.size();
  const Ints features = int_list(node, "nodes_featureids", count);
  const std::string missing_name = "nodes_missing_value_tracks_true";
  const Ints missing =
      node.ints_or(missing_name, {}).empty() ? Ints(count, 0) : int_list(node, missing_name, count);
  std::vector<Forest::Vertex> vertices;
  for (std::size_t position = 0; position < count; ++position) {
    vertices.push_back({.missing_is_true = missing[position] != 0,
                        .feature = features[position],
                        .values = {thresholds[position]}});
  }
  return vertices;
}

/// The older form, in which a node is known by its tree and its number, and a tree's first node is its root.
class NumberedNodes {
 public:
  NumberedNodes(const Node& node, Forest& forest) : node_(node), forest_(forest) {
    forest.vertices = read_vertices(node, reals_attribute(node, "nodes_values"));
    const std::size_t count = forest.vertices.size();
    const Ints trees = int_list(node, "nodes_treeids", count);
    const Ints numbers = int_list(node, "nodes_nodeids", count);
    std::set<std::int64_t> seen;
    for (std::size_t position = 0; position < count; ++position) {
      if (seen.insert(trees[position]).second) forest.roots.push_back(position);
      if (!positions_.emplace(std::pair{trees[position], numbers[position]}, position).second) {
        fail("tree {} has the node {} twice", trees[position], numbers[position]);
      }
    }
    const auto modes =
        with_length(node.attribute<std::vector<std::string>>("nodes_modes"), count, "nodes_modes");
    const Ints if_true = int_list(node, "nodes_truenodeids", count);
    const Ints if_false = int_list(node, "nodes_falsenodeids", count);
    for (std::size_t position = 0; position < count; ++position) {
      Forest::Vertex& vertex = forest.vertices[position];
      vertex.test = test_named(modes[position]);
      if (vertex.test == Test::leaf) continue;
      vertex.if_true = find(trees[position], if_true[position]);
      vertex.if_false = find(trees[position], if_false[position]);
    }
  }

  /// The attributes that list the votes start with "class" or "target".
  void read_votes(const std::string& prefix) {
    const std::vector<double> weights = reals_attribute(node_, prefix + "_weights");
    const Ints trees = int_list(node_, prefix + "_treeids", weights.size());
    const Ints numbers = int_list(node_, prefix + "_nodeids", weights.size());
    const Ints targets = int_list(node_, prefix + "_ids", weights.size());
    for (std::size_t vote = 0; vote < weights.size(); ++vote) {
      forest_.vertices[find(trees[vote], numbers[vote])].votes.push_back({targets[vote], weights[vote]});
    }
  }

 private:
  std::size_t find(std::int64_t tree, std::int64_t number) const {
    const auto found = positions_.find({tree, number});
    if (found == positions_.end()) fail("tree {} has no node {}", tree, number);
    return found->second;
  }

  const Node& node_;
  Forest& forest_;
  std::map<std::pair<std::int64_t, std::int64_t>, std::size_t> positions_;
};

Tensor with_base(Builder& builder, const Tensor& scores, const std::vector<double>& base) {
  if (base.empty()) return scores;
  const auto count = static_cast<std::int64_t>(base.size());
  builder.require_equal(count, scores.extent(1), "there must be one base value per target");
  const Tensor values = builder.constant(real_data(scores.type(), {count}, base));
  return builder.map(scores.type(), scores.shape(),
                     [&](const Index& index) { return scores(index) + values({index[1]}); });
}

Tensors tree_regressor(const Node& node) {
  Builder& builder = node.builder();
  using Aggregate = Forest::Aggregate;
  Forest forest{.targets = positive_attribute(node, "n_targets", 0)};
  forest.aggregate = choice_attribute<Aggregate>(node, "aggregate_function",
                                                 {{"SUM", Aggregate::sum},
                                                  {"AVERAGE", Aggregate::average},
                                                  {"MIN", Aggregate::min},
                                                  {"MAX", Aggregate::max}});
  NumberedNodes(node, forest).read_votes("target");
  const Tensor scores = with_base(builder, evaluate_forest(builder, forest, feature_rows(node)),
                                  reals_attribute(node, "base_values"));
  return {converted(builder, transformed(builder, scores, transform_attribute(node)), DType::float32)};
}

/// A classifier of two classes may vote for one alone, and then means the second.
Tensor lone_class_scores(const Node& node, Forest& forest) {
  bool is_positive = true;
  for (Forest::Vertex& vertex : forest.vertices) {
    for (Forest::Vote& vote : vertex.votes) {
      vote.target = 0;
      is_positive = is_positive && vote.weight >= 0;
    }
  }
  forest.targets = 1;
  std::vector<double> base = reals_attribute(node, "base_values");
  if (base.size() == 2) base.pop_back();
  const Tensor scores =
      with_base(node.builder(), evaluate_forest(node.builder(), forest, feature_rows(node)), base);
  const Transform transform = transform_attribute(node);
  return both_classes(node.builder(), scores,
                      transform == Transform::probit || (transform == Transform::none && is_positive));
}

Tensors tree_classifier(const Node& node) {
  Builder& builder = node.builder();
  const Ints labels = class_labels(node, "classlabels_int64s");
  Forest forest{.targets = static_cast<std::int64_t>(labels.size())};
  NumberedNodes(node, forest).read_votes("class");
  const Ints classes = node.ints_or("class_ids", {});
  const bool is_lone = labels.size() == 2 && std::set(classes.begin(), classes.end()).size() == 1;
  const Tensor scores = is_lone ? lone_class_scores(node, forest)
                                : with_base(builder, evaluate_forest(builder, forest, feature_rows(node)),
                                            reals_attribute(node, "base_values"));
  return {best_labels(builder, scores, labels),
          converted(builder, transformed(builder, scores, transform_attribute(node)), DType::float32)};
}

std::size_t position_in(std::int64_t position, std::size_t count) {
  if (position < 0 || position >= static_cast<std::int64_t>(count))
    fail("there is no node or leaf {}", position);
  return static_cast<std::size_t>(position);
}

/// The sets follow one another, each ended by NaN.
void read_members(const Node& node, Forest& forest) {
  const std::vector<double> members = node.has("membership_values")
                                          ? to_reals(node.attribute<TensorData>("membership_values"))
                                          : std::vector<double>();
  auto next = members.begin();
  for (Forest::Vertex& vertex : forest.vertices) {
    if (vertex.test != Test::member) continue;
    if (next == members.end()) fail("'membership_values' has too few sets");
    const auto end = std::find_if(next, members.end(), [](double value) { return std::isnan(value); });
    vertex.values.assign(next, end);
    next = end == members.end() ? end : end + 1;
  }
}

/// The newer form, which lists nodes and leaves apart.
Forest read_listed_nodes(const Node& node) {
  Forest forest{.vertices = read_vertices(node, to_reals(node.attribute<TensorData>("nodes_splits"))),
                .targets = positive_attribute(node, "n_targets", 0),
                .aggregate = numbered(node.int_or("aggregate_function", 1), Forest::Aggregate::max,
                                      "'aggregate_function'")};
  const std::size_t count = forest.vertices.size();
  const std::vector<double> weights = to_reals(node.attribute<TensorData>("leaf_weights"));
  const auto children = [&](const std::string& side) {
    const Ints numbers = int_list(node, "nodes_" + side + "nodeids", count);
    const Ints are_leaves = int_list(node, "nodes_" + side + "leafs", count);
    std::vector<std::size_t> positions;
    for (std::size_t position = 0; position < count; ++position) {
      positions.push_back(are_leaves[position] != 0 ? count + position_in(numbers[position], weights.size())
                                                    : position_in(numbers[position], count));
    }
    return positions;
  };
  const std::vector<std::size_t> if_true = children("true");
  const std::vector<std::size_t> if_false = children("false");
  const auto& modes = node.attribute<TensorData>("nodes_modes");
  if (modes.type() != DType::uint8 || modes.bytes().size() != count)
    fail("'nodes_modes' must hold one uint8 per node");
  for (std::size_t position = 0; position < count; ++position) {
    Forest::Vertex& vertex = forest.vertices[position];
    vertex.test = numbered(std::to_integer<std::int64_t>(modes.bytes()[position]), Test::member, "a mode");
    vertex.if_true = if_true[position];
    vertex.if_false = if_false[position];
  }
  read_members(node, forest);
  const Ints targets = int_list(node, "leaf_targetids", weights.size());
  for (std::size_t leaf = 0; leaf < weights.size(); ++leaf)
    forest.vertices.push_back({.votes = {{targets[leaf], weights[leaf]}}});
  for (const std::int64_t root : node.attribute<Ints>("tree_roots"))
    forest.roots.push_back(position_in(root, count));
  return forest;
}

Tensors tree_ensemble(const Node& node) {
  Builder& builder = node.builder();
  require_float(node.input(0));
  const Tensor scores = evaluate_forest(builder, read_listed_nodes(node), feature_rows(node));
  const Transform transform =
      numbered(node.int_or("post_transform", 0), Transform::probit, "'post_transform'");
  return {converted(builder, transformed(builder, scores, transform), node.input(0).type())};
}

}  // namespace

void add_tree_operators(OperatorTable& table) {
  table.add("ai.onnx.ml.TreeEnsemble",
            {1, 1,
             "aggregate_function leaf_targetids leaf_weights membership_values n_targets nodes_falseleafs "
             "nodes_falsenodeids nodes_featureids nodes_hitrates nodes_missing_value_tracks_true nodes_modes "
             "nodes_splits nodes_trueleafs nodes_truenodeids post_transform tree_roots"},
            tree_ensemble);
  table.add_general(
      "ai.onnx.ml.TreeEnsembleClassifier",
      {1, 1,
       "base_values base_values_as_tensor class_ids class_nodeids class_treeids class_weights "
       "class_weights_as_tensor classlabels_int64s classlabels_strings nodes_falsenodeids nodes_featureids "
       "nodes_hitrates nodes_hitrates_as_tensor nodes_missing_value_tracks_true nodes_modes nodes_nodeids "
       "nodes_treeids nodes_truenodeids nodes_values nodes_values_as_tensor post_transform"},
      classifier(tree_classifier));
  table.add(
      "ai.onnx.ml.TreeEnsembleRegressor",
      {1, 1,
       "aggregate_function base_values base_values_as_tensor n_targets nodes_falsenodeids nodes_featureids "
       "nodes_hitrates nodes_hitrates_as_tensor nodes_missing_value_tracks_true nodes_modes nodes_nodeids "
       "nodes_treeids nodes_truenodeids nodes_values nodes_values_as_tensor post_transform target_ids "
       "target_nodeids target_treeids target_weights target_weights_as_tensor"},
      tree_regressor);
}

}  // namespace onnx2cpp::ops
