// What ONNX Runtime's transformer optimizer makes of attention and embeddings.
#include "rmodel/ops/attention.hpp"
#include "rmodel/ops/broadcast.hpp"
#include "rmodel/ops/matmul.hpp"
#include "rmodel/ops/movement.hpp"
#include "rmodel/ops/normalization.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/softmax.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {
namespace {

/// Whether a mask lets a query see a key. It is [batch, key] or [batch, query, key] with 0 for padding, or
/// else each sample's end and then, if it is twice as long, each sample's start.
Builder::Element visibility(Builder& builder, const Tensor& mask, const Shape& scores) {
  require_integer(mask);
  const Expr batch = scores[0];
  if (mask.rank() == 1) {
    const Expr has_starts = equal(mask.extent(0), batch * 2);
    builder.require(equal(mask.extent(0), batch) || has_starts || equal(mask.extent(0), batch * 3 + 2),
                    "a mask of lengths must have 1 or 2 entries per sample, or 3 and 2 more");
    return [=](const Index& index) {
      const Expr start = masked(has_starts, cast(DType::int64, mask({batch + index[0]})), 0);
      return index[3] >= start && index[3] < cast(DType::int64, mask({index[0]}));
    };
  }
  if (mask.rank() != 2 && mask.rank() != 3) fail("the mask must have rank 1, 2 or 3");
  const Axes axes = mask.rank() == 2 ? Axes{0, 3} : Axes{0, 2, 3};
  const Tensor whole = broadcast_to(builder, mask, pick(scores, axes));
  return [=](const Index& index) { return whole(pick(index, axes)) > 0; };
}

/// Padding only lowers a score, so a query that sees nothing else sees the padding.
Tensor with_padding_lowered(const Node& node, std::size_t position, const Tensor& scores) {
  if (!node.has_input(position)) return scores;
  const Builder::Element is_visible = visibility(node.builder(), node.input(position), scores.shape());
  const double penalty = node.float_or("mask_filter_value", -10000);
  return node.builder().map(scores.type(), scores.shape(), [&](const Index& index) {
    return select(is_visible(index), scores(index), scores(index) + penalty);
  });
}

struct Attended {
  Tensor output;
  Tensor scores;
};

/// Both operators have the bias of the scores at position 5. The keys begin with `past` earlier ones.
Attended attend(const Node& node, const Tensors& heads, Expr past, std::size_t mask_position) {
  Builder& builder = node.builder();
  const Tensor products = attention_scores(builder, heads[0], heads[1], nonzero_scale(node));
  Tensor scores = with_padding_lowered(node, mask_position, with_bias(node, 5, products));
  if (node.int_or("unidirectional", 0) != 0) {
    scores = only_visible(builder, scores, [&](const Index& index) {
      return index[3] <= past + index[2] || equal(products.extent(2), 1);
    });
  }
  const Tensor mixed = mixed_values(builder, softmax(builder, scores, {3}), heads[1], heads[2]);
  return {merged_heads(builder, converted(builder, mixed, heads[0].type())),
          converted(builder, scores, heads[0].type())};
}

Tensors projected_attention(const Node& node) {
  Builder& builder = node.builder();
  refuse_attribute(node, "do_rotary");
  refuse_attribute(node, "past_present_share_buffer");
  require_rank(node.input(0), 3, "the input");
  const Tensor projected = gemm(builder, node.input(0), node.input(1), node.optional_input(2), {});
  const Shape widths = node.has("qkv_hidden_sizes") ? to_shape(node.attribute<Ints>("qkv_hidden_sizes"))
                                                    : Shape(3, floor_div(projected.extent(2), 3));
  if (widths.size() != 3) fail("the attribute 'qkv_hidden_sizes' must have three values");
  Tensors heads = split(builder, projected, 2, widths);
  for (Tensor& part : heads) part = split_heads(builder, part, positive_attribute(node, "num_heads", 0));

  const Tensor past = node.optional_input(4);
  if (past.defined()) {
    require_rank(past, 5, "the past");
    builder.require_equal(past.extent(0), 2, "the past must hold keys and values");
    for (const std::size_t part : {1, 2})
      heads[part] = concatenated(builder, {taken(builder, past, 0, part - 1), heads[part]}, 2);
  }
  return {attend(node, heads, past.defined() ? past.extent(3) : 0, 3).output,
          node.has_output(1) ? stacked(builder, {heads[1], heads[2]}, 0) : Tensor()};
}

/// Queries, keys and values. An input of rank 5 holds several: [batch, token, head, which, feature].
Tensors separate_heads(const Node& node) {
  Builder& builder = node.builder();
  Tensors heads;
  for (std::size_t position = 0; position < 3 && heads.size() < 3; ++position) {
    const Tensor input = node.input(position);
    if (input.rank() != 5) {
      heads.push_back(input_with_heads(node, position, "num_heads"));
      continue;
    }
    builder.require_equal(input.extent(3), 3 - position, "a packed input must hold all that follow it");
    for (std::size_t which = 0; heads.size() < 3; ++which)
      heads.push_back(transposed(builder, taken(builder, input, 3, which), {0, 2, 1, 3}));
  }
  if (!node.has_input(3)) return heads;

  std::vector<Expr> widths;
  for (const Tensor& part : heads) widths.push_back(part.extent(1) * part.extent(3));
  require_rank(node.input(3), 1, "the bias");
  require_same_type({heads[0], heads[1], heads[2], node.input(3)});
  const Tensors biases = split(builder, node.input(3), 0, widths);
  // Keys and values of rank 4 come from a cache, and have their bias already.
  const std::size_t count = node.has_input(1) && node.input(1).rank() == 4 ? 1 : 3;
  for (std::size_t position = 0; position < count; ++position) {
    const Tensor part = heads[position];
    heads[position] = builder.map(part.type(), part.shape(), [&](const Index& index) {
      return part(index) + biases[position]({index[1] * part.extent(3) + index[3]});
    });
  }
  return heads;
}

Tensors multi_head_attention(const Node& node) {
  if (node.has_input(8) || node.has_input(9)) fail("a cache that past and present share isn't supported");
  if (node.has_input(6) != node.has_input(7)) fail("past_key and past_value must be given together");
  const Tensors given = separate_heads(node);
  const Tensors heads{given[0], after_past(node, 6, given[1]), after_past(node, 7, given[2])};
  const Attended result = attend(node, heads, heads[1].extent(2) - given[1].extent(2), 4);
  return {result.output, heads[1], heads[2], result.scores};
}

Tensors embed_layer_norm(const Node& node) {
  Builder& builder = node.builder();
  const Tensor words = node.input(0);
  require_rank(words, 2, "input_ids");
  require_rank(node.input(2), 2, "the word embedding");
  const Expr width = node.input(2).extent(1);
  const auto embedding = [&](std::size_t ids_position, std::size_t table_position) -> Builder::Element {
    const Tensor table = node.input(table_position);
    require_same_type({node.input(2), table});
    require_shape(builder, table, {table.extent(0), width}, "each embedding");
    if (!node.has_input(ids_position)) {
      builder.require(words.extent(1) <= table.extent(0), "there are more tokens than position embeddings");
      return [=](const Index& index) { return table(slice(index, 1)); };
    }
    require_integer(node.input(ids_position));
    const Tensor ids = broadcast_to(builder, node.input(ids_position), words.shape());
    return [=](const Index& index) {
      return table({checked(cast(DType::int64, ids(slice(index, 0, 2))), table.extent(0)), index[2]});
    };
  };
  std::vector<Builder::Element> terms{embedding(0, 2), embedding(8, 3)};
  if (node.has_input(1)) terms.push_back(embedding(1, 4));
  const Tensor sum =
      builder.map(node.input(2).type(), join({words.shape(), {width}}), [&](const Index& index) {
        const Expr placed = terms[0](index) + terms[1](index);
        return terms.size() > 2 ? placed + terms[2](index) : placed;
      });

  const Tensor mask = node.optional_input(7);
  if (mask.defined()) require_shape(builder, mask, words.shape(), "the mask");
  const Tensor lengths = builder.reduce(
      Combine::sum, {words.extent(0)}, {words.extent(1)}, [&](const Index& row, const Index& token) {
        return cast(DType::int32, mask.defined() ? equal(mask(join({row, token})), 1) : Expr(false));
      });
  return {layer_norm(builder, sum, node.input(5), node.input(6), 2, node.float_or("epsilon", 1e-12F)).output,
          lengths, sum};
}

/// The positions are [batch, token], or one number from which they count on.
Tensors rotary_embedding_by_position(const Node& node) {
  Builder& builder = node.builder();
  refuse_attribute(node, "is_packed_batching");
  if (node.float_or("scale", 1) != 1) fail("the attribute 'scale' isn't supported, unless it is 1");
  const Tensor given = node.input(0);
  const Tensor positions = node.input(1);
  require_integer(positions);
  require_rank(node.input(2), 2, "a cache");
  Tensor input = given;
  if (given.rank() == 3 && node.int_or("num_heads", 0) == 0) {
    const auto heads = floor_div(given.extent(2), max(node.input(2).extent(1) * 2, 1)).as_int();
    if (heads.value_or(0) == 0) fail("the attribute 'num_heads' is missing");
    input = split_heads(builder, given, *heads);
  } else {
    input = input_with_heads(node, 0, "num_heads");
  }
  const Shape tokens{input.extent(0), input.extent(2)};
  const Expr start = positions.rank() < 2 ? only_element(builder, positions, "the first position") : Expr();
  if (!start.defined()) require_shape(builder, positions, tokens, "position_ids");
  const Expr features = node.int_or("rotary_embedding_dim", 0) != 0
                            ? positive_attribute(node, "rotary_embedding_dim", 0)
                            : input.extent(3);
  const auto angles = [&](const Tensor& cache) {
    require_rank(cache, 2, "a cache");
    builder.require_equal(cache.extent(1) * 2, features,
                          "a cache must have one value per pair of rotated features");
    return angles_at(builder, cache, tokens, [&](const Index& index) {
      return start.defined() ? cast(DType::int64, start) + index[1] : positions(index);
    });
  };
  const Tensor cosines = angles(node.input(2));
  const Tensor sines = angles(node.input(3));
  return {
      like_first_input(node, rotated(builder, input, cosines, sines, node.int_or("interleaved", 0) != 0))};
}

}  // namespace

void add_transformer_operators(OperatorTable& table) {
  table.add("com.microsoft.Attention",
            {2, 7,
             "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes "
             "rotary_embedding_dim scale unidirectional"},
            projected_attention);
  table.add("com.microsoft.MultiHeadAttention", {1, 10, "mask_filter_value num_heads scale unidirectional"},
            multi_head_attention);
  table.add("com.microsoft.EmbedLayerNormalization", {7, 9, "epsilon mask_index_type"}, embed_layer_norm);
  table.add("com.microsoft.RotaryEmbedding",
            {4, 4, "interleaved is_packed_batching num_heads rotary_embedding_dim scale"},
            rotary_embedding_by_position);
}

}  // namespace onnx2cpp::ops
