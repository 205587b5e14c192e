// RNN, GRU and LSTM. The product of the whole input is taken before the loop, which leaves each step one
// product of the state (two in a GRU that resets first) and element-wise work.
#include <cstdint>
#include <utility>

#include "rmodel/ops/gate_activations.hpp"
#include "rmodel/ops/movement.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/quantize.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {
namespace {

enum CellInput : std::uint8_t {
  x_input,
  w_input,
  r_input,
  cell_bias_input,
  lengths_input,
  state_input,
  peephole_input = 7,
  w_scale_input,  ///< A zero point follows each scale.
  r_scale_input = 10
};

/// ONNX Runtime's LSTM with 8-bit weights, which it stores transposed.
bool is_quantized(const Node& node) { return node.source().type == "DynamicQuantizeLSTM"; }

/// What the weights multiply. A quantized layer first rounds it to 256 levels.
Tensor as_factor(const Node& node, const Tensor& real) {
  if (!is_quantized(node)) return real;
  const Quantization spanning = spanning_quantization(node.builder(), real);
  return dequantized(node.builder(), quantized(node.builder(), DType::uint8, real, spanning), spanning);
}

/// What the cell of one direction sees in one time step. States are [batch, hidden].
struct Cell {
  const Node& node;
  Builder& builder;
  Expr hidden;
  Tensor recurrence;  ///< [gates * hidden, hidden]
  Tensor bias;        ///< Those of the input, then those of the state. May be undefined, like the next.
  Tensor peepholes;
  const GateActivation* activations;
  /// The input's share of all gates, biases included: [batch, gates * hidden].
  Builder::Element from_input;
  /// Makes a state's next value. Its element may read that state only at its own index.
  std::function<Tensor(const Tensor& state, const Builder::Element& element)> advance;

  Index of_gate(const Index& index, int gate) const { return {index[0], hidden * gate + index[1]}; }

  Expr activate(std::size_t activation, Expr value) const {
    if (!node.has("clip")) return activations[activation](value);
    const double limit = node.attribute<float>("clip");
    return activations[activation](clamp(value, -limit, limit));
  }

