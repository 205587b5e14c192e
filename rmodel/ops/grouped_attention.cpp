// ONNX Runtime's GroupQueryAttention. Each sample has its own number of tokens in the cache, with padding
// after.
#include "rmodel/ops/attention.hpp"
#include "rmodel/ops/broadcast.hpp"
#include "rmodel/ops/movement.hpp"
#include "rmodel/ops/normalization.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/softmax.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {
namespace {

enum GroupedInput : std::uint8_t {
  past_key_input = 3,
  past_value_input,
  last_position_input,
  total_length_input,
  cosines_input,
  sines_input,
  positions_input,
  bias_input,
  sink_input,
  key_scale_input,
  value_scale_input,
  query_norm_input,
  key_norm_input,
  query_lengths_input
};

/// Queries, keys and values, which may all stand side by side in the first input.
Tensors given_heads(const Node& node) {
  Builder& builder = node.builder();
  const std::int64_t queries = positive_attribute(node, "num_heads", 0);
  const std::int64_t keys = positive_attribute(node, "kv_num_heads", 0);
  if (!node.has_input(1))
    return split(builder, split_heads(builder, node.input(0), queries + 2 * keys), 1, {queries, keys, keys});
  Tensors heads{split_heads(builder, node.input(0), queries), split_heads(builder, node.input(1), keys),
                split_heads(builder, node.input(2), keys)};
  require_shape(builder, heads[1], replaced(heads[0].shape(), 1, keys), "the new keys");
  require_shape(builder, heads[2], heads[1].shape(), "the new values");
  return heads;
}

Tensor normalized(const Node& node, const Tensor& heads, std::size_t position, const std::string& epsilon) {
  if (!node.has_input(position)) return heads;
  return rms_norm(node.builder(), heads, node.input(position), 3,
                  node.float_or(epsilon, node.float_or("qk_norm_epsilon", 1e-6F)));
}

class Cache {
 public:
  Cache(const Node& node, Expr batch, Expr tokens) : node_(node), builder_(node.builder()), tokens_(tokens) {
    if (node.has_input(past_key_input) != node.has_input(past_value_input))
      fail("past_key and past_value must be given together");
    if (node.has_input(past_key_input)) require_rank(node.input(past_key_input), 4, "past_key");
    const Expr room = node.has_input(past_key_input) ? node.input(past_key_input).extent(2) : 0;
    require_integer(node.input(total_length_input));
    builder_.require_equal(node.input(total_length_input).size(), 1,
                           "total_sequence_length must be one number");
    total_ = builder_.measure(builder_.traced_element(node.input(total_length_input), 0), room + tokens);
    capacity_ = max(total_, room);

    const Tensor last = per_sample(last_position_input, batch);
    const Tensor fresh =
        node.has_input(query_lengths_input) ? per_sample(query_lengths_input, batch) : Tensor();
    ends_ = map_elements(builder_, last, [&](Expr position) { return checked(position, total_) + 1; });
    starts_ = builder_.map(DType::int64, {batch}, [&](const Index& sample) {
      return checked(max(ends_(sample) - (fresh.defined() ? fresh(sample) : tokens), 0), room + 1);
    });
  }

  Expr total() const { return total_; }
  /// Where a sample's new tokens begin and end.
  Expr start(Expr sample) const { return starts_({sample}); }
  Expr end(Expr sample) const { return ends_({sample}); }

  Tensor with_new(std::size_t past_position, const Tensor& fresh) const {
    const Tensor past = node_.optional_input(past_position);
    require_same_type({fresh, past});
    if (past.defined())
      require_shape(builder_, past, replaced(fresh.shape(), 2, node_.input(past_key_input).extent(2)),
                    "the past");
    return builder_.map(fresh.type(), replaced(fresh.shape(), 2, capacity_), [&](const Index& index) {
      const Expr token = index[2] - start(index[0]);
      const Expr later = masked(in_range(token, tokens_), fresh(replaced(index, 2, token)), 0);
      return past.defined() ? masked(token < 0 && index[2] < past.extent(2), past(index), later) : later;
    });
  }

 private:
  Tensor per_sample(std::size_t position, Expr batch) const {
    const Tensor lengths = node_.input(position);
    require_integer(lengths);
    builder_.require_equal(lengths.size(), batch, "there must be one length per sample");
    return converted(builder_, viewed(builder_, lengths, {batch}), DType::int64);
  }

