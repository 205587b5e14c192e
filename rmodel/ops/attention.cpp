// ONNX's Attention, FlexAttention and RotaryEmbedding.
#include "rmodel/ops/attention.hpp"

#include <algorithm>

#include "rmodel/ops/broadcast.hpp"
#include "rmodel/ops/movement.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/scope.hpp"
#include "rmodel/ops/softmax.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {
namespace {

/// A matrix product per head, where each of `shared`'s heads serves as many consecutive heads of `left`.
Tensor product_per_head(Builder& builder, const Tensor& left, const Tensor& shared, bool transposed) {
  const Expr groups = shared.extent(1);
  const Expr members = left.extent(1) == groups ? Expr(1) : floor_div(left.extent(1), groups);
  const Expr columns = shared.extent(transposed ? 2 : 3);
  const auto term = [&](const Index& index, const Index& inner) {
    const Expr factor = left({index[0], index[1] * members + index[2], index[3], inner[0]});
    const Index entry = transposed ? Index{index[4], inner[0]} : Index{inner[0], index[4]};
    return factor * cast(factor.type(), shared(join({slice(index, 0, 2), entry})));
  };
  const Tensor sums = builder.reduce(Combine::sum, {left.extent(0), groups, members, left.extent(2), columns},
                                     {left.extent(3)}, term);
  return viewed(builder, sums, replaced(left.shape(), 3, columns));
}

std::optional<double> scale_of(const Node& node) {
  return node.has("scale") ? std::optional<double>(node.attribute<float>("scale")) : std::nullopt;
}

/// A mask that is shorter than the keys hides the rest of them. Before opset 24 one column broadcasts.
Tensor with_mask(const Node& node, const Tensor& scores) {
  Builder& builder = node.builder();
  const Tensor mask = node.input(3);
  if (mask.type() != DType::boolean) require_number(mask);
  require_least_rank(mask, 1, "attn_mask");
  const Expr width = node.opset() < 24 && mask.extent(-1).is(1) ? scores.extent(3) : mask.extent(-1);
  builder.require(width <= scores.extent(3), "attn_mask must not be longer than the keys");
  require_broadcast(builder, mask.shape(), replaced(scores.shape(), 3, width));
  const Shape covered = replaced(scores.shape(), 3, width);
  const Expr hidden = lowest(scores.type());
  return builder.map(scores.type(), scores.shape(), [&](const Index& index) {
    const Expr entry = read_broadcast(mask, index, covered);
    const Expr score = scores(index);
    if (entry.type() == DType::boolean) return masked(index[3] < width, select(entry, score, hidden), hidden);
    // Minus infinity hides even a score that is infinite or NaN.
    const Expr bias = cast(score.type(), entry);
    return masked(index[3] < width, select(equal(bias, hidden), hidden, score + bias), hidden);
  });
}

/// How many keys a query sees on one side of its own position. Empty for all.
std::optional<std::int64_t> window_size(const Node& node, const std::string& name) {
  const std::int64_t size = node.int_or(name, -1);
  if (size < -1) fail("the attribute '{}' is {}, but must be -1 or more", name, size);
  return size < 0 ? std::nullopt : std::optional(std::min(size, max_dimension));
}

/// Hides the keys that lie in a query's future or outside its window, and those that are padding.
Tensor with_limits(const Node& node, const Tensor& scores) {
  const Tensor lengths = node.optional_input(6);
  if (lengths.defined()) {
    if (node.has_input(4)) fail("nonpad_kv_seqlen and past_key can't be given together");
    require_integer(lengths);
    require_shape(node.builder(), lengths, {scores.extent(0)}, "nonpad_kv_seqlen");
  }
  const auto behind = window_size(node, "left_window_size");
  const auto ahead = node.int_or("is_causal", 0) != 0 ? 0 : window_size(node, "right_window_size");
  return only_visible(node.builder(), scores, [&](const Index& index) {
    Expr visible = true;
    Expr position = index[2] + (node.has_input(4) ? node.input(4).extent(2) : Expr(0));
    if (lengths.defined()) {
      // The last query stands at the last key that isn't padding.
      const Expr length = cast(DType::int64, lengths({index[0]}));
      visible = index[3] < length;
      position = position + length - scores.extent(2);
    }
    if (behind) visible = visible && index[3] >= position - *behind;
    if (ahead) visible = visible && index[3] <= position + *ahead;
    return visible;
  });
}

Tensors attention(const Node& node) {
  Builder& builder = node.builder();
  if (node.has_input(4) != node.has_input(5)) fail("past_key and past_value must be given together");
  const Tensor query = input_with_heads(node, 0, "q_num_heads");
  const Tensor key = after_past(node, 4, input_with_heads(node, 1, "kv_num_heads"));
  const Tensor value = after_past(node, 5, input_with_heads(node, 2, "kv_num_heads"));

  const Tensor scores = attention_scores(builder, query, key, scale_of(node));
  const Tensor capped = soft_capped(node, scores);
  const Tensor biased = with_limits(node, node.has_input(3) ? with_mask(node, capped) : capped);
  const bool wide =
      node.has("softmax_precision") && type_attribute(node, "softmax_precision") == DType::float64;
  const Tensor shares =
      softmax_of_visible(builder, wide ? converted(builder, biased, DType::float64) : biased, {3});
  const Tensor result = mixed_values(builder, converted(builder, shares, scores.type()), key, value);

  const Tensors stages{scores, capped, biased, shares};
  const auto stage = static_cast<std::size_t>(node.int_or("qk_matmul_output_mode", 0));
  if (stage >= stages.size()) fail("the attribute 'qk_matmul_output_mode' must be 0, 1, 2 or 3");
  return {like_first_input(node, result), key, value, converted(builder, stages[stage], query.type())};
}

/// Passes a tensor through the graph that an attribute holds, if the node has it.
Tensor modified(const Node& node, const std::string& name, const Tensor& tensor) {
  if (!node.has(name)) return tensor;
  const Values results = lower_subgraph(node, subgraph(node, name), {tensor});
  if (results.size() != 1) fail("the graph '{}' must have one output", name);
  const std::string role = fmt::format("the output of '{}'", name);
  const Tensor result = as_tensor(results.front(), role);
  require_same_type({tensor, result});
  require_shape(node.builder(), result, tensor.shape(), role);
  return result;
}

Tensors flex_attention(const Node& node) {
  Builder& builder = node.builder();
  for (const Tensor& input : node.inputs()) require_rank(input, 4, "each input");
  const Tensor scores = attention_scores(builder, node.input(0), node.input(1), scale_of(node));
  const DType type =
      node.has("softmax_precision") ? type_attribute(node, "softmax_precision") : scores.type();
  if (!is_float(type) || storage_type(type) != type)
    fail("the attribute 'softmax_precision' must name a float of 16 bits or more");
  const Tensor shares = softmax(builder, modified(node, "score_mod", converted(builder, scores, type)), {3});
  return {like_first_input(
      node, mixed_values(builder, modified(node, "prob_mod", shares), node.input(1), node.input(2)))};
}

Tensors rotary_embedding(const Node& node) {
  Builder& builder = node.builder();
  const Tensor input = input_with_heads(node, 0, "num_heads");
  const bool partial = node.int_or("rotary_embedding_dim", 0) != 0;
  const Expr features = partial ? Expr(positive_attribute(node, "rotary_embedding_dim", 0)) : input.extent(3);
  const Shape tokens{input.extent(0), input.extent(2)};
  const auto angles = [&](const Tensor& cache) {
    require_rank(cache, node.has_input(3) ? 2 : 3, "a cache");
    builder.require_equal(cache.extent(-1) * 2, features,
                          "a cache must have one value per pair of rotated features");
    if (!node.has_input(3)) return broadcast_to(builder, cache, join({tokens, {cache.extent(-1)}}));
    require_integer(node.input(3));
    return angles_at(builder, cache, tokens, broadcast_to(builder, node.input(3), tokens));
  };
  const Tensor cosines = angles(node.input(1));
  const Tensor sines = angles(node.input(2));
  return {
      like_first_input(node, rotated(builder, input, cosines, sines, node.int_or("interleaved", 0) != 0))};
}

}  // namespace

