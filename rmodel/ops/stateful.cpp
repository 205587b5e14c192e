// The layers of linear-time sequence models, which carry a state from one call to the next.
#include <cstdint>
#include <string_view>

#include "rmodel/ops/attention.hpp"
#include "rmodel/ops/movement.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {
namespace {

Tensors causal_conv_with_state(const Node& node) {
  Builder& builder = node.builder();
  const Tensor input = node.input(0);
  const Tensor weights = node.input(1);
  const Tensor bias = node.optional_input(2);
  require_float(input);
  require_same_type({input, weights, bias});
  require_rank(input, 3, "the input");
  const Expr taps = weights.extent(-1);
  require_shape(builder, weights, {input.extent(1), 1, taps}, "the weights");
  builder.require(taps > 0, "the kernel must not be empty");
  if (bias.defined()) require_shape(builder, bias, {input.extent(1)}, "the bias");
  const bool gated =
      choice_attribute<bool>(node, "activation", {{"none", false}, {"silu", true}, {"swish", true}});
  const std::int64_t dilation = positive_attribute(node, "dilation", 1);

  const Shape state = replaced(input.shape(), 2, (taps - 1) * dilation);
  const Tensor past = node.has_input(3) ? node.input(3) : filled(builder, input.type(), state, 0);
  require_shape(builder, past, state, "past_state");
  const Tensor samples = concatenated(builder, {past, input}, 2);
  const Tensor sums =
      builder.reduce(Combine::sum, input.shape(), {taps}, [&](const Index& index, const Index& tap) {
        return samples(replaced(index, 2, index[2] + tap[0] * dilation)) * weights({index[1], 0, tap[0]});
      });
  const Tensor output = builder.map(input.type(), sums.shape(), [&](const Index& index) {
    const Expr value = bias.defined() ? sums(index) + bias({index[1]}) : sums(index);
    return gated ? value * sigmoid(value) : value;
  });
  return {output, narrowed(builder, samples, 2, input.extent(2), state[2])};
}

/// A state is [batch, head, key feature, value feature]. The operands are [batch, head, token, feature].
class LinearAttention {
 public:
  explicit LinearAttention(const Node& node) : node_(node), builder_(node.builder()) {
    const std::int64_t query_heads = positive_attribute(node, "q_num_heads", 0);
    const std::int64_t key_heads = positive_attribute(node, "kv_num_heads", 0);
    const bool has_value_heads = node.int_or("v_num_heads", 0) != 0;
    heads_ = has_value_heads ? positive_attribute(node, "v_num_heads", 0) : key_heads;
    if (query_heads % key_heads != 0 || heads_ % key_heads != 0 ||
        (has_value_heads && query_heads != key_heads))
      fail("kv_num_heads must divide q_num_heads; or equal it, and divide v_num_heads");
    heads_per_key_ = heads_ / key_heads;
    queries_per_head_ = query_heads / key_heads;

    require_float(node.input(0));
    require_same_type(
        {node.input(0), node.input(1), node.input(2), node.optional_input(4), node.optional_input(5)});
    query_ = split_heads(builder_, node.input(0), query_heads);
    key_ = split_heads(builder_, node.input(1), key_heads);
    value_ = split_heads(builder_, node.input(2), heads_);
    require_shape(builder_, key_, replaced(query_.shape(), 1, key_heads), "the keys");
    require_shape(builder_, value_, {key_.extent(0), heads_, key_.extent(2), value_.extent(3)}, "the values");
    read_gates();
  }

  Tensors build() const {
    const Shape shape{key_.extent(0), heads_, key_.extent(3), value_.extent(3)};
    const Tensor past = node_.has_input(3) ? node_.input(3) : filled(builder_, query_.type(), shape, 0);
    require_float(past);
    require_shape(builder_, past, shape, "past_state");
    const Expr tokens = key_.extent(2);
    const Tensor state = builder_.variable(compute_type(query_.type()), shape);
    const Tensor outputs =
        builder_.variable(state.type(), {shape[0], tokens, heads_, queries_per_head_, shape[3]});
    const Tensor history =
        node_.has_output(2) ? builder_.variable(state.type(), inserted(shape, 1, tokens)) : Tensor();
    builder_.assign(state, past);
    builder_.loop(tokens, {}, [&](Expr token) {
      const auto record = [&](const Tensor& target, const Tensor& values) {
        builder_.update(target, Combine::replace, values.shape(), [&](const Index& index) {
          return Builder::Update{inserted(index, 1, token), values(index)};
        });
      };
      advance(state, token);
      record(outputs, answers(state, token));
      if (history.defined()) record(history, state);
    });
    const Tensor packed =
        viewed(builder_, outputs, {shape[0], tokens, shape[3] * heads_ * queries_per_head_});
    return {converted(builder_, packed, query_.type()), converted(builder_, state, past.type()),
            history.defined() ? converted(builder_, history, past.type()) : history};
  }