  /// state * R^T, for the gates in [first, first + count).
  Tensor times_recurrence(const Tensor& state, int first, int count) const {
    const Tensor weights = narrowed(builder, recurrence, 0, hidden * first, hidden * count);
    const Tensor factor = as_factor(node, state);
    return builder.reduce(Combine::sum, {state.extent(0), hidden * count}, {hidden},
                          [&](const Index& kept, const Index& reduced) {
                            return factor({kept[0], reduced[0]}) * weights({kept[1], reduced[0]});
                          });
  }
};

Tensors rnn_step(const Cell& cell, const Tensors& states) {
  const Tensor from_state = cell.times_recurrence(states[0], 0, 1);
  return {cell.advance(states[0], [&](const Index& index) {
    return cell.activate(0, cell.from_input(index) + from_state(index));
  })};
}

bool resets_last(const Node& node) {
  return node.source().type == "GRU" && node.int_or("linear_before_reset", 0) != 0;
}

Tensors gru_step(const Cell& cell, const Tensors& states) {
  enum Gate : std::uint8_t { update, reset, candidate };
  const Tensor& state = states[0];
  const Tensor from_state = cell.times_recurrence(state, 0, resets_last(cell.node) ? 3 : 2);
  const auto gate = [&](const Index& index, Gate which) {
    return cell.activate(
        0, cell.from_input(cell.of_gate(index, which)) + from_state(cell.of_gate(index, which)));
  };
  Builder::Element recurrent_share = [&](const Index& index) {
    const Expr product = from_state(cell.of_gate(index, candidate));
    return gate(index, reset) *
           (cell.bias.defined() ? product + cell.bias({cell.hidden * 5 + index[1]}) : product);
  };
  if (!resets_last(cell.node)) {
    const Tensor damped = cell.builder.map(
        state.type(), state.shape(), [&](const Index& index) { return gate(index, reset) * state(index); });
    recurrent_share = cell.times_recurrence(damped, candidate, 1);
  }
  return {cell.advance(state, [&](const Index& index) {
    const Expr proposed =
        cell.activate(1, cell.from_input(cell.of_gate(index, candidate)) + recurrent_share(index));
    const Expr kept = gate(index, update);
    return (1.0 - kept) * proposed + kept * state(index);
  })};
}

Tensors lstm_step(const Cell& cell, const Tensors& states) {
  enum Gate : std::uint8_t { input, output, forget, candidate };
  const Tensor from_state = cell.times_recurrence(states[0], 0, 4);
  const auto total = [&](const Index& index, Gate which) {
    return cell.from_input(cell.of_gate(index, which)) + from_state(cell.of_gate(index, which));
  };
  const auto gate = [&](const Index& index, Gate which, const Tensor& memory) {
    if (!cell.peepholes.defined()) return cell.activate(0, total(index, which));
    return cell.activate(
        0, total(index, which) + cell.peepholes({cell.of_gate(index, which)[1]}) * memory(index));
  };
  const Tensor memory = cell.advance(states[1], [&](const Index& index) {
    const Expr admitted = gate(index, input, states[1]);
    const Expr kept =
        cell.node.int_or("input_forget", 0) != 0 ? 1.0 - admitted : gate(index, forget, states[1]);
    return kept * states[1](index) + admitted * cell.activate(1, total(index, candidate));
  });
  return {cell.advance(states[0],
                       [&](const Index& index) {
                         return gate(index, output, memory) * cell.activations[2](memory(index));
                       }),
          memory};
}

struct Kind {
  int gates;
  std::size_t states;
  std::vector<std::string> activations;
  Tensors (*step)(const Cell&, const Tensors&);
};

/// One node, with its operands checked, in the compute type, and with time or direction as their first axis.
class Layer {
 public:
  Layer(const Node& node, const Kind& kind) : node_(node), builder_(node.builder()), kind_(kind) {
    require_float(node.input(x_input));
    require_rank(node.input(x_input), 3, "X");
    require_rank(node.input(r_input), 3, "R");
    batch_first_ = node.int_or("layout", 0) != 0;
    backward_ = choice_attribute<std::vector<bool>>(
        node, "direction", {{"forward", {false}}, {"reverse", {true}}, {"bidirectional", {false, true}}});
    activations_ = gate_activations(node, kind.activations, backward_.size());
    type_ = compute_type(node.input(x_input).type());
    input_matrices_ = matrices(w_input);
    state_matrices_ = matrices(r_input);
    hidden_ =
        node.has("hidden_size") ? positive_attribute(node, "hidden_size", 0) : state_matrices_.extent(2);
    sequence_ = as_factor(node, relaid(converted(builder_, node.input(x_input), type_)));
    check_operands();
  }

  Tensors build() {
    Tensors histories;
    std::vector<Tensors> finals(kind_.states);
    for (std::size_t direction = 0; direction < backward_.size(); ++direction) {
      Tensors states = initial_states(direction);
      histories.push_back(run_direction(direction, states));
      for (std::size_t state = 0; state < states.size(); ++state)
        finals[state].push_back(final_state(states[state]));
    }
    const Tensor history = stacked(builder_, histories, 1);
    Tensors outputs{batch_first_ ? with_axis_moved(builder_, history, 2, 0) : history};
    for (const Tensors& state : finals) outputs.push_back(relaid(stacked(builder_, state, 0)));
    for (Tensor& output : outputs) output = converted(builder_, output, node_.input(x_input).type());
    return outputs;
  }

 private:
  /// Converts between the node's layout and ours, either way.
  Tensor relaid(const Tensor& tensor) const {
    return batch_first_ ? transposed(builder_, tensor, {1, 0, 2}) : tensor;
  }

  Expr batch() const { return sequence_.extent(1); }