Tensor split_heads(Builder& builder, const Tensor& packed, std::int64_t heads) {
  require_rank(packed, 3, "a tensor with its heads side by side");
  builder.require(equal(floor_mod(packed.extent(2), heads), 0),
                  fmt::format("the number of heads, {}, must divide the hidden size", heads));
  const Expr features = floor_div(packed.extent(2), heads);
  return builder.map(packed.type(), {packed.extent(0), heads, packed.extent(1), features},
                     [&](const Index& index) {
                       return packed({index[0], index[2], index[1] * features + index[3]});
                     });
}

Tensor merged_heads(Builder& builder, const Tensor& tensor) {
  return viewed(builder, transposed(builder, tensor, {0, 2, 1, 3}),
                {tensor.extent(0), tensor.extent(2), tensor.extent(1) * tensor.extent(3)});
}

Tensor input_with_heads(const Node& node, std::size_t position, const std::string& heads_attribute) {
  const Tensor input = node.input(position);
  require_float(input);
  if (input.rank() == 4) return input;
  if (input.rank() != 3) fail("input {} must have rank 3 or 4", position);
  return split_heads(node.builder(), input, positive_attribute(node, heads_attribute, 0));
}

Tensor like_first_input(const Node& node, const Tensor& result) {
  const Tensor typed = converted(node.builder(), result, node.input(0).type());
  return node.input(0).rank() == 4 ? typed : merged_heads(node.builder(), typed);
}

