#include "rmodel/ops/loop.hpp"

#include <algorithm>
#include <optional>

#include "rmodel/graph/limits.hpp"
#include "rmodel/ir/traverse.hpp"
#include "rmodel/ops/advice.hpp"
#include "rmodel/ops/axes.hpp"
#include "rmodel/ops/loop_growing.hpp"
#include "rmodel/ops/movement.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/scope.hpp"
#include "rmodel/ops/sizes.hpp"

namespace onnx2cpp::ops {
namespace {

constexpr std::int64_t most_unrolled = 4096;

/// A loop whose state lives in variables.
class RolledLoop {
 public:
  RolledLoop(const Node& node, const LoopSpecification& loop)
      : node_(node), builder_(node.builder()), loop_(loop) {
    for (const Value& value : loop.start.carried) {
      const auto* tensor = std::get_if<Tensor>(&value);
      if (tensor == nullptr) refuse_varying(node, loop, "the loop carries " + describe(value));
      state_.push_back(builder_.variable(tensor->type(), tensor->shape()));
      builder_.assign(state_.back(), *tensor);
    }
    if (loop.stops_early) {
      resume_ = scalar_variable(DType::boolean, loop.start.resume);
      done_ = scalar_variable(DType::int64, 0);
    }
    plan_trips();
  }

  LoopState build() {
    builder_.loop(trips_, resume_, [&](Expr iteration) { build_iteration(iteration); });
    LoopState result{{state_.begin(), state_.end()}, stacks_};
    if (stacks_.empty() || !resume_.defined()) return result;
    const Expr count = builder_.measure(done_({}), capacity_);
    for (Tensor& stack : result.scanned) stack = narrowed(builder_, stack, 0, 0, count);
    return result;
  }

 private:
  Tensor scalar_variable(DType type, Expr value) {
    const Tensor variable = builder_.variable(type, {});
    builder_.assign(variable, [&](const Index&) { return value; });
    return variable;
  }

  void plan_trips() {
    const Expr trips = max(loop_.trips, 0);
    if (trips.is_size() && !is_endless(trips)) {
      trips_ = capacity_ = trips;
      if (const auto bound = user_bound(node_); bound && resume_.defined()) capacity_ = min(trips, *bound);
    } else if (const auto most = likely_bound(builder_, trips); most && !user_bound(node_)) {
      trips_ = capacity_ = builder_.measure(trips, *most);
    } else if (loop_.scan_count == 0) {
      trips_ = as_size(builder_, min(trips, max_dimension), max_dimension);
    } else if (const auto bound = user_bound(node_); !bound) {
      refuse_unbounded(node_, node_.output_count() - 1, loop_.controls);
    } else if (resume_.defined()) {
      // One iteration more than fits, so that a loop that is cut short fails.
      capacity_ = *bound;
      trips_ = as_size(builder_, min(trips, *bound + 1), *bound + 1);
    } else {
      trips_ = capacity_ = builder_.measure(trips, *bound);
    }
  }

  void build_iteration(Expr iteration) {
    LoopState next = loop_.body(iteration, {state_.begin(), state_.end()});
    for (const Tensor& scanned : next.scanned) stack(scanned, iteration);
    if (resume_.defined()) {
      builder_.assign(resume_, [&](const Index&) { return next.resume; });
      builder_.assign(done_, [&](const Index&) { return iteration + 1; });
    }
    Tensors values;
    for (std::size_t position = 0; position < state_.size(); ++position) {
      values.push_back(next_state(state_[position], next.carried[position], iteration));
    }
    for (std::size_t position = 0; position < state_.size(); ++position) {
      if (values[position].buffer() != state_[position].buffer())
        builder_.assign(state_[position], values[position]);
    }
  }

  void stack(const Tensor& scanned, Expr iteration) {
    const Shape shape = scanned.shape();
    for (const Expr extent : shape) {
      if (varies_with(extent, iteration))
        refuse_varying(node_, loop_, "a scan output has the shape " + to_string(shape));
    }
    stacks_.push_back(builder_.variable(scanned.type(), join({{capacity_}, shape})));
    const Expr slot = capacity_ == trips_ ? iteration : checked(iteration, capacity_);
    builder_.update(stacks_.back(), Combine::replace, shape, [&](const Index& index) {
      return Builder::Update{join({{slot}, index}), scanned(index)};
    });
  }