  /// W or R as ONNX has them: [direction, gates * hidden, depth].
  Tensor matrices(std::size_t position) const {
    if (!is_quantized(node_)) return node_.input(position);
    require_rank(node_.input(position), 3, "the weights");
    const auto per_gate = [&](const Tensor& parameter) {
      require_least_rank(parameter, 1, "a scale or zero point");
      return viewed(builder_, parameter, join({parameter.shape(), Shape(parameter.rank() == 1 ? 2 : 1, 1)}));
    };
    const std::size_t scale = position == w_input ? w_scale_input : r_scale_input;
    return dequantized(builder_, transposed(builder_, node_.input(position), {0, 2, 1}),
                       {per_gate(node_.input(scale)), per_gate(node_.input(scale + 1))});
  }

  Tensor operand(std::size_t position) const {
    return position == w_input   ? input_matrices_
           : position == r_input ? state_matrices_
                                 : node_.input(position);
  }

  void check_operands() {
    const auto check = [&](std::size_t position, const Shape& shape, std::string_view role) {
      if (!node_.has_input(position)) return;
      if (position != lengths_input) require_same_type({node_.input(x_input), operand(position)});
      require_shape(builder_, operand(position), shape, role);
    };
    const Expr directions = backward_.size();
    check(w_input, {directions, hidden_ * kind_.gates, sequence_.extent(2)}, "W");
    check(r_input, {directions, hidden_ * kind_.gates, hidden_}, "R");
    check(cell_bias_input, {directions, hidden_ * kind_.gates * 2}, "B");
    check(lengths_input, {batch()}, "sequence_lens");
    check(peephole_input, {directions, hidden_ * 3}, "P");
    for (std::size_t state = 0; state < kind_.states; ++state) {
      check(state_input + state,
            batch_first_ ? Shape{batch(), directions, hidden_} : Shape{directions, batch(), hidden_},
            "an initial state");
    }
    if (!node_.has_input(lengths_input)) return;
    const Tensor given = node_.input(lengths_input);
    require_integer(given);
    lengths_ = builder_.map(DType::int64, {batch()}, [&](const Index& index) {
      return checked(cast(DType::int64, given(index)), sequence_.extent(0) + 1);
    });
  }

  Tensor weights(std::size_t position, std::size_t direction) const {
    return converted(builder_, taken(builder_, operand(position), 0, direction), type_);
  }
  Tensor optional_weights(std::size_t position, std::size_t direction) const {
    return node_.has_input(position) ? weights(position, direction) : Tensor();
  }

  Tensors initial_states(std::size_t direction) const {
    Tensors states;
    for (std::size_t position = state_input; position < state_input + kind_.states; ++position) {
      states.push_back(
          node_.has_input(position)
              ? converted(builder_, taken(builder_, node_.input(position), batch_first_ ? 1 : 0, direction),
                          type_)
              : filled(builder_, type_, {batch(), hidden_}, 0));
    }
    return states;
  }

  /// An empty sequence ends in zeros, as in ONNX Runtime.
  Tensor final_state(const Tensor& state) const {
    if (!lengths_.defined()) return state;
    return builder_.map(type_, state.shape(), [&](const Index& index) {
      return select(lengths_({index[0]}) > 0, state(index), 0);
    });
  }

  /// X * W^T, and every bias that can be added before the state's share: [time, batch, gates * hidden].
  Tensor input_share(const Tensor& matrix, const Tensor& bias) const {
    const Expr width = matrix.extent(0);
    const Tensor product =
        builder_.reduce(Combine::sum, replaced(sequence_.shape(), 2, width), {matrix.extent(1)},
                        [&](const Index& kept, const Index& reduced) {
                          return sequence_(replaced(kept, 2, reduced[0])) * matrix({kept[2], reduced[0]});
                        });
    if (!bias.defined()) return product;
    const Expr joined = resets_last(node_) ? hidden_ * 2 : width;
    const Tensor sum = builder_.map(type_, {width}, [&](const Index& index) {
      return bias(index) + select(index[0] < joined, bias({width + index[0]}), 0);
    });
    return builder_.map(type_, product.shape(),
                        [&](const Index& index) { return product(index) + sum({index[2]}); });
  }