Tensor after_past(const Node& node, std::size_t position, const Tensor& current) {
  return node.has_input(position) ? concatenated(node.builder(), {node.input(position), current}, 2)
                                  : current;
}

Tensor attention_scores(Builder& builder, const Tensor& query, const Tensor& key,
                        std::optional<double> scale) {
  require_float(query);
  require_same_type({query, key});
  require_shape(builder, key, {query.extent(0), key.extent(1), key.extent(2), query.extent(3)}, "the keys");
  builder.require(key.extent(1) > 0 && equal(floor_mod(query.extent(1), key.extent(1)), 0),
                  "the number of key heads must divide that of query heads");
  return map_elements(builder, product_per_head(builder, query, key, true), [&](Expr score) {
    return score * (scale ? like(score, *scale) : like(score, 1) / sqrt(cast(score.type(), query.extent(3))));
  });
}

std::optional<double> nonzero_scale(const Node& node) {
  return node.float_or("scale", 0) != 0 ? scale_of(node) : std::nullopt;
}

Tensor with_bias(const Node& node, std::size_t position, const Tensor& scores) {
  if (!node.has_input(position)) return scores;
  require_float(node.input(position));
  const Tensor bias = broadcast_to(node.builder(), node.input(position), scores.shape());
  return node.builder().map(scores.type(), scores.shape(), [&](const Index& index) {
    return scores(index) + cast(scores.type(), bias(index));
  });
}

Tensor soft_capped(const Node& node, const Tensor& scores) {
  const double cap = node.float_or("softcap", 0);
  if (!(cap > 0)) return scores;
  return map_elements(node.builder(), scores, [&](Expr score) { return tanh(score / cap) * cap; });
}

Tensor only_visible(Builder& builder, const Tensor& scores, const Builder::Element& is_visible) {
  return builder.map(scores.type(), scores.shape(), [&](const Index& index) {
    return select(is_visible(index), scores(index), lowest(scores.type()));
  });
}

Tensor mixed_values(Builder& builder, const Tensor& shares, const Tensor& key, const Tensor& value) {
  require_float(value);
  require_shape(builder, value, replaced(key.shape(), 3, value.extent(3)), "the values");
  return product_per_head(builder, shares, value, false);
}

Tensor angles_at(Builder& builder, const Tensor& cache, const Shape& tokens,
                 const Builder::Element& position) {
  require_rank(cache, 2, "a cache");
  return builder.map(cache.type(), join({tokens, {cache.extent(1)}}), [&](const Index& index) {
    return cache({checked(cast(DType::int64, position(slice(index, 0, 2))), cache.extent(0)), index[2]});
  });
}

Tensor rotated(Builder& builder, const Tensor& input, const Tensor& cosines, const Tensor& sines,
               bool interleaved) {
  require_same_type({input, cosines, sines});
  require_shape(builder, sines, cosines.shape(), "the sines");
  const Expr pairs = cosines.extent(2);
  builder.require(pairs * 2 <= input.extent(3), "the rotated features must not outnumber those of a head");

  // The two features of a pair get an axis of their own, which keeps every index affine.
  const Shape split = interleaved ? Shape{pairs, 2} : Shape{2, pairs};
  const std::size_t member = interleaved ? 4 : 3;
  const Tensor turned =
      builder.map(input.type(), join({slice(input.shape(), 0, 3), split}), [&](const Index& index) {
        const auto feature = [&](Expr which) {
          return input(
              join({slice(index, 0, 3), {linearize(slice(replaced(index, member, which), 3), split)}}));
        };
        const Index angle = erased(erased(index, member), 1);
        const Expr sign = cast(compute_type(input.type()), index[member] * 2 - 1);
        return feature(index[member]) * cosines(angle) + feature(1 - index[member]) * sign * sines(angle);
      });
  const Tensor front = viewed(builder, turned, replaced(input.shape(), 3, pairs * 2));
  if (front.extent(3) == input.extent(3)) return front;
  return concatenated(builder, {front, narrowed(builder, input, 3, pairs * 2, input.extent(3) - pairs * 2)},
                      3);
}

void add_attention_operators(OperatorTable& table) {
  table.add("Attention",
            {3, 7,
             "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size "
             "scale softcap softmax_precision"},
            attention);
  table.add("ai.onnx.preview.FlexAttention", {3, 3, "prob_mod scale score_mod softmax_precision"},
            flex_attention);
  table.add("RotaryEmbedding", {3, 4, "interleaved num_heads rotary_embedding_dim"}, rotary_embedding);
}

}  // namespace onnx2cpp::ops
