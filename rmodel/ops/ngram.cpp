// TfIdfVectorizer on integer tokens.
#include <algorithm>

#include "rmodel/ops/axes.hpp"
#include "rmodel/ops/movement.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/strings.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {
namespace {

enum class Weighting : std::uint8_t { counts, weights, both };

/// The pool's n-grams of one length.
struct Grams {
  std::int64_t length;
  std::int64_t count;
  std::int64_t first_token;
  std::int64_t first_gram;
};

std::vector<Grams> grams_of(const Node& node, const Tensor& pool) {
  Ints bounds = node.attribute<Ints>("ngram_counts");
  bounds.push_back(pool.size().as_int().value());
  if (bounds.front() < 0 || !std::is_sorted(bounds.begin(), bounds.end())) {
    fail("the attribute 'ngram_counts' must hold ascending positions in the pool");
  }
  std::vector<Grams> result;
  std::int64_t total = 0;
  for (std::size_t group = 0; group + 1 < bounds.size(); ++group) {
    const auto length = static_cast<std::int64_t>(group) + 1;
    const std::int64_t tokens = bounds[group + 1] - bounds[group];
    if (tokens % length != 0) fail("the pool's {}-grams have {} tokens", length, tokens);
    result.push_back({length, tokens / length, bounds[group], total});
    total += tokens / length;
  }
  if (total != std::ssize(node.attribute<Ints>("ngram_indexes"))) {
    fail("the attribute 'ngram_indexes' must have a value for each of the {} n-grams", total);
  }
  return result;
}

Tensor list_attribute(const Node& node, const std::string& name) {
  const Ints& values = node.attribute<Ints>(name);
  return node.builder().constant(TensorData::of(DType::int64, {std::ssize(values)}, values));
}

/// How often each n-gram occurs in each row, at any distance between its tokens: [rows..., n-gram].
Tensor occurrences(const Node& node, const Tensor& tokens, const Tensor& pool, const Grams& grams) {
  const std::size_t last = tokens.rank() - 1;
  const Expr width = tokens.extent(-1);
  const std::int64_t skips = node.attribute<std::int64_t>("max_skip_count");
  if (skips < 0) fail("the attribute 'max_skip_count' must not be negative");
  const Expr distances = grams.length == 1 ? Expr(1) : min(width, skips) + 1;
  const auto matches = [&](const Index& index, const Index& reduced) {
    const auto place = [&](std::int64_t step) { return reduced[1] + (reduced[0] + 1) * step; };
    Expr same = true;
    for (std::int64_t step = 0; step < grams.length; ++step) {
      const Expr wanted = pool({grams.first_token + index[last] * grams.length + step});
      same = same && equal(cast(DType::int64, tokens(replaced(index, last, place(step)))), wanted);
    }
    return cast(DType::float32, masked(place(grams.length - 1) < width, same, false));
  };
  return node.builder().reduce(Combine::sum, replaced(tokens.shape(), last, grams.count), {distances, width},
                               matches);
}

/// One for each n-gram of the pool, in its order.
Tensor weights_of(const Node& node, std::size_t count) {
  const std::vector<float> values =
      node.has("weights") ? node.attribute<std::vector<float>>("weights") : std::vector<float>(count, 1);
  if (values.size() != count)
    fail("the attribute 'weights' must have a value for each of the {} n-grams", count);
  return node.builder().constant(TensorData::of(DType::float32, {std::ssize(values)}, values));
}

std::pair<Tensor, Tensor> tokens_and_pool(const Node& node) {
  if (!node.has("pool_strings")) return {node.input(0), list_attribute(node, "pool_int64s")};
  const Strings pool = string_list(node.builder(), node.attribute<Texts>("pool_strings"));
  return {positions_among(node.builder(), string_input(node, 0), *pool.table), pool.positions};
}

Tensors tf_idf_vectorizer(const Node& node) {
  Builder& builder = node.builder();
  const auto [tokens, pool] = tokens_and_pool(node);
  require_integer(tokens);
  require_least_rank(tokens, 1, "the input");
  const std::int64_t shortest = positive_attribute(node, "min_gram_length", 0);
  const std::int64_t longest = positive_attribute(node, "max_gram_length", 0);
  const Ints& listed = node.attribute<Ints>("ngram_indexes");
  const auto [least, greatest] = std::minmax_element(listed.begin(), listed.end());
  if (listed.empty() || *least < 0 || *greatest >= max_dimension) {
    fail("the attribute 'ngram_indexes' must hold positions in the output");
  }
  const Tensor targets = list_attribute(node, "ngram_indexes");
  const auto weighting = choice_attribute<Weighting>(
      node, "mode", {{"TF", Weighting::counts}, {"IDF", Weighting::weights}, {"TFIDF", Weighting::both}});
  const Tensor weights = weighting == Weighting::counts ? Tensor() : weights_of(node, listed.size());
  const std::size_t last = tokens.rank() - 1;
  Tensor counts = filled(builder, DType::float32, replaced(tokens.shape(), last, *greatest + 1), 0.0);
  for (const Grams& grams : grams_of(node, pool)) {
    if (grams.count == 0 || grams.length < shortest || grams.length > longest) continue;
    const Tensor found = occurrences(node, tokens, pool, grams);
    const Combine combine = weighting == Weighting::weights ? Combine::replace : Combine::sum;
    counts = builder.scatter(counts, combine, found.shape(), [&](const Index& index) -> Builder::Update {
      const Expr gram = grams.first_gram + index[last];
      const Index target = replaced(index, last, targets({gram}));
      if (weighting == Weighting::weights) return {target, weights({gram}), found(index) > 0.0};
      return {target, weights.defined() ? found(index) * weights({gram}) : found(index)};
    });
  }
  return {counts};
}

}  // namespace

void add_ngram_operators(OperatorTable& table) {
  table.add("TfIdfVectorizer",
            {1, 1,
             "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes pool_int64s "
             "pool_strings weights"},
            tf_idf_vectorizer);
}

}  // namespace onnx2cpp::ops