 private:
  void read_gates() {
    struct Rule {
      bool decays;
      bool corrects;
    };
    const auto rule = choice_attribute<Rule>(node_, "update_rule",
                                             {{"gated_delta", {true, true}},
                                              {"linear", {false, false}},
                                              {"gated", {true, false}},
                                              {"delta", {false, true}}});
    if (node_.has_input(4) != rule.decays || node_.has_input(5) != rule.corrects)
      fail("the input 'decay' goes with the gated rules, and 'beta' with the delta rules");
    const auto gate = [&](const Tensor& given, Expr narrow, Expr wide, std::string_view role) {
      require_shape(builder_, given, {key_.extent(0), key_.extent(2), given.extent(-1)}, role);
      builder_.require(
          equal(given.extent(2), narrow) || equal(given.extent(2), wide),
          fmt::format("the last extent of {} must be {} or {}", role, to_string(narrow), to_string(wide)));
      return given;
    };
    if (rule.decays)
      decay_ = split_heads(builder_, gate(node_.input(4), heads_, key_.extent(3) * heads_, "decay"), heads_);
    if (rule.corrects) rate_ = gate(node_.input(5), 1, heads_, "beta");
  }

  Expr key(const Index& index, Expr token, Expr feature) const {
    return key_({index[0], floor_div(index[1], heads_per_key_), token, feature});
  }

  void advance(const Tensor& state, Expr token) const {
    if (decay_.defined()) {
      builder_.assign(state, [&](const Index& index) {
        return state(index) * exp(decay_({index[0], index[1], token, min(index[2], decay_.extent(3) - 1)}));
      });
    }
    Tensor news = taken(builder_, value_, 2, token);
    if (rate_.defined()) {
      const Tensor recalled = builder_.reduce(
          Combine::sum, news.shape(), {key_.extent(3)}, [&](const Index& index, const Index& feature) {
            return key(index, token, feature[0]) * state(inserted(index, 2, feature[0]));
          });
      news = builder_.map(state.type(), news.shape(), [&](const Index& index) {
        return rate_({index[0], token, min(index[1], rate_.extent(2) - 1)}) * (news(index) - recalled(index));
      });
    }
    builder_.assign(state, [&](const Index& index) {
      return state(index) + key(index, token, index[2]) * news(erased(index, 2));
    });
  }

  /// [batch, head, query of that head, value feature]
  Tensor answers(const Tensor& state, Expr token) const {
    const Expr depth = key_.extent(3);
    const Tensor sums = builder_.reduce(
        Combine::sum, replaced(state.shape(), 2, queries_per_head_), {depth},
        [&](const Index& index, const Index& feature) {
          const Expr head = floor_div(index[1], heads_per_key_) * queries_per_head_ + index[2];
          return query_({index[0], head, token, feature[0]}) * state(replaced(index, 2, feature[0]));
        });
    const double scale = node_.float_or("scale", 0);
    return builder_.map(sums.type(), sums.shape(), [&](const Index& index) {
      return scale != 0 ? sums(index) * scale : sums(index) / sqrt(cast(sums.type(), depth));
    });
  }

  const Node& node_;
  Builder& builder_;
  std::int64_t heads_;  ///< Of the values and the state.
  std::int64_t heads_per_key_;
  std::int64_t queries_per_head_;
  Tensor query_;
  Tensor key_;
  Tensor value_;
  Tensor decay_;  ///< A logarithm, for each key feature or for all. May be undefined, like the next.
  Tensor rate_;   ///< [batch, token, head or 1]
};

}  // namespace

void add_stateful_operators(OperatorTable& table) {
  table.add("CausalConvWithState", {2, 4, "activation dilation"}, causal_conv_with_state);
  table.add("LinearAttention", {3, 6, "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads"},
            [](const Node& node) { return LinearAttention(node).build(); });
}

}  // namespace onnx2cpp::ops
