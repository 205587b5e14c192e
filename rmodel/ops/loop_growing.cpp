#include "rmodel/ops/loop_growing.hpp"

#include <algorithm>
#include <vector>

#include "rmodel/ir/ranges.hpp"
#include "rmodel/ir/traverse.hpp"
#include "rmodel/ops/movement.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/scope.hpp"
#include "rmodel/ops/sizes.hpp"

namespace onnx2cpp::ops {
namespace {

/// An extent of a carried tensor that differs between iterations.
struct Change {
  std::size_t tensor;
  std::size_t axis;
  Expr before;  ///< An unknown, which stands for it as an iteration begins.
  Expr after;
  Expr step;   ///< What each iteration adds, if that is the same entry size in all.
  Expr bound;  ///< An entry size.
};

class GrowingLoop {
 public:
  GrowingLoop(const Node& node, const LoopSpecification& loop)
      : node_(node), builder_(node.builder()), loop_(loop) {
    for (const Value& value : loop.start.carried) start_.push_back(std::get<Tensor>(value));
  }

  /// Lowers the body on trial until it changes no extent but those that it is given as unknowns.
  bool find_changes() {
    for (std::size_t known = 0;; known = changes_.size()) {
      builder_.block([&] { try_body(); });
      if (changes_.size() == known) return known > 0;
    }
  }

  LoopState build() {
    for (Change& change : changes_) plan(change);
    LoopSpecification flat = loop_;
    flat.start.carried = flattened(start_);
    flat.body = [&](Expr iteration, const Values& carried) {
      const Values shaped = restored(carried, iteration);
      LoopState next = loop_.body(iteration, shaped);
      Tensors tensors;
      for (const Value& value : next.carried) tensors.push_back(as_tensor(value, "a carried value"));
      for (std::size_t position = 0; position < tensors.size(); ++position) {
        require_shape(
            builder_, tensors[position],
            with_changes(position,
                         [&](const Change& change) { return tensors[position].shape().at(change.axis); }),
            "a carried value");
      }
      next.carried = flattened(tensors);
      return next;
    };
    LoopState state = roll_loop(node_, flat);
    const bool runs_all = !loop_.stops_early && loop_.trips.is_size();
    state.carried = restored(state.carried, runs_all ? max(loop_.trips, 0) : Expr());
    return state;
  }

 private:
  Shape with_changes(std::size_t tensor, const std::function<Expr(const Change&)>& extent) const {
    Shape shape = start_[tensor].shape();
    for (const Change& change : changes_) {
      if (change.tensor == tensor) shape[change.axis] = extent(change);
    }
    return shape;
  }

  Expr first_extent(const Change& change) const { return start_[change.tensor].shape()[change.axis]; }

  void try_body() {
    const Expr iteration = new_dim(DimKind::counter, max_dimension);
    Values unknown;
    for (std::size_t position = 0; position < start_.size(); ++position) {
      unknown.emplace_back(
          builder_.variable(start_[position].type(),
                            with_changes(position, [](const Change& change) { return change.before; })));
    }
    const LoopState next = loop_.body(iteration, unknown);
    for (std::size_t position = 0; position < start_.size(); ++position) {
      const Shape before = std::get<Tensor>(unknown[position]).shape();
      const Shape after = as_tensor(next.carried[position], "a carried value").shape();
      if (before.size() != after.size()) refuse_varying(node_, loop_, "a carried value changes its rank");
      for (std::size_t axis = 0; axis < before.size(); ++axis) {
        const auto known = std::ranges::find(changes_, before[axis], &Change::before);
        if (known != changes_.end()) {
          known->after = after[axis];
        } else if (before[axis] != after[axis] &&
                   (!after[axis].is_entry_size() || !may_be_tied({before[axis]}, {after[axis]}, iteration))) {
          changes_.push_back({position, axis, new_dim(DimKind::counter, max_dimension)});
        }
      }
    }
  }

  /// The most that an iteration adds to an extent, if that doesn't depend on the extent.
  static std::optional<Expr> largest_step(const Change& change) {
    const KnownRange as_itself = [&](Expr node) {
      return node == change.before ? std::optional(Range{node, node}) : entry_size_itself(node);
    };
    const Expr most = range_of(change.after, as_itself).high;
    if (!most.defined()) return std::nullopt;
    const Expr step = max(substitute(most, {{change.before, 0}}), 0);
    const bool holds = step.is_entry_size() && !is_endless(step) && (most <= change.before + step).is(1);
    return holds ? std::optional(step) : std::nullopt;
  }