  Expr is_running(Expr step, Expr row) const { return lengths_.defined() ? step < lengths_({row}) : true; }

  /// The time that a row is at. Past its length, a row goes on forward, to fill its history with zeros.
  Expr time_of(std::size_t direction, Expr step, Expr row) const {
    if (!backward_[direction]) return step;
    const Expr length = lengths_.defined() ? lengths_({row}) : sequence_.extent(0);
    return select(is_running(step, row), length - 1 - step, step);
  }

  /// Takes the states to their final values, and gives the history of the first: [time, batch, hidden].
  Tensor run_direction(std::size_t direction, Tensors& states) const {
    Cell cell{node_,
              builder_,
              hidden_,
              weights(r_input, direction),
              optional_weights(cell_bias_input, direction),
              optional_weights(peephole_input, direction),
              &activations_[direction * kind_.activations.size()]};
    const Tensor from_input = input_share(weights(w_input, direction), cell.bias);
    const Shape history_shape = replaced(sequence_.shape(), 2, hidden_);

    // A streaming model takes one step per call, which needs no loop.
    if (history_shape[0].is(1) && !lengths_.defined()) {
      cell.from_input = [&](const Index& index) { return from_input(join({{0}, index})); };
      cell.advance = [&](const Tensor& state, const Builder::Element& element) {
        return builder_.map(type_, state.shape(), element);
      };
      states = kind_.step(cell, states);
      return viewed(builder_, states[0], history_shape);
    }

    for (Tensor& state : states) {
      const Tensor initial = std::exchange(state, builder_.variable(type_, {batch(), hidden_}));
      builder_.assign(state, initial);
    }
    const Tensor history = builder_.variable(type_, history_shape);
    builder_.loop(history_shape[0], {}, [&](Expr step) {
      const auto timed = [&](const Index& index) {
        return join({{time_of(direction, step, index[0])}, index});
      };
      cell.from_input = [&](const Index& index) { return from_input(timed(index)); };
      cell.advance = [&](const Tensor& state, const Builder::Element& element) {
        builder_.assign(state, [&](const Index& index) {
          return select(is_running(step, index[0]), element(index), state(index));
        });
        return state;
      };
      kind_.step(cell, states);
      builder_.update(history, Combine::replace, states[0].shape(), [&](const Index& index) {
        return Builder::Update{timed(index), select(is_running(step, index[0]), states[0](index), 0)};
      });
    });
    return history;
  }

  const Node& node_;
  Builder& builder_;
  const Kind& kind_;
  bool batch_first_;
  std::vector<bool> backward_;  ///< By direction.
  std::vector<GateActivation> activations_;
  DType type_;
  Tensor input_matrices_;
  Tensor state_matrices_;
  Expr hidden_;
  Tensor sequence_;  ///< [time, batch, features]
  Tensor lengths_;   ///< Undefined if all rows are whole.
};

}  // namespace

void add_recurrent_operators(OperatorTable& table) {
  const auto add_layer = [&](const std::string& name, std::size_t most_inputs,
                             const std::string& own_attributes, const Kind& kind) {
    const std::string shared = "activation_alpha activation_beta activations clip direction hidden_size ";
    table.add(name, {3, most_inputs, shared + own_attributes},
              [=](const Node& node) { return Layer(node, kind).build(); });
  };
  add_layer("RNN", 6, "layout output_sequence", {1, 1, {"Tanh"}, rnn_step});
  add_layer("GRU", 6, "layout linear_before_reset output_sequence", {3, 1, {"Sigmoid", "Tanh"}, gru_step});
  const Kind lstm{4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstm_step};
  add_layer("LSTM", 8, "input_forget layout output_sequence", lstm);
  add_layer("com.microsoft.DynamicQuantizeLSTM", 12, "input_forget", lstm);
}

}  // namespace onnx2cpp::ops