  const Node& node_;
  Builder& builder_;
  Expr tokens_;
  Expr total_;
  Expr capacity_;
  Tensor starts_;
  Tensor ends_;
};

Tensor with_rotation(const Node& node, const Cache& cache, const Tensor& heads) {
  if (node.int_or("do_rotary", 0) == 0) return heads;
  Builder& builder = node.builder();
  const Shape tokens{heads.extent(0), heads.extent(2)};
  const Tensor given = node.optional_input(positions_input);
  if (given.defined()) require_shape(builder, given, tokens, "position_ids");
  if (given.defined() && given.type() != DType::int64) fail("position_ids must be int64");
  // A first prompt heeds only the first of the given positions.
  const Expr is_prompt = node.has_input(query_lengths_input) ? Expr(false) : equal(cache.total(), tokens[1]);
  const auto position = [&](const Index& index) {
    if (!given.defined()) return cache.start(index[0]) + index[1];
    return select(is_prompt, given({0, 0}) + index[1], given(index));
  };
  const Tensor cosines = angles_at(builder, node.input(cosines_input), tokens, position);
  const Tensor sines = angles_at(builder, node.input(sines_input), tokens, position);
  return rotated(builder, heads, cosines, sines, node.int_or("rotary_interleaved", 0) != 0);
}

/// A smooth softmax has one more score, 0 or the head's sink, whose share goes to no value.
Tensor shares_of(const Node& node, const Tensor& scores) {
  Builder& builder = node.builder();
  const Tensor sinks = node.optional_input(sink_input);
  if (!sinks.defined() && node.int_or("smooth_softmax", 0) != 1)
    return softmax_of_visible(builder, scores, {3});
  if (sinks.defined()) require_shape(builder, sinks, {scores.extent(1)}, "head_sink");
  const Tensor extra = builder.map(scores.type(), replaced(scores.shape(), 3, 1), [&](const Index& index) {
    return sinks.defined() ? sinks({index[1]}) : Expr(0);
  });
  return narrowed(builder, softmax(builder, concatenated(builder, {scores, extra}, 3), {3}), 3, 0,
                  scores.extent(3));
}

Tensors group_query_attention(const Node& node) {
  Builder& builder = node.builder();
  refuse_attribute(node, "sliding_window_cache");
  refuse_attribute(node, "qk_output");
  if (node.string_or("k_quant_type", "NONE") != "NONE" || node.string_or("v_quant_type", "NONE") != "NONE")
    fail("a quantized cache isn't supported");
  const Tensors given = given_heads(node);
  const Cache cache(node, given[0].extent(0), given[0].extent(2));
  const Tensor query =
      with_rotation(node, cache, normalized(node, given[0], query_norm_input, "q_norm_epsilon"));
  const Tensor key = cache.with_new(
      past_key_input,
      with_rotation(node, cache, normalized(node, given[1], key_norm_input, "k_norm_epsilon")));
  const Tensor value = cache.with_new(past_value_input, given[2]);

  const Tensor used_key = narrowed(builder, key, 2, 0, cache.total());
  const Tensor scores = with_bias(
      node, bias_input, soft_capped(node, attention_scores(builder, query, used_key, nonzero_scale(node))));
  const std::int64_t window = std::min(node.int_or("local_window_size", -1), max_dimension);
  const Tensor visible = only_visible(builder, scores, [&](const Index& index) {
    const Expr own = cache.start(index[0]) + index[2];
    const Expr is_filled = index[3] < cache.end(index[0]);
    const Expr is_earlier = node.int_or("causal", 1) != 0 ? index[3] <= own : Expr(true);
    return is_filled && is_earlier && (window < 0 ? Expr(true) : index[3] > own - window);
  });
  const Tensor mixed = mixed_values(builder, shares_of(node, visible), used_key,
                                    narrowed(builder, value, 2, 0, cache.total()));
  return {like_first_input(node, mixed), key, value};
}

}  // namespace

void add_grouped_attention_operators(OperatorTable& table) {
  table.add(
      "com.microsoft.GroupQueryAttention",
      {7, 17,
       "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads local_window_size "
       "num_heads q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved scale sliding_window_cache "
       "smooth_softmax softcap v_quant_type"},
      group_query_attention);
}

}  // namespace onnx2cpp::ops
