// Attention and RotaryEmbedding. Both work on [batch, head, token, feature].
#include "rmodel/ops/broadcast.hpp"
#include "rmodel/ops/movement.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/softmax.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {
namespace {

/// An input as [batch, head, token, feature]. One of rank 3 holds its heads side by side in its last axis.
Tensor with_heads(const Node& node, std::size_t position, const std::string& heads_attribute) {
  Builder& builder = node.builder();
  const Tensor input = node.input(position);
  require_float(input);
  if (input.rank() == 4) return input;
  if (input.rank() != 3) fail("input {} must have rank 3 or 4", position);
  const std::int64_t heads = positive_attribute(node, heads_attribute, 0);
  builder.require(equal(floor_mod(input.extent(2), heads), 0),
                  fmt::format("the attribute '{}' must divide the hidden size", heads_attribute));
  const Expr features = floor_div(input.extent(2), heads);
  return builder.map(input.type(), {input.extent(0), heads, input.extent(1), features},
                     [&](const Index& index) {
                       return input({index[0], index[2], index[1] * features + index[3]});
                     });
}

/// A result in the rank and type of the first input.
Tensor like_first_input(const Node& node, const Tensor& result) {
  Builder& builder = node.builder();
  const Tensor typed = converted(builder, result, node.input(0).type());
  if (node.input(0).rank() == 4) return typed;
  return viewed(builder, transposed(builder, typed, {0, 2, 1, 3}),
                {result.extent(0), result.extent(2), result.extent(1) * result.extent(3)});
}

Tensor after_past(const Node& node, std::size_t position, const Tensor& current) {
  return node.has_input(position) ? concatenated(node.builder(), {node.input(position), current}, 2)
                                  : current;
}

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

Tensor scaled_scores(const Node& node, const Tensor& query, const Tensor& key) {
  return map_elements(node.builder(), product_per_head(node.builder(), query, key, true), [&](Expr score) {
    if (node.has("scale")) return score * node.attribute<float>("scale");
    return score * (like(score, 1) / sqrt(cast(score.type(), query.extent(3))));
  });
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
    const Expr value =
        entry.type() == DType::boolean ? select(entry, score, hidden) : score + cast(score.type(), entry);
    return masked(index[3] < width, value, hidden);
  });
}

/// Hides the keys that lie in a query's future, and those that are padding.
Tensor with_limits(const Node& node, const Tensor& scores) {
  const Tensor lengths = node.optional_input(6);
  if (lengths.defined()) {
    require_integer(lengths);
    require_shape(node.builder(), lengths, {scores.extent(0)}, "nonpad_kv_seqlen");
  }
  const Expr past = node.has_input(4) ? node.input(4).extent(2) : Expr(0);
  return node.builder().map(scores.type(), scores.shape(), [&](const Index& index) {
    Expr visible = node.int_or("is_causal", 0) != 0 ? index[3] <= index[2] + past : Expr(true);
    if (lengths.defined()) visible = visible && index[3] < cast(DType::int64, lengths({index[0]}));
    return select(visible, scores(index), lowest(scores.type()));
  });
}

Tensors attention(const Node& node) {
  Builder& builder = node.builder();
  if (node.has_input(4) != node.has_input(5)) fail("past_key and past_value must be given together");
  const Tensor query = with_heads(node, 0, "q_num_heads");
  const Tensor key = after_past(node, 4, with_heads(node, 1, "kv_num_heads"));
  const Tensor value = after_past(node, 5, with_heads(node, 2, "kv_num_heads"));
  require_same_type({query, key});
  require_shape(builder, key, {query.extent(0), key.extent(1), key.extent(2), query.extent(3)}, "the keys");
  require_shape(builder, value, replaced(key.shape(), 3, value.extent(3)), "the values");
  builder.require(key.extent(1) > 0 && equal(floor_mod(query.extent(1), key.extent(1)), 0),
                  "the number of key heads must divide that of query heads");

  const Tensor scores = scaled_scores(node, query, key);
  const Tensor biased = with_limits(node, node.has_input(3) ? with_mask(node, scores) : scores);
  const double cap = node.float_or("softcap", 0);
  const Tensor capped =
      cap > 0 ? map_elements(builder, biased, [&](Expr score) { return tanh(score / cap) * cap; }) : biased;
  const bool wide =
      node.has("softmax_precision") && type_attribute(node, "softmax_precision") == DType::float64;
  const Tensor shares = softmax(builder, wide ? converted(builder, capped, DType::float64) : capped, {3});
  const Tensor result = product_per_head(builder, converted(builder, shares, scores.type()), value, false);

  const Tensors stages{scores, biased, capped, shares};
  const auto stage = static_cast<std::size_t>(node.int_or("qk_matmul_output_mode", 0));
  if (stage >= stages.size()) fail("the attribute 'qk_matmul_output_mode' must be 0, 1, 2 or 3");
  return {like_first_input(node, result), key, value, converted(builder, stages[stage], query.type())};
}

/// A cache of cosines or sines as [batch, token, pair], which may be 1 in the first two.
Tensor angles_per_token(const Node& node, std::size_t position, const Shape& shape) {
  Builder& builder = node.builder();
  const Tensor cache = node.input(position);
  const Tensor places = node.optional_input(3);
  require_same_type({node.input(0), cache});
  require_rank(cache, places.defined() ? 2 : 3, "a cache");
  builder.require_equal(cache.extent(-1), shape[2],
                        "a cache must have one value per pair of rotated features");
  if (!places.defined()) return broadcast_to(builder, cache, shape);
  require_integer(places);
  const Tensor tokens = broadcast_to(builder, places, slice(shape, 0, 2));
  return builder.map(cache.type(), shape, [&](const Index& index) {
    return cache({checked(cast(DType::int64, tokens(slice(index, 0, 2))), cache.extent(0)), index[2]});
  });
}

Tensors rotary_embedding(const Node& node) {
  Builder& builder = node.builder();
  const Tensor input = with_heads(node, 0, "num_heads");
  const bool partial = node.int_or("rotary_embedding_dim", 0) != 0;
  const Expr rotated = partial ? Expr(positive_attribute(node, "rotary_embedding_dim", 0)) : input.extent(3);
  builder.require(equal(floor_mod(rotated, 2), 0) && rotated <= input.extent(3),
                  "the number of rotated features must be even, and at most the size of a head");
  const Expr pairs = floor_div(rotated, 2);
  const Tensor cosines = angles_per_token(node, 1, {input.extent(0), input.extent(2), pairs});
  const Tensor sines = angles_per_token(node, 2, {input.extent(0), input.extent(2), pairs});
  const bool interleaved = node.int_or("interleaved", 0) != 0;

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
  if (!partial) return {like_first_input(node, front)};
  const Tensor rest = narrowed(builder, input, 3, rotated, input.extent(3) - rotated);
  return {like_first_input(node, concatenated(builder, {front, rest}, 3))};
}

}  // namespace

void add_attention_operators(OperatorTable& table) {
  table.add(
      "Attention",
      {3, 7, "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision"},
      attention);
  table.add("RotaryEmbedding", {3, 4, "interleaved num_heads rotary_embedding_dim"}, rotary_embedding);
}

}  // namespace onnx2cpp::ops