  /// What a variable holds next, safe from the writes to the other variables.
  Tensor next_state(const Tensor& variable, const Value& value, Expr iteration) {
    const Tensor next = as_tensor(value, "a carried value");
    require_same_type({variable, next});
    if (!may_be_tied(variable.shape(), next.shape(), iteration)) {
      refuse_varying(node_, loop_,
                     fmt::format("a carried value goes from {} to {}", describe(variable), describe(next)));
    }
    require_shape(builder_, next, variable.shape(), "a carried value");
    const auto is_other = [&](const Tensor& other) {
      return other.buffer() == next.buffer() && &other != &variable;
    };
    return std::any_of(state_.begin(), state_.end(), is_other) ? builder_.map(next.type(), next.shape(), next)
                                                               : next;
  }

  const Node& node_;
  Builder& builder_;
  const LoopSpecification& loop_;
  Tensors state_;
  Tensors stacks_;
  Tensor resume_;  ///< Undefined, like `done_`, unless the loop may stop early.
  Tensor done_;    ///< The number of iterations so far.
  Expr trips_;
  Expr capacity_;  ///< Of the stacks.
};

/// Empty unless it is known now after each iteration whether another follows.
std::optional<LoopState> unroll(const Node& node, const LoopSpecification& loop) {
  const auto trips = loop.trips.as_int();
  if (!trips) return std::nullopt;
  std::size_t& lowered = node.scope().lowering().lowered_nodes;
  std::size_t fewest_per_iteration = limits::nodes;
  LoopState state = loop.start;
  std::vector<Tensors> stacks;
  for (std::int64_t iteration = 0; iteration < *trips && !state.resume.is(0); ++iteration) {
    if (!state.resume.is(1) || iteration == most_unrolled) return std::nullopt;
    const std::size_t before = lowered;
    state = loop.body(iteration, state.carried);
    fewest_per_iteration = std::min(fewest_per_iteration, lowered - before);
    if (iteration > 0 && *trips <= most_unrolled) {
      // Iterations that would pass the limit are counted ahead, so that the next node is refused.
      const std::size_t ahead = fewest_per_iteration * static_cast<std::size_t>(*trips - iteration - 1);
      if (lowered + ahead > limits::nodes) lowered += ahead;
    }
    if (!loop.stops_early) state.resume = true;
    stacks.resize(state.scanned.size());
    for (std::size_t position = 0; position < stacks.size(); ++position)
      stacks[position].push_back(state.scanned[position]);
  }
  for (std::size_t position = 0; position < stacks.size(); ++position) {
    state.scanned[position] = stacked(node.builder(), stacks[position], 0);
  }
  return state;
}

}  // namespace

void refuse_varying(const Node& node, const LoopSpecification& loop, const std::string& what) {
  throw Refusal(fmt::format("{}, so the number of iterations must be known now, and at most {}{}", what,
                            most_unrolled, advice_to_fix(node.builder(), loop.controls)));
}

bool varies_with(Expr size, Expr counter) {
  if (counter.is_constant()) return false;
  const std::vector<Expr> dims = find_all(size, Op::dim);
  return std::any_of(dims.begin(), dims.end(),
                     [&](Expr dim) { return !dim.is_entry_size() && dim->id >= counter->id; });
}

bool may_be_tied(const Shape& before, const Shape& after, Expr iteration) {
  return std::equal(before.begin(), before.end(), after.begin(), after.end(), [&](Expr first, Expr second) {
    return first == second || (!first.is_constant() && !(first <= second).is_constant() &&
                               !(second <= first).is_constant() && !varies_with(second, iteration));
  });
}

LoopState roll_loop(const Node& node, const LoopSpecification& loop) {
  LoopState result;
  node.builder().branch(true, node.builder().block([&] { result = RolledLoop(node, loop).build(); }), {});
  return result;
}

LoopState lower_loop(const Node& node, const LoopSpecification& loop) {
  if (loop.trips.is(1) && loop.start.resume.is(1)) return unroll(node, loop).value();
  try {
    return roll_loop(node, loop);
  } catch (const Refusal&) {
    // Straight code has fixed sizes, and is faster; but a long run of it is slow to compile.
    constexpr std::int64_t most_unrolled_by_choice = 8;
    const bool is_short = !loop.stops_early && (loop.trips <= most_unrolled_by_choice).is(1);
    if (const auto unrolled = is_short ? unroll(node, loop) : std::nullopt) return *unrolled;
    try {
      if (const auto grown = roll_growing_loop(node, loop)) return *grown;
    } catch (const Refusal&) {
      if (const auto unrolled = unroll(node, loop)) return *unrolled;
      throw;
    }
    if (const auto unrolled = unroll(node, loop)) return *unrolled;
    throw;
  }
}

}  // namespace onnx2cpp::ops