  void plan(Change& change) {
    const Expr first = upper_bound(first_extent(change)).value();
    const Expr step = builder_.resolve(change.after - change.before);
    if (step.is_entry_size() && proves(builder_, step >= 0)) change.step = step;
    const std::optional<Expr> growth = change.step.defined() ? change.step : largest_step(change);
    // The body is lowered even if it never runs, so there is room for one iteration at least.
    const std::optional<Expr> trips = loop_.trips.is_entry_size() && !is_endless(loop_.trips)
                                          ? max(loop_.trips, 1)
                                          : likely_bound(builder_, loop_.trips);
    if (const auto given = user_bound(node_)) {
      change.bound = max(first, *given);
    } else if (growth && (trips || growth->is(0))) {
      change.bound = first + *growth * trips.value_or(0);
    } else {
      refuse_unbounded(node_, 0, loop_.controls);
    }
  }

  /// The tensors, with each that changes made flat and padded to its room; then the extents that change.
  Values flattened(const Tensors& tensors) {
    Values values(tensors.begin(), tensors.end());
    for (std::size_t position = 0; position < tensors.size(); ++position) {
      if (std::ranges::count(changes_, position, &Change::tensor) == 0) continue;
      const Tensor& tensor = tensors[position];
      const Expr room = product(with_changes(position, [](const Change& change) { return change.bound; }));
      values[position] = builder_.map(tensor.type(), {room}, [&](const Index& index) {
        return masked(index[0] < tensor.size(), tensor.flat(index[0]), 0);
      });
    }
    for (const Change& change : changes_) {
      const Expr extent = tensors[change.tensor].shape()[change.axis];
      builder_.require(extent <= change.bound,
                       fmt::format("a carried value outgrows its bound, {}", to_string(change.bound)));
      values.emplace_back(filled(builder_, DType::int64, {}, extent));
    }
    return values;
  }

  /// Undoes `flattened`. `done` is the number of iterations so far, if that is a size.
  Values restored(const Values& flat, Expr done) {
    Values values(flat.begin(), flat.begin() + std::ssize(start_));
    // Extents that start and grow alike, as those of a cache's keys and values do, are one dimension.
    Substitution measured;
    const auto extent_of = [&](const Change& change) {
      const Expr linear =
          change.step.defined() ? first_extent(change) + change.step * changes_[0].before : change.before;
      const auto [found, is_new] = measured.try_emplace(linear);
      if (!is_new) return found->second;
      if (change.step.defined() && done.defined()) {
        const Expr extent = first_extent(change) + change.step * done;
        return found->second = proves(builder_, extent <= change.bound) ? extent : min(extent, change.bound);
      }
      const auto& stored =
          std::get<Tensor>(flat[start_.size() + static_cast<std::size_t>(&change - changes_.data())]);
      return found->second = builder_.measure(stored({}), change.bound);
    };
    for (std::size_t position = 0; position < start_.size(); ++position) {
      if (std::ranges::count(changes_, position, &Change::tensor) == 0) continue;
      const Shape shape = with_changes(position, extent_of);
      const auto& storage = std::get<Tensor>(flat[position]);
      values[position] = builder_.map(storage.type(), shape,
                                      [&](const Index& index) { return storage({linearize(index, shape)}); });
    }
    return values;
  }

  const Node& node_;
  Builder& builder_;
  const LoopSpecification& loop_;
  Tensors start_;
  std::vector<Change> changes_;
};

}  // namespace

std::optional<LoopState> roll_growing_loop(const Node& node, const LoopSpecification& loop) {
  const auto is_tensor = [](const Value& value) { return std::holds_alternative<Tensor>(value); };
  if (!std::ranges::all_of(loop.start.carried, is_tensor)) return std::nullopt;
  GrowingLoop growing(node, loop);
  return growing.find_changes() ? std::optional(growing.build()) : std::nullopt;
}

}  // namespace onnx2cpp::ops
